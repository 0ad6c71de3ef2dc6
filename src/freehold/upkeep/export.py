"""All of one person's data as a zip, made as it is sent."""

import io
import itertools
import re
import stat
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from freehold import vault
from freehold.accounts import tokens
from freehold.accounts.people import Account
from freehold.chats import export, queries
from freehold.errors import NotFound, Unavailable
from freehold.knowledge import collections, documents
from freehold.ledger.chain import events
from freehold.library.records import file_of, files
from freehold.library.stores import Stores
from freehold.memory.tables import memories
from freehold.models.billing import spending
from freehold.runs import tables as run
from freehold.skills import personal
from freehold.store.database import Database
from freehold.store.schema import Row, time_of
from freehold.upkeep import objects, ownership
from freehold.upkeep.homes.reading import WorkspaceReader

Member = tuple[str, Iterable[bytes]]

_README = """\
This is the data that Freehold holds for {name}.

account.json   The account, and the names of its keys and secrets
chats/         Each chat: chat.md is the branch that shows, chat.json every branch
projects/      Each project's instructions
*/workspace/   The files of a chat's or a project's workspace
files/         The library's files
documents/     The text of each document, by collection
memories.md    Memories
skills/        Each skill as it is now
records/       The database's rows, one JSON object a line: schedules, the inbox, tasks, earlier
               versions of skills, and in events.jsonl every step of every run

Times in records/ are milliseconds since 1970. Passwords, keys, secrets, the browser's profile and
what tool servers keep are not here. If anything else is missing, left-out.txt says why.
"""

#: What one system or another refuses in a name, or takes for a path.
_UNSAFE_IN_NAME = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|[. ]$')


