"""Tools that read and change files in the workspace."""

import asyncio
import difflib
import io
from abc import abstractmethod
from contextlib import suppress
from typing import Annotated, BinaryIO, Self

from pydantic import Field

from freehold.errors import FreeholdError
from freehold.knowledge.convert import MAX_FILE_BYTES, PACKED, suffix_of
from freehold.library.library import media_type_of
from freehold.media.images import pictures
from freehold.models import tokens
from freehold.tools.tool import Place, Result, SystemText, Tool

PART_BYTES = 12_000
MAX_EDIT_BYTES = 16 << 20
MAX_IMAGE_BYTES = 8 << 20

_MAX_DIFFED = 200_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class FileTool(Tool, frozen=True):
    path: Annotated[SystemText, Field(max_length=1024)]

    def canonical(self, place: Place) -> Self:
        return self.model_copy(update={"path": place.workspace.resolve(self.path)})

    async def run(self, place: Place) -> Result:
        return Result(await asyncio.to_thread(self.apply, place))

    @abstractmethod
    def apply(self, place: Place) -> str: ...

    def whole(self, place: Place, limit: int = MAX_EDIT_BYTES) -> bytes:
        with place.workspace.reading(self.path) as file:
            if len(content := file.read(limit + 1)) > limit:
                raise FreeholdError(
                    f"{self.path} is over {limit >> 20} MiB. Work on it with shell."
                )
        return content

    def diff(self, old: str, new: str) -> str:
        if len(old) + len(new) > _MAX_DIFFED:
            return f"{self.path} is too long for a diff."
        lines = difflib.unified_diff(
            old.splitlines(), new.splitlines(), self.path, self.path, lineterm=""
        )
        return "\n".join(lines)

    def decode(self, content: bytes) -> str:
        # UTF-16 without a mark is valid UTF-8, but full of NULs.
        try:
            if b"\0" not in content:
                return content.decode()
        except UnicodeDecodeError:
            pass
        raise FreeholdError(f"{self.path} is not UTF-8 text. Convert or inspect it with shell.")


class ReadFile(FileTool, frozen=True):
    """Read a text, document or image in the workspace. A long text comes in parts."""

    name = "read_file"
    declared_effect = "read"

    offset: int = Field(0, ge=0, lt=1 << 53, description="The byte to start from")

    async def run(self, place: Place) -> Result:
        if suffix_of(self.path) in PACKED:
            converter = place.stores.knowledge.converter
            converter.sandbox.require(place.workspace)
            packed = await asyncio.to_thread(self.whole, place, MAX_FILE_BYTES)
            text = await converter.text_of(self.path, packed)
            return Result(self.part(io.BytesIO(text.encode()), place))
        if media_type_of(self.path) not in _IMAGES:
            return await super().run(place)
        content = await asyncio.to_thread(self.whole, place, MAX_IMAGE_BYTES)
        picture = await pictures.verified(self.path, content)
        return Result("The image follows.", images=[picture.address])

    def apply(self, place: Place) -> str:
        with place.workspace.reading(self.path) as file:
            return self.part(file, place)

    def part(self, file: BinaryIO, place: Place) -> str:
        size = file.seek(0, 2)
        file.seek(min(self.offset, size))
        content = file.read(PART_BYTES + 3)
        start, end = _character_start(content, 0), _character_start(content, PART_BYTES)
        text = tokens.head(self.decode(content[start:end]), place.room)
        following, text = self.offset + start + len(text.encode()), text.removeprefix("\ufeff")
        if following < size:
            return f"{text}\n[{size - following} more bytes: continue with offset={following}]"
        return text or f"[nothing to read: the file has {size} bytes]"


class WriteFile(FileTool, frozen=True):
    """Create or replace a text file in the workspace."""

    name = "write_file"
    declared_effect = "workspace"

    content: str

    def preview(self, place: Place) -> str:
        old = ""
        with suppress(FreeholdError):
            old = self.whole(place).decode(errors="replace")
        return self.diff(old, self.content)

    def apply(self, place: Place) -> str:
        content = self.content.encode()
        place.workspace.write(self.path, content)
        return f"Wrote {len(content)} bytes to {self.path}."


class EditFile(FileTool, frozen=True):
    """Replace one exact passage of a text file. `old` must occur exactly once."""

    name = "edit_file"
    declared_effect = "workspace"

    old: str = Field(min_length=1)
    new: str

    def preview(self, place: Place) -> str:
        return self.diff(self.old, self.new)

    def apply(self, place: Place) -> str:
        content = self.whole(place)
        text, old, new = self.decode(content), self.old, self.new
        if 0 < text.count("\n") == text.count("\r\n"):
            # Models write \n, and a file from Windows should keep its own line ends.
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        if (count := text.count(old)) != 1:
            advice = "Include more of the text around it." if count else "Read the file again."
            raise FreeholdError(f"`old` occurs {count} times in {self.path}. {advice}")
        place.workspace.write(self.path, text.replace(old, new).encode())
        return f"Edited {self.path}."


def _character_start(content: bytes, position: int) -> int:
    """Move past the continuation bytes of a UTF-8 character."""
    limit = min(position + 3, len(content))
    while position < limit and content[position] & 0xC0 == 0x80:
        position += 1
    return position
