"""`/v1/embeddings`: the embedder that search uses."""

import base64
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from freehold.errors import Forbidden, Invalid
from freehold.models import tokens
from freehold.server.requests import AppDep, RunStarter, new_router

router = new_router("/v1", "openai")

_BATCH_SIZE = 16

EmbeddingInput = Annotated[str, Field(min_length=1, max_length=100_000)]


class EmbeddingRequest(BaseModel):
    input: EmbeddingInput | Annotated[list[EmbeddingInput], Field(min_length=1, max_length=2048)]
    model: str = "default"
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None


class Embedding(BaseModel):
    object: str = "embedding"
    index: int
    embedding: list[float] | str


class Embeddings(BaseModel):
    object: str = "list"
    data: list[Embedding]
    model: str
    usage: dict[str, int]


@router.post("/embeddings")
async def embed(given: EmbeddingRequest, person: RunStarter, app: AppDep) -> Embeddings:
    """Embed texts. Another model's name is refused, since its vectors would not be comparable."""
    embedder = app.embedder
    person.account.require("knowledge")
    if given.model not in ("default", embedder.model):
        raise Invalid(f"model: the embedder is {embedder.model}. Give that, or default.")
    if "private" not in embedder.readable:
        raise Forbidden("The embedder is in the cloud, and may be sent only public data.")
    texts = [given.input] if isinstance(given.input, str) else given.input
    data: list[Embedding] = []
    for start in range(0, len(texts), _BATCH_SIZE):
        for row in await embedder.embed(texts[start : start + _BATCH_SIZE]):
            if given.dimensions not in (None, len(row)):
                raise Invalid(f"dimensions: this embedder's vectors have {len(row)}.")
            vector = row.tolist()
            if given.encoding_format == "base64":
                vector = base64.b64encode(row.astype("<f4").tobytes()).decode()
            data.append(Embedding(index=len(data), embedding=vector))
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(tokens.estimate, texts)))
    return Embeddings(data=data, model=embedder.model, usage=usage)
