"""Turn a file into an input for the image server."""

import asyncio
from dataclasses import dataclass

from freehold.library.library import Library
from freehold.library.records import File
from freehold.media.images.orders import SourceImage, source_of
from freehold.media.images.photos import Photos
from freehold.media.images.pictures import header_of, require_small
from freehold.reader.reader import MAX_FILE_BYTES, parser_for
from freehold.reader.recent import digest_of

#: The longest side that an image server can be asked to make.
_SIDE = 4096


@dataclass(frozen=True)
class Sources:
    """Prepares one person's files as inputs. `name` is what error messages call a file."""

    library: Library
    photos: Photos
    owner_id: str

    async def of_file(self, name: str, file: File) -> SourceImage:
        require_small(name, file.size, MAX_FILE_BYTES)
        content = await self.library.content(file)
        return await self.of_content(name, content, file)

    async def of_content(self, name: str, content: bytes, file: File | None = None) -> SourceImage:
        require_small(name, len(content), MAX_FILE_BYTES)
        if not await asyncio.to_thread(_needs_converting, content):
            return await source_of(name, content, file)
        copy = await self.photos.copy(self.owner_id, name, content, _SIDE, keeps_transparency=True)
        digest = await digest_of(content)
        return SourceImage(name, copy, digest.hex(), file)


def _needs_converting(content: bytes) -> bool:
    """Return whether the picture is in a format, or of a size, that image servers cannot take."""
    if header := header_of(content):
        return header.is_jpeg and header.side > _SIDE
    return parser_for("", content) == "pictures" and not content.startswith((b"\x89PNG", b"GIF8"))
