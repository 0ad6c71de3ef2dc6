"""The tool that moves files between the workspace and the library."""

import asyncio
import os
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, model_validator

from freehold.errors import FreeholdError
from freehold.labels import Labels
from freehold.ledger.events import Effect
from freehold.library import records
from freehold.library.library import Library
from freehold.library.records import File
from freehold.tools.tool import Result, Tool, ToolContext, WorkspacePath
from freehold.workspace.files import Workspace

_LISTED = 30
_NEEDS = {"fetch": ["id"], "publish": ["path"], "rename": ["id", "title"]}


class LibraryTool(Tool, frozen=True):
    """The user's lasting files: list (or search by `title`), fetch `id` into the workspace,
    publish `path` to give the user a link, or rename `id` to `title`."""

    name = "library"
    cue = r"\b(?:library|publish|my files|uploaded)\b"
    grants = frozenset({"library", "workspace"})
    declared_effect = "workspace"
    timeout_seconds = 1800

    action: Literal["list", "fetch", "publish", "rename"]
    id: str = Field("", max_length=64)
    path: WorkspacePath | Literal[""] = Field("", json_schema_extra={"type": "string"})
    title: str = Field("", max_length=255)
    shared: bool = False

    @model_validator(mode="after")
    def _require_arguments(self) -> Self:
        return self.require_arguments(self.action, _NEEDS)

    @property
    def effect(self) -> Effect:
        if self.action == "publish" and self.shared:
            return "outward"
        return "read" if self.action == "list" else self.declared_effect

    @property
    def location(self) -> str:
        return "shared" if self.effect == "outward" else "local"

    @property
    def destinations(self) -> list[str]:
        # Everyone can read the shared library, so what matters is which file goes there.
        return ["path"] if self.effect == "outward" else []

    def canonical(self, context: ToolContext) -> Self:
        return self.model_copy(update={"path": self.path and context.workspace.resolve(self.path)})

    def preview(self, context: ToolContext) -> str | None:
        if self.action != "publish":
            return None
        where = "your library"
        if self.shared:
            where = "the shared library, which every account can read"
        return f"A copy of {self.path} goes into {where}, as {self._title}."

    async def labels(self, context: ToolContext) -> Labels:
        if self.action == "fetch":
            return (await self._file(context)).labels
        labels = Labels()
        if self.action != "list":
            return labels
        for file in await self._listed(context):
            labels |= Labels.of_stored(records.LIBRARY, file.data_class)
            labels |= Labels.of_untrusted("names in the library" if file.labels.untrusted else None)
        return labels

    async def run(self, context: ToolContext) -> Result:
        library, owner = context.services.library, context.owner
        if self.action == "list":
            lines = [
                f"{f.id} {f.name_with_suffix} ({f.size} bytes, {f.space})"
                for f in await self._listed(context)
            ]
            if len(lines) == _LISTED:
                lines.append("[Only the newest are shown. Search by title.]")
            return Result("\n".join(lines) or "No file matches.")
        if self.action == "publish":
            with context.workspace.reading(self.path) as source:
                space: records.Space = "shared" if self.shared else "private"
                name, labels = PurePosixPath(self.path).name, context.labels
                file = await library.add(
                    owner, self._title, source, space, labels, source_name=name
                )
            link = f"[{file.name}]({file.link})"
            return Result(f"Published as {file.id}. Give the user this link: {link}")
        file = await self._file(context)
        if self.action == "fetch":
            path = self.path or working_path(file)
            await copy_in(library, file, context.workspace, path)
            return Result(f"A working copy is at {path} ({file.size} bytes).")
        # The new name is this chat's text, and would be shown wherever the file is.
        if file.space == "shared" or (file.labels | context.labels).data_class != file.data_class:
            raise FreeholdError("Others could read that name. The user can rename it on the page.")
        untrusted = file.untrusted or context.labels.untrusted
        changes = {**records.named(self.title), "untrusted": untrusted}
        await library.database.write(records.change, owner.id, file.id, changes)
        return Result(f"Renamed to {self.title}.")

    @property
    def _title(self) -> str:
        return self.title or PurePosixPath(self.path).name

    async def _file(self, context: ToolContext) -> File:
        file = await context.services.database.read(records.get, context.owner.id, self.id)
        if file.data_class not in context.readable:
            reason = f"That file is {file.data_class}, which this chat's model may not read."
            raise FreeholdError(reason)
        return file

    async def _listed(self, context: ToolContext) -> list[File]:
        read, owner, classes = context.services.database.read, context.owner, context.reader.classes
        page = await read(records.search, owner.id, self.title, None, _LISTED, classes=classes)
        return page.items


def working_path(file: File) -> str:
    """Return the path of a file's working copy. Two files of one name get different paths."""
    name = file.name_with_suffix.replace("/", "_").encode()[-200:].decode(errors="ignore")
    return f"files/{file.id[-6:]}/{name if name.strip('.') else 'file'}"


async def copy_in(library: Library, file: File, workspace: Workspace, path: str) -> None:
    await asyncio.to_thread(workspace.require_room, path, file.size)
    chunks = await library.read(file)
    with workspace.writing(path) as target:
        async for chunk in chunks:
            await asyncio.to_thread(target.write, chunk)
        await asyncio.to_thread(os.fsync, target.fileno())
