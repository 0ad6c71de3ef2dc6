"""Keep what a tool has made or fetched in its owner's library."""

import io

from freehold.labels import Labels
from freehold.library.records import File
from freehold.tools.tool import Place


async def archive(place: Place, name: str, content: bytes, read: Labels | None = None) -> File:
    """As a new object. `read` has the labels that the call itself has added to its chat's."""
    labels = place.labels | (read or Labels())
    return await place.library.add(place.owner, name, io.BytesIO(content), "private", labels)
