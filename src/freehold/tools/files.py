"""Tools that read and change files in the workspace."""

import asyncio
import difflib
import io
from abc import abstractmethod
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, BinaryIO, ClassVar, Self

from pydantic import Field

from freehold.errors import FreeholdError, Invalid
from freehold.knowledge.convert import MAX_FILE_BYTES, PACKED, suffix_of
from freehold.library.library import media_type_of
from freehold.media.images import pictures
from freehold.tools import editing, tables
from freehold.tools.reading import Find, NotText, Reading, decode
from freehold.tools.tool import Place, Result, SystemText, Tool
from freehold.workspace.changes import file_paths
from freehold.workspace.files import MAX_ENTRIES, Workspace

MAX_EDIT_BYTES = 16 << 20
MAX_IMAGE_BYTES = 8 << 20

_MAX_DIFFED = 200_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LISTED_FILES = 15
#: A file of one of these kinds is shown without line numbers, if it fits in one part.
_PROSE = ("", ".txt", ".text", ".md", ".markdown", ".rst", ".org", ".csv", ".tsv", ".log")


class FileTool(Tool, frozen=True):
    path: Annotated[SystemText, Field(max_length=1024)]

    #: Whether the tool works only on a file that is already there.
    needs_file: ClassVar[bool] = True

    def canonical(self, place: Place) -> Self:
        path = place.workspace.resolve(self.path)
        attached = _attachment(place.workspace, path) if self.needs_file else None
        return self.model_copy(update={"path": attached or path})

    async def run(self, place: Place) -> Result:
        if self.needs_file:
            await asyncio.to_thread(_require_file, place.workspace, self.path)
        try:
            return await self.apply(place)
        except NotText:
            raise Invalid(
                f"{self.path} is not UTF-8 text. Convert or inspect it with python."
            ) from None

    @abstractmethod
    async def apply(self, place: Place) -> Result: ...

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


class ReadFile(FileTool, frozen=True):
    """Read a text, table, document or image in the workspace."""

    name = "read_file"
    declared_effect = "read"

    find: Find = ""
    offset: int = Field(0, ge=0, lt=1 << 53, description="The byte to go on from")
    line: int = Field(0, ge=0, lt=1 << 31, description="Or the line to start at")

    async def apply(self, place: Place) -> Result:
        suffix = suffix_of(self.path)
        if media_type_of(self.path) in _IMAGES:
            content = await asyncio.to_thread(self.whole, place, MAX_IMAGE_BYTES)
            picture = await pictures.verified(self.path, content)
            return Result("The image follows.", images=[picture.address])
        may_outline = suffix in tables.SUFFIXES and not (self.offset or self.line)
        if may_outline and place.small and (outline := await self._outline(place)):
            return Result(outline)
        if suffix in PACKED:
            converter = place.stores.knowledge.converter
            converter.sandbox.require(place.workspace)
            packed = await asyncio.to_thread(self.whole, place, MAX_FILE_BYTES)
            converted = io.BytesIO((await converter.text_of(self.path, packed)).encode())
            text, fits = await asyncio.to_thread(self._part, place, converted)
        else:
            with place.workspace.reading(self.path) as file:
                text, fits = await asyncio.to_thread(self._part, place, file)
        if may_outline and not fits and (outline := await self._outline(place)):
            return Result(f"{outline}\n[To read it row by row, use line=1.]")
        return Result(text)

    async def _outline(self, place: Place) -> str | None:
        if found := await tables.tables_in(place, self.path):
            return await asyncio.to_thread(tables.outline, self.path, found, place.room, self.find)
        return None

    def _part(self, place: Place, file: BinaryIO) -> tuple[str, bool]:
        """The text to show, and whether the whole file fits in one part."""
        fits, suffix = Reading(file, place.room).fits(), suffix_of(self.path)
        numbered = not place.small and suffix not in PACKED and not (fits and suffix in _PROSE)
        reading = Reading(file, place.room, numbered)
        return reading.show(self.offset or reading.offset_of(self.line), self.find), fits


class WriteFile(FileTool, frozen=True):
    """Create or replace a text file in the workspace."""

    name = "write_file"
    declared_effect = "workspace"
    needs_file = False

    content: str

    def preview(self, place: Place) -> str:
        return self.diff(self._old(place), self.content)

    async def apply(self, place: Place) -> Result:
        return Result(await asyncio.to_thread(self._write, place))

    def _write(self, place: Place) -> str:
        old = self._old(place)
        styled = editing.in_style_of(old, self.content)
        # If only the line ends differ, they are what was to change. A small model just slipped.
        content = (self.content if styled == old and not place.small else styled).encode()
        place.workspace.write(self.path, content)
        if place.small:
            return f"Saved {self.path}."
        return f"Wrote {len(content)} bytes to {self.path}."

    def _old(self, place: Place) -> str:
        with suppress(FreeholdError):
            return self.whole(place).decode(errors="replace")
        return ""


class EditFile(FileTool, frozen=True):
    """Replace one passage of a text file. `old` must occur exactly once."""

    name = "edit_file"
    declared_effect = "workspace"

    old: str = Field(min_length=1)
    new: str

    def preview(self, place: Place) -> str:
        return self.diff(self.old, self.new)

    async def apply(self, place: Place) -> Result:
        await asyncio.to_thread(self._edit, place)
        return Result(f"Edited {self.path}.")

    def _edit(self, place: Place) -> None:
        text = decode(self.whole(place))
        if (changed := editing.edited(text, self.old, self.new, self.path)) == text:
            raise Invalid(f"That leaves {self.path} as it is. Give the changed text as `new`.")
        place.workspace.write(self.path, changed.encode())


def _attachment(workspace: Workspace, path: str) -> str | None:
    """The path of the one attached file that a missing path names. Models leave its folder out."""
    given = PurePosixPath(path)
    if str(given.parent) not in (".", "files") or workspace.exists(path):
        return None
    with suppress(FreeholdError):
        folders = [entry.path for entry in workspace.entries("files") if entry.kind == "folder"]
        copies = [copy for folder in folders if workspace.has(copy := f"{folder}/{given.name}")]
        return copies[0] if len(copies) == 1 else None
    return None


def _require_file(workspace: Workspace, path: str) -> None:
    """If a path is missing or a folder, raise an error that lists the files that are there."""
    exists = workspace.exists(path)
    if exists and not workspace.is_folder(path):
        return
    paths = file_paths(workspace, MAX_ENTRIES)
    if exists:
        paths = [other for other in paths if PurePosixPath(other).is_relative_to(path)]
    else:
        name = PurePosixPath(path).name
        paths.sort(key=lambda other: PurePosixPath(other).name != name)
    cause = f"{path} is a folder." if exists else f"{path}: No such file."
    more = f" and {len(paths) - _LISTED_FILES} more" if len(paths) > _LISTED_FILES else ""
    listed = f"The files are: {', '.join(paths[:_LISTED_FILES])}{more}."
    raise Invalid(f"{cause} {listed if paths else 'There are no files to list.'}")