@dataclass
class Export:
    home: Path
    database: Database
    stores: Stores
    account: Account
    #: The paths in use, each with the last number that was given to another of that name.
    _taken: dict[str, int] = field(default_factory=dict)
    _left_out: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._workspaces = WorkspaceReader(self.home, self.database, self.stores)

    def zipped(self) -> Iterator[bytes]:
        sink = _Sink()
        with zipfile.ZipFile(sink, "w") as archive:
            for name, content in self._members():
                member = zipfile.ZipInfo(name, time.localtime()[:6])
                member.compress_type = zipfile.ZIP_DEFLATED
                member.external_attr = (stat.S_IFREG | 0o600) << 16
                with archive.open(member, "w", force_zip64=True) as file:
                    for chunk in content:
                        file.write(chunk)
                        yield from sink.drain(1 << 16)
                yield from sink.drain(1 << 16)
        yield from sink.drain(0)

    def _members(self) -> Iterator[Member]:
        yield "README.txt", [_README.format(name=self.account.name).encode()]
        with self.database.reading() as tx:
            about = self.account.model_dump(mode="json") | {
                "keys": [key.name for key in tokens.keys_of(tx, self.account.id)],
                "secrets": vault.names(tx, self.account.id),
            }
        yield "account.json", [orjson.dumps(about, option=orjson.OPT_INDENT_2)]
        owned = ownership.rows_of(self.account.id)
        for row in self._rows(run.chats, owned[run.chats]):
            yield from self._chat(row)
        for row in self._rows(run.projects, owned[run.projects]):
            folder = self._unused_path("projects", row.name)
            yield f"{folder}/instructions.md", [row.instructions.encode()]
            yield from self._workspace(row.id, folder)
        for row in self._rows(files, owned[files] & files.c.ready):
            yield from self._file(row)
        for row in self._rows(documents.table, owned[documents.table]):
            yield from self._document(row)
        yield "memories.md", map(_memory, self._rows(memories, owned[memories]))
        yield from self._skills()
        # Run by run, or each page of events would list all their runs again.
        yield "records/events.jsonl", self._events(owned[run.runs])
        owned[spending.table] = spending.table.c.owner_id == self.account.id
        for table, which in owned.items():
            if table not in ownership.NOT_AS_RECORDS:
                yield f"records/{table.name}.jsonl", map(_record, self._rows(table, which))
        if self._left_out:
            yield "left-out.txt", ["".join(self._left_out).encode()]

    def _chat(self, row: Row) -> Iterator[Member]:
        with suppress(NotFound):
            with self.database.reading() as tx:
                chat = queries.get_chat(tx, self.account.id, row.id)
                markdown = export.as_markdown(tx, self.account.id, chat)
                whole = export.as_json(tx, self.account.id, chat)
            folder = self._unused_path("chats", f"{time_of(row.id):%Y-%m-%d} {row.title}")
            yield f"{folder}/chat.md", [markdown]
            yield f"{folder}/chat.json", [whole]
            yield from self._workspace(row.id, folder)

    def _workspace(self, workspace_id: str, folder: str) -> Iterator[Member]:
        """Yield a workspace's files, but no links, since whoever unpacks might follow them."""
        top = f"{folder}/workspace"
        folders = {folder: folder}
        for entry, content in self._workspaces.walk(workspace_id, top, self._note):
            outer, _, name = entry.path.rpartition("/")
            if entry.kind == "link":
                self._note(entry.path, f"it is a link to {entry.target!r}")
            elif entry.kind == "folder":
                folders[entry.path] = self._unused_path(folders[outer], name)
            else:
                yield self._unused_path(folders[outer], name), content

    def _file(self, row: Row) -> Iterator[Member]:
        content = self.stores.read(row.store, row.id)
        try:
            first = next(content, b"")
        except Unavailable as error:
            self._note(f"files/{row.name}", str(error))
            return
        name = file_of(row, self.account.id).name_with_suffix
        yield self._unused_path("files", name), itertools.chain([first], content)

    def _document(self, row: Row) -> Iterator[Member]:
        with self.database.reading() as tx:
            text = documents.text_of(tx, row.id)
            within = tx.scalar(sa.select(collections.table.c.name).filter_by(id=row.collection_id))
        if text and within:
            folders = map(_safe_name, [within, *(row.path or "").split("/")[:-1]])
            path = self._unused_path("/".join(["documents", *folders]), f"{row.title}.md")
            yield path, [text.encode()]

    def _skills(self) -> Iterator[Member]:
        with self.database.reading() as tx:
            skills = personal.current(tx, self.account)
        for name, version in skills.items():
            with self.database.reading() as tx:
                beside = personal.files_of(tx, version)
            for path, content in (beside | {"SKILL.md": version.text.encode()}).items():
                yield "/".join(map(_safe_name, ["skills", name, *path.split("/")])), [content]

    def _events(self, runs: sa.ColumnElement[bool]) -> Iterator[bytes]:
        for one in self._rows(run.runs, runs):
            for row in self._rows(events, events.c.run_id == one.id):
                fields = {name: getattr(row, name) for name in ("run_id", "seq", "type", "at")}
                yield _line(fields | {"body": orjson.Fragment(row.body or "null")})

    def _rows(self, table: sa.Table, which: sa.ColumnElement[bool]) -> Iterator[Row]:
        return objects.each_row(self.database, table, which)

    def _unused_path(self, folder: str, name: str) -> str:
        """Return a path that is not in use yet, even on a system that ignores case."""
        stem, dot, ending = _safe_name(name).rpartition(".")
        stem, ending = (stem, dot + ending) if stem else (dot + ending, "")
        path = f"{folder}/{stem}{ending}"
        first = path.casefold()
        while path.casefold() in self._taken:
            self._taken[first] += 1
            path = f"{folder}/{stem} ({self._taken[first]}){ending}"
        self._taken[path.casefold()] = 1
        return path

    def _note(self, path: str, reason: str) -> None:
        self._left_out.append(f"{path!r}: {reason}\n")


class _Sink(io.RawIOBase):
    """Collects the zip's bytes. It cannot seek, so zipfile writes each size after the content."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def drain(self, least: int) -> Iterator[bytes]:
        if len(self._written) > least:
            yield bytes(self._written)
            self._written.clear()


def _safe_name(name: str) -> str:
    name = _UNSAFE_IN_NAME.sub("_", name.strip()) or "_"
    if len(whole := name.encode()) > 200:  # The ending says what kind of file it is.
        return (whole[:180] + b"_" + whole[-16:]).decode(errors="ignore")
    return name


def _memory(row: Row) -> bytes:
    return f"- {time_of(row.id):%Y-%m-%d}, {row.scope}, {row.status}: {row.text}\n".encode()


def _record(row: Row) -> bytes:
    return _line({str(name): value for name, value in row._asdict().items()})


def _line(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)
