"""Read a collection's folder through whichever machine has it."""

import base64
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

from freehold.cluster.bus import Bus
from freehold.errors import FreeholdError
from freehold.knowledge.collections import Collection
from freehold.knowledge.passages import Content
from freehold.knowledge.sources import DocumentSource, FolderMissing, SourceEntry

OpenSource = Callable[[Collection], DocumentSource]


class FolderOnAnyMachine:
    """A folder that is read here if it is here, and otherwise by another process."""

    def __init__(self, here: DocumentSource, collection: Collection, bus: Bus) -> None:
        self._here, self._collection, self._bus = here, collection.model_dump(mode="json"), bus
        #: The process that gave the latest listing, unless this one did.
        self._node_id: str | None = None

    async def listing(self) -> dict[str, SourceEntry]:
        try:
            found, self._node_id = await self._here.listing(), None
        except FolderMissing:
            answers = await self._bus.ask_all("list folder", self._collection)
            if (node_id := min(filter(answers.get, answers), default=None)) is None:
                raise
            self._node_id = node_id
            found = {key: SourceEntry(*entry) for key, entry in answers[node_id].items()}
        return found

    async def read(self, key: str) -> Content | bytes:
        if self._node_id is None:
            return await self._here.read(key)
        text = await self._bus.ask(self._node_id, "read from folder", self._collection, key)
        return base64.b64decode(text)


class FoldersForPeers:
    """Lists and reads this machine's folders for the process that indexes them."""

    def __init__(self, bus: Bus, open_source: OpenSource) -> None:
        self._open_source = open_source
        #: A source remembers its files, so that it need not open an unchanged one again.
        self._sources: dict[str, DocumentSource] = {}
        bus.on("list folder", self._list)
        bus.on("read from folder", self._read)

    def forget(self) -> None:
        self._sources.clear()

    def _source(self, collection: dict[str, Any]) -> DocumentSource:
        if (id := collection["id"]) not in self._sources:
            self._sources[id] = self._open_source(Collection.model_validate(collection))
        return self._sources[id]

    async def _list(self, collection: dict[str, Any]) -> dict[str, Any] | None:
        try:
            listing = await self._source(collection).listing()
        except FolderMissing:
            return None
        return {key: astuple(entry) for key, entry in listing.items()}

    async def _read(self, collection: dict[str, Any], key: str) -> str:
        if not isinstance(content := await self._source(collection).read(key), bytes):
            raise FreeholdError("This collection is no longer a folder.")
        return base64.b64encode(content).decode()
