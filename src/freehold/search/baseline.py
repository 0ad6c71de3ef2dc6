"""How close a query is to text that has nothing to do with it.

One embedder gives unrelated texts a cosine of 0.1, and another 0.8. It also varies from query to
query: gibberish is close to everything. So each query is first compared with the texts below.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from freehold.errors import ModelError

if TYPE_CHECKING:
    import numpy as np

#: Notes, small talk and gibberish in many languages, on matters that few people look for.
UNRELATED = (
    "The committee postponed its vote on the harbour tariff until the spring session.",
    "Basalt forms when lava cools quickly at the surface.",
    "The user collects old postage stamps.",
    "Thanks, that is all for now.",
    "Could you do that again, a bit shorter?",
    "Section 4\nThe parties shall keep these records for the agreed period.",
    "We left the lantern on the third shelf, next to the rope.",
    "Der Ausschuss hat die Abstimmung über den Hafentarif vertagt.",
    "Die Laterne liegt bei uns im dritten Fach, neben dem Seil.",
    "Le basalte se forme quand la lave refroidit vite.",
    "Nous avons laissé la lanterne à côté de la corde.",
    "La comisión aplazó la votación sobre la tarifa del puerto.",
    "Dejamos el farol en el tercer estante, junto a la cuerda.",
    "Il basalto si forma quando la lava si raffredda in fretta.",
    "De lantaarn ligt op de derde plank, naast het touw.",
    "Komisja odłożyła głosowanie nad taryfą portową.",
    "Мы оставили фонарь на третьей полке, возле верёвки.",
    "委员会推迟了关于港口关税的表决。",
    "ランタンは三段目の棚、ロープの隣に置いてある。",
    "玄武岩は溶岩が急に冷えてできる。",
    "أجلت اللجنة التصويت على تعرفة الميناء.",
    "लालटेन तीसरी ताक पर रस्सी के पास रखी है।",
    "xkcvw prrtl",
    "qqxzz",
    "jjfk 83 wmnb",
    "blorf snargle",
)

# The nearest ones are those in the query's own language and style.
_NEAREST = 8


class Baseline:
    def __init__(self, embed: Callable[[Sequence[str]], Awaitable["np.ndarray"]]) -> None:
        self._embed = embed
        self._unrelated: np.ndarray | None = None

    async def of(self, query: "np.ndarray") -> float:
        """Return the cosine that the query has with unrelated text."""
        if self._unrelated is None or self._unrelated.shape[1] != len(query):
            self._unrelated = await self._embed(UNRELATED)
        if self._unrelated.shape[1] != len(query):
            raise ModelError("The embeddings server gives vectors of different widths.")
        cosines = sorted((self._unrelated * query).sum(axis=1).tolist())
        return min(float(sum(cosines[-_NEAREST:])) / _NEAREST, 0.999)


def normalised(rows: "np.ndarray") -> "np.ndarray":
    """Return the rows at length one, so that their products are cosines."""
    lengths = (rows * rows).sum(axis=1, keepdims=True) ** 0.5
    scaled: np.ndarray = rows / lengths.clip(min=1e-12)
    return scaled


def closeness(cosine: float, baseline: float) -> float:
    """Return about 0 for an unrelated text and 1 for the same text, whatever the embedder."""
    return (cosine - baseline) / (1 - baseline)
