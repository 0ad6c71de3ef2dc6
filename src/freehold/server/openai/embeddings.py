"""`/v1/embeddings`: the embedder that search uses."""

import base64
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from freehold.errors import Forbidden, Invalid
from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.server.requests import Starter, TheApp, new_router

router = new_router("/v1", "openai")

_AT_ONCE = 16

Said = Annotated[str, Field(min_length=1, max_length=100_000)]


class EmbeddingRequest(BaseModel):
    input: Said | Annotated[list[Said], Field(min_length=1, max_length=2048)]
    model: str = "default"
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None


@router.post("/embeddings")
async def embed(given: EmbeddingRequest, person: Starter, app: TheApp) -> Json:
    """Vectors of two models cannot be compared, so another model's name is refused."""
    embedder = app.knowledge.index.embedder
    person.account.require("knowledge")
    if given.model not in ("default", embedder.model):
        raise Invalid(f"model: the embedder is {embedder.model}. Give that, or default.")
    if "private" not in embedder.readable:
        raise Forbidden("The embedder is in the cloud, and may be sent only public data.")
    texts, data = [given.input] if isinstance(given.input, str) else given.input, list[Json]()
    for start in range(0, len(texts), _AT_ONCE):
        for row in await embedder.embed(texts[start : start + _AT_ONCE]):
            if given.dimensions not in (None, len(row)):
                raise Invalid(f"dimensions: this embedder's vectors have {len(row)}.")
            packed = given.encoding_format == "base64"
            vector = (
                base64.b64encode(row.astype("<f4").tobytes()).decode() if packed else row.tolist()
            )
            data.append({"object": "embedding", "index": len(data), "embedding": vector})
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(tokens.estimate, texts)))
    return {"object": "list", "data": data, "model": embedder.model, "usage": usage}
