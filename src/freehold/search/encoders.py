"""The embedder and the reranker, which are either built in or servers that the settings name."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiohttp

from freehold.errors import ModelError
from freehold.models.location import ServiceAccess
from freehold.search.baseline import Baseline, normalised
from freehold.search.blend import Blend
from freehold.search.embedded import Embedded
from freehold.search.languages import may_be_english
from freehold.search.profiles import EMBEDDER_NAME, EMBEDDERS, RERANKER, Profile
from freehold.settings.stores import EmbeddingSettings, RerankSettings
from freehold.vault import Vault

if TYPE_CHECKING:
    import numpy as np

_SECONDS = 120


class _Encoder:
    def __init__(
        self,
        name: str,
        home: Path,
        settings: EmbeddingSettings | RerankSettings,
        profiles: Sequence[Profile],
        vault: Vault,
    ) -> None:
        self.readable = settings.readable
        self.embedded = [] if settings.url else [Embedded(home, profile) for profile in profiles]
        self._name, self._service = name, settings
        self._access = ServiceAccess(name, settings, vault)

    @property
    def is_busy(self) -> bool:
        return any(model.is_busy for model in self.embedded)

    async def close(self) -> None:
        for model in self.embedded:
            await model.close()

    async def _post(self, path: str, body: dict[str, Any]) -> Any:
        service, headers = self._service, await self._access.headers()
        if service.model:
            body["model"] = service.model
        try:
            async with (
                self._access.guard(headers),
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS)) as http,
                http.post(
                    f"{service.url}{path}", json=body, headers=headers, allow_redirects=False
                ) as reply,
            ):
                if reply.status != 200:
                    # llama-server answers 500 to an input that is too long.
                    kind = Refused if reply.status in (400, 413, 422, 500) else ModelError
                    raise kind(f"The {self._name} server answered HTTP {reply.status}.")
                return await reply.json(content_type=None)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ModelError(f"The {self._name} server gave no answer that can be used.") from error


class Refused(ModelError):
    """The server will not take this input, which may be too long for it."""


class Embedder(_Encoder):
    def __init__(self, home: Path, settings: EmbeddingSettings, vault: Vault) -> None:
        super().__init__("embeddings", home, settings, EMBEDDERS, vault)
        self.settings = settings
        self.model = (settings.model or "default") if settings.url else EMBEDDER_NAME
        inputs = settings.url or EMBEDDERS, settings.model, settings.passage_prefix, self.readable
        #: Vectors are comparable only if embedders with the same identity made them.
        self.identity = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
        self._blend = Blend(*self.embedded) if self.embedded else None
        self._baseline = Baseline(self.embed_passages)

    async def embed_passages(self, texts: Sequence[str]) -> "np.ndarray":
        if self._blend:
            return await self._blend.passages(texts)
        return await self.embed([self.settings.passage_prefix + text for text in texts])

    async def embed_query(self, text: str) -> tuple["np.ndarray", float]:
        """Return the query's row, and its usual product with the rows of unrelated passages."""
        if self._blend:
            return await self._blend.query(text), 0
        (row,) = await self.embed([self.settings.query_prefix + text])
        return row, await self._baseline.of(row)

    async def embed(self, texts: Sequence[str]) -> "np.ndarray":
        """Return a vector of length one for each text."""
        import numpy as np

        if self._blend:
            return await self._blend.texts(texts)
        reply = await self._post("/embeddings", {"input": list(texts)})
        try:
            ordered = sorted(reply["data"], key=lambda item: item.get("index", 0))
            rows = np.array([item["embedding"] for item in ordered], np.float32)
        except (LookupError, TypeError, ValueError, AttributeError):
            rows = np.empty(0, np.float32)
        has_all_rows = rows.ndim == 2 and len(rows) == len(texts) and rows.size
        if not has_all_rows or not np.isfinite(rows).all():
            raise ModelError("The embeddings server did not give a vector for each text.")
        return normalised(rows)


class Reranker(_Encoder):
    def __init__(self, home: Path, settings: RerankSettings, vault: Vault) -> None:
        super().__init__("rerank", home, settings, [RERANKER], vault)
        self.settings = settings

    def understands(self, texts: Sequence[str]) -> bool:
        return not self.embedded or all(map(may_be_english, texts))

    async def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return the log-odds that each text answers the query."""
        if self.embedded:
            rows = await self.embedded[0].encode([(query, text) for text in texts])
            return list(memoryview(rows).cast("f"))
        tei = self.settings.format == "tei"
        given = {"texts": list(texts), "truncate": True} if tei else {"documents": list(texts)}
        reply = await self._post("/rerank", {"query": query} | given)
        try:
            found = {
                r["index"]: r["score" if tei else "relevance_score"]
                for r in (reply if tei else reply["results"])
            }
            scores = [float(found[number]) for number in range(len(texts))]
        except (LookupError, TypeError, ValueError) as error:
            raise ModelError("The rerank server did not give a score for each text.") from error
        if all(0 <= score <= 1 for score in scores):
            return [math.log((score + 1e-6) / (1 - score + 1e-6)) for score in scores]
        return scores
