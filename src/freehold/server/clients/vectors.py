"""Embed a client's texts with the embedder that search uses."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from freehold.accounts.people import Account
from freehold.app import App
from freehold.errors import Forbidden, Invalid

if TYPE_CHECKING:
    import numpy as np

MAX_TEXTS, MAX_CHARACTERS = 2048, 100_000
_BATCH_SIZE = 16

_Text = Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS)]
TextsToEmbed = _Text | Annotated[list[_Text], Field(min_length=1, max_length=MAX_TEXTS)]


async def vectors_of(
    app: App, account: Account, model: str, texts: list[str], dimensions: int | None
) -> list["np.ndarray"]:
    embedder = app.embedder
    account.require("knowledge")
    if model not in ("default", embedder.model):
        raise Invalid(f"model: the embedder is {embedder.model}. Give that, or default.")
    if "private" not in embedder.readable:
        raise Forbidden("The embedder is in the cloud, and may be sent only public data.")
    rows: list[np.ndarray] = []
    for start in range(0, len(texts), _BATCH_SIZE):
        rows.extend(await embedder.embed(texts[start : start + _BATCH_SIZE]))
        if dimensions not in (None, len(rows[0])):
            raise Invalid(f"dimensions: this embedder's vectors have {len(rows[0])}.")
    return rows
