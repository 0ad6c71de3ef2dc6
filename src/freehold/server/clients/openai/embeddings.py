"""`/v1/embeddings`: the embedder that search uses."""

import asyncio
import base64
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictInt

from freehold.models import tokens
from freehold.server.clients.openai.vocabulary import decode
from freehold.server.clients.request import Lenient
from freehold.server.clients.vectors import MAX_CHARACTERS, MAX_TEXTS, TextsToEmbed, vectors_of
from freehold.server.requests import AppDep, RunStarter, new_router

router = new_router("/v1", "openai")

TokenIds = Annotated[list[StrictInt], Field(min_length=1, max_length=MAX_CHARACTERS)]


class EmbeddingRequest(Lenient):
    input: (
        TextsToEmbed
        | TokenIds
        | Annotated[list[TokenIds], Field(min_length=1, max_length=MAX_TEXTS)]
    )
    model: str = "default"
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None

    def texts(self, home: Path) -> list[str]:
        if isinstance(self.input, str):
            return [self.input]
        if isinstance(self.input[0], str):
            return self.input
        arrays = [self.input] if isinstance(self.input[0], int) else self.input
        return decode(home, arrays)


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
    texts = await asyncio.to_thread(given.texts, app.home)
    data: list[Embedding] = []
    for row in await vectors_of(app, person.account, given.model, texts, given.dimensions):
        vector = row.tolist()
        if given.encoding_format == "base64":
            vector = base64.b64encode(row.astype("<f4").tobytes()).decode()
        data.append(Embedding(index=len(data), embedding=vector))
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(tokens.estimate, texts)))
    return Embeddings(data=data, model=app.embedder.model, usage=usage)
