"""Tools that change files in the workspace, and what every tool for one file shares."""

import asyncio
import difflib
from abc import abstractmethod
from contextlib import suppress
from pathlib import PurePosixPath
from typing import ClassVar, Self

from pydantic import Field

from freehold.errors import FreeholdError, Invalid
from freehold.reader.parsers.kinds import suffix_of
from freehold.reader.reader import decode, parser_for
from freehold.tools.content import editing
from freehold.tools.content.reading import content_at
from freehold.tools.tool import Result, Tool, ToolContext, WorkspacePath
from freehold.workspace.changes import file_paths
from freehold.workspace.files import MAX_ENTRIES, Workspace

MAX_EDIT_BYTES = 16 << 20

_MAX_DIFFED = 200_000
_LISTED_FILES = 15


class FileTool(Tool, frozen=True):
    path: WorkspacePath

    #: Whether the tool works only on a file that is already there.
    needs_file: ClassVar[bool] = True

    def canonical(self, context: ToolContext) -> Self:
        path = context.workspace.resolve(self.path)
        attached = _attachment(context.workspace, path) if self.needs_file else None
        return self.model_copy(update={"path": attached or path})

    async def run(self, context: ToolContext) -> Result:
        if self.needs_file:
            await asyncio.to_thread(_require_file, context.workspace, self.path)
        return await self.apply(context)

    @abstractmethod
    async def apply(self, context: ToolContext) -> Result: ...

    def text(self, context: ToolContext) -> tuple[str, str]:
        content = content_at(context, self.path, MAX_EDIT_BYTES)
        if parser_for(self.path, content) in ("text", "html", "mail"):
            with suppress(Invalid):
                text, encoding = decode(content)
                # Saving a text that was not decoded whole would lose the rest.
                if text.count("\ufffd") == content.count("\ufffd".encode()):
                    return text, encoding
        raise Invalid(f"{self.path} is not a text file. Change it with python.")

    def diff(self, old: str, new: str) -> str:
        if len(old) + len(new) > _MAX_DIFFED:
            return f"{self.path} is too long for a diff."
        lines = difflib.unified_diff(
            old.splitlines(), new.splitlines(), self.path, self.path, lineterm=""
        )
        return "\n".join(lines)


class WriteFile(FileTool, frozen=True):
    """Create or replace a text file in the workspace."""

    name = "write_file"
    declared_effect = "workspace"
    needs_file = False

    content: str

    def preview(self, context: ToolContext) -> str:
        return self.diff(self._old(context)[0], self.content)

    async def apply(self, context: ToolContext) -> Result:
        return Result(await asyncio.to_thread(self._write, context))

    def _write(self, context: ToolContext) -> str:
        old, encoding = self._old(context)
        styled = editing.in_style_of(old, self.content)
        # If only the line ends differ, they are what was to change. A small model just slipped.
        text = self.content if styled == old and not context.small else styled
        content = _encoded(self.path, text, _as_unicode(self.path, encoding))
        context.workspace.write(self.path, content)
        if context.small:
            return f"Saved {self.path}."
        return f"Wrote {len(content)} bytes to {self.path}."

    def _old(self, context: ToolContext) -> tuple[str, str]:
        with suppress(FreeholdError):
            return self.text(context)
        return "", "utf-8"


class EditFile(FileTool, frozen=True):
    """Replace one passage of a text file. `old` must occur exactly once."""

    name = "edit_file"
    declared_effect = "workspace"

    old: str = Field(min_length=1)
    new: str

    def preview(self, context: ToolContext) -> str:
        return self.diff(self.old, self.new)

    async def apply(self, context: ToolContext) -> Result:
        await asyncio.to_thread(self._edit, context)
        return Result(f"Edited {self.path}.")

    def _edit(self, context: ToolContext) -> None:
        text, encoding = self.text(context)
        if (changed := editing.edited(text, self.old, self.new, self.path)) == text:
            raise Invalid(f"That leaves {self.path} as it is. Give the changed text as `new`.")
        context.workspace.write(self.path, _encoded(self.path, changed, encoding))


def _encoded(path: str, text: str, encoding: str) -> bytes:
    """Encode the text as the file was, unless that encoding lacks one of the new characters."""
    text = text.removeprefix("\ufeff") if encoding in ("utf-8-sig", "utf-16") else text
    try:
        return text.encode(encoding)
    except UnicodeEncodeError:
        return text.encode(_as_unicode(path, encoding))


def _as_unicode(path: str, encoding: str) -> str:
    """Choose a UTF-8 variant. Excel needs the byte order mark, which would break a script."""
    was_for_excel = suffix_of(path) in (".csv", ".tsv") and encoding not in ("ascii", "utf-8")
    return "utf-8-sig" if was_for_excel or encoding in ("utf-8-sig", "utf-16") else "utf-8"


def _attachment(workspace: Workspace, path: str) -> str | None:
    """Return the one attached file that a missing path names. Models leave its folder out."""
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
