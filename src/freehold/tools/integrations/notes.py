"""A vault of Markdown notes, such as Obsidian's."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable
from datetime import datetime
from functools import cached_property, partial
from typing import Annotated

from pydantic import AfterValidator, Field

from freehold.accounts.people import Account
from freehold.errors import Forbidden, Unavailable
from freehold.home import resolve_path
from freehold.store.text import fold, words_of
from freehold.tools.integrations.folder import NotesFolder, inside, is_note
from freehold.tools.integrations.links import dead_links
from freehold.tools.integrations.service import Action, Integration
from freehold.tools.integrations.text import MAX_CHARACTERS, cut, listing
from freehold.tools.servers import host_paths
from freehold.tools.servers.definitions import ToolDefinition


def _note_path(path: str) -> str:
    if not (path := inside(path)):
        raise ValueError("must name a note")
    return path if is_note(path) else f"{path}.md"


NotePath = Annotated[
    str, Field(max_length=1000, description="Such as: House/Roof.md"), AfterValidator(_note_path)
]
Within = Annotated[str, Field(max_length=1000, description="Only in this"), AfterValidator(inside)]
Text = Annotated[str, Field(min_length=1, max_length=100_000)]


class NotesAction(Action):
    @abstractmethod
    def run(self, notes: NotesFolder) -> str: ...


class NotesQuery(NotesAction):
    effect = "read"


class List(NotesQuery):
    """List the notes, 100 at a time."""

    tool = "list"

    folder: Within = ""
    offset: int = Field(0, ge=0)

    def run(self, notes: NotesFolder) -> str:
        wanted = notes.within(self.folder)
        paths = [path for path in notes.files if is_note(path) and wanted(path)]
        rest = paths[self.offset :]
        advice = "Raise offset by as many."
        return (listing(rest, len(rest), 100, advice) or "No notes.") + notes.caveat


class Read(NotesQuery):
    """Read a note."""

    tool = "read"

    path: NotePath
    offset: int = Field(0, ge=0)

    def run(self, notes: NotesFolder) -> str:
        text, end = notes.read(self.path).text, self.offset + MAX_CHARACTERS
        more = f"\n[There is more. Call again with offset = {end}]" if len(text) > end else ""
        return text[self.offset : end] + more or f"[The note has {len(text)} characters.]"


class Search(NotesQuery):
    """Find the notes that hold all of some words."""

    tool = "search"

    query: str = Field(pattern=r"\S", max_length=500)

    def run(self, notes: NotesFolder) -> str:
        words, found = words_of(self.query), []
        for note in notes.notes():
            name, text = fold(note.path), fold(note.text)
            if all(word in name or word in text for word in words):
                lines = note.text.split("\n")
                hits = [sum(word in line for word in words) for line in map(fold, lines)]
                at = hits.index(max(hits))
                rank = -sum(word in name for word in words), -hits[at], -sum(hits)
                found.append((rank, f"{note.path}:{at + 1}: {cut(lines[at], 200)}"))
        best = (line for _, line in sorted(found))
        return (listing(best, len(found), 20, "Add a word.") or "No note matches.") + notes.caveat


class Todos(NotesQuery):
    """List unticked boxes and TODO lines, oldest first."""

    tool = "todos"

    days: int = Field(0, ge=0, description="Only those at least this old")
    folder: Within = ""

    def run(self, notes: NotesFolder) -> str:
        today, wanted = datetime.now().astimezone().date(), notes.within(self.folder)
        found = sorted(
            (day, note.path, number, cut(line, 200))
            for note in notes.notes()
            if wanted(note.path)
            for number, line, day in note.todos()
            if not self.days or (today - day).days >= self.days
        )
        lines = (f"{p}:{n}: {line} ({_age((today - day).days)})" for day, p, n, line in found)
        advice = "Name a folder, or more days."
        return (listing(lines, len(found), 50, advice) or "No open TODOs.") + notes.caveat


class DeadLinks(NotesQuery):
    """List the links between notes that lead to no file or heading."""

    tool = "dead_links"

    folder: Within = ""

    def run(self, notes: NotesFolder) -> str:
        wanted = notes.within(self.folder)
        lines = [
            f"{link.note}:{link.line}: {cut(link.written, 200)} ({fault})"
            for link, fault in dead_links(notes.files, notes.notes())
            if wanted(link.note)
        ]
        return (listing(lines, len(lines), 50, "Name a folder.") or "No dead links.") + notes.caveat


class Append(NotesAction):
    """Add lines to the end of a note that exists."""

    tool = "append"
    destinations = ("path",)

    path: NotePath
    text: Text

    def run(self, notes: NotesFolder) -> str:
        notes.append(self.path, self.text)
        return f"Added to {self.path}."


class Create(NotesAction):
    """Make a new note. It never replaces one."""

    tool = "create"
    destinations = ("path",)

    path: NotePath
    text: Text

    def run(self, notes: NotesFolder) -> str:
        notes.create(self.path, self.text)
        return f"Created {self.path}."


class NotesVault(Integration[NotesAction]):
    actions = (List, Read, Search, Todos, DeadLinks, Append, Create)

    async def list_tools(self, owner: Account) -> list[ToolDefinition]:
        await asyncio.to_thread(self._in_folder, owner, lambda _: "")
        return await super().list_tools(owner)

    async def perform(self, action: NotesAction, owner: Account) -> str:
        if action.effect == "read":
            return await asyncio.to_thread(self._in_folder, owner, action.run)
        async with self._writing:  # An append first reads how the note ends.
            return await asyncio.to_thread(self._in_folder, owner, action.run)

    @cached_property
    def _writing(self) -> asyncio.Lock:
        return asyncio.Lock()

    def _in_folder(self, owner: Account, work: Callable[[NotesFolder], str]) -> str:
        root = resolve_path(self.services.home, self.settings.path).resolve()
        # It is never made, since it may be on a disk that is not mounted.
        if not root.is_dir():
            raise Unavailable(f"The folder of {self.name} is not there: {root}.")
        if self.services.home.is_relative_to(root):
            raise Forbidden(f"The folder of {self.name} holds Freehold's home. Choose another.")
        mask = partial(self.mask, owner)
        if not self.settings.is_stored:
            return work(NotesFolder(root, mask))
        with host_paths.pinned(self.services, self.settings.path) as pinned:
            return work(NotesFolder(pinned, mask))


def _age(days: int) -> str:
    return f"{days} days old" if days >= 0 else f"in {-days} days"
