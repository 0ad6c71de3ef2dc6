"""The built-in embedder, which blends a small model with a large one.

The large model finds far more, above all outside English, and takes four times as long. Long
English passages are the bulk of many collections and are found well without it, so they skip it.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from freehold.search.baseline import Baseline, normalised
from freehold.search.embedded import Embedded
from freehold.search.languages import is_english

if TYPE_CHECKING:
    import numpy as np

#: The width of each model's vectors. The large model is trained so that its own can be cut to it.
_WIDTH = 384
_LARGE_SHARE = 0.75
_LONG_CHARACTERS = 600
#: One more number follows each model's vector, through which a query subtracts that model's
#: baseline. It is small, so that it hardly affects which passages are neighbours in the index.
_BASELINE_WEIGHT = 0.25


class Blend:
    def __init__(self, small: Embedded, large: Embedded) -> None:
        self._small, self._large = small, large
        self._baselines = {model: Baseline(partial(_embed, model)) for model in (small, large)}

    async def texts(self, texts: Sequence[str]) -> "np.ndarray":
        """Return rows of length one, which other programs can compare by their cosine."""
        import numpy as np

        small, large = await asyncio.gather(_embed(self._small, texts), _embed(self._large, texts))
        return np.hstack([small * (1 - _LARGE_SHARE) ** 0.5, large * _LARGE_SHARE**0.5])

    async def passages(self, texts: Sequence[str]) -> "np.ndarray":
        import numpy as np

        both = [n for n, t in enumerate(texts) if len(t) < _LONG_CHARACTERS or not is_english(t)]
        small, large = np.full((2, len(texts), _WIDTH + 1), _BASELINE_WEIGHT, np.float32)
        small[:, :_WIDTH] = await _embed(self._small, texts)
        share = np.zeros((len(texts), 1), np.float32)
        if both:
            large[both, :_WIDTH] = await _embed(self._large, [texts[n] for n in both])
            share[both] = _LARGE_SHARE
        return np.hstack([small * (1 - share), large * share])

    async def query(self, text: str) -> "np.ndarray":
        """Return the row whose product with a passage's row is that passage's closeness."""
        import numpy as np

        async def scaled_row(model: Embedded) -> "np.ndarray":
            (row,) = await _embed(model, [text])
            cosine = await self._baselines[model].of(row)
            return np.append(row, np.float32(-cosine / _BASELINE_WEIGHT)) / (1 - cosine)

        return np.hstack(await asyncio.gather(scaled_row(self._small), scaled_row(self._large)))


async def _embed(model: Embedded, texts: Sequence[str]) -> "np.ndarray":
    import numpy as np

    rows = np.frombuffer(await model.encode(texts), np.float32).reshape(len(texts), -1)
    return normalised(rows[:, :_WIDTH])
