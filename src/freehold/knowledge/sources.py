"""Where a collection's documents are kept: a folder, or Paperless-ngx."""

import asyncio
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

import aiohttp

from freehold.errors import FreeholdError, Invalid, Unavailable
from freehold.home import resolve_path
from freehold.knowledge import connecting, picking
from freehold.knowledge.passages import Content
from freehold.reader.extraction import MAX_TEXT_BYTES
from freehold.reader.parsers.kinds import HEAD_BYTES
from freehold.reader.reader import MAX_FILE_BYTES
from freehold.settings import Settings
from freehold.settings.page import path_for_use, real_path
from freehold.settings.values import Secret
from freehold.store.schema import to_milliseconds
from freehold.vault import Vault
from freehold.workspace.files import Workspace

_PAGE_SIZE = 10_000
_CHANGED = "The folder changed while it was being read."


class FolderMissing(Unavailable):
    """The folder is not there."""


class FolderEmpty(FolderMissing):
    """The folder has no files, which is also how the mount point of an unmounted disk looks."""


@dataclass(frozen=True)
class SourceEntry:
    #: A text that changes when the document does.
    version: str
    #: The kind of its file, if it has one.
    kind: str | None = None
    modified_at: int | None = None


class DocumentSource(Protocol):
    """Lists and reads documents. A source that is down raises `Unavailable`, so none is removed."""

    async def listing(self) -> dict[str, SourceEntry]:
        """Return every document by its key. A key that ends in a slash is an unreadable part."""

    async def read(self, key: str) -> Content | bytes:
        """Return a document's text, or the file that has it."""


def open_source(home: Path, name: str, settings: Settings, vault: Vault) -> DocumentSource:
    table = settings.collections[name]
    if table.paperless and table.token:
        return PaperlessSource(table.paperless, table.token, f"collections.{name}.token", vault)
    return FolderSource(table.folder or "", home, settings)


class FolderSource:
    def __init__(
        self, given: str, home: Path, settings: Settings, *, is_connected: bool = False
    ) -> None:
        self._given, self._path = given, resolve_path(home, given)
        self._home, self._settings, self._is_connected = home, settings, is_connected
        #: The files of the last listing, so that an unchanged one is not opened again.
        self._seen: dict[str, SourceEntry] = {}

    async def listing(self) -> dict[str, SourceEntry]:
        try:
            return await asyncio.to_thread(self._walk)
        except OSError as error:
            failure = FolderMissing if isinstance(error, FileNotFoundError) else Unavailable
            raise failure(f"The folder cannot be read: {error.strerror}.") from error

    async def read(self, key: str) -> bytes:
        return await asyncio.to_thread(self._read, key)

    def _read(self, key: str) -> bytes:
        try:
            return _start_of(self._root(), key, MAX_FILE_BYTES + 1)
        except (FreeholdError, OSError):
            if not os.path.lexists(self._path / key):
                raise Unavailable(_CHANGED) from None
            raise

    def _root(self) -> Path:
        root = real_path(path_for_use(self._home, self._given))
        if self._is_connected and root != self._path:
            raise Unavailable("The folder has become a link to another. Connect that one instead.")
        return root

    def _walk(self) -> dict[str, SourceEntry]:
        def fail(error: OSError) -> None:
            if Path(error.filename) == root:
                raise error
            if not isinstance(error, PermissionError):
                raise Unavailable(_CHANGED) from error
            subfolder = Path(error.filename).relative_to(root).as_posix()
            unreadable[f"{subfolder}/"] = SourceEntry("")

        root, home = self._root(), self._home.resolve()
        excluded = connecting.excluded(self._home, self._settings, is_connected=self._is_connected)
        if self._is_connected:
            connecting.require_still_allowed(root, self._home, self._settings)
            if not excluded.isdisjoint([root, *root.parents]):
                raise Unavailable(
                    "The settings have this folder, or one around it, as another collection."
                )
        seen: dict[str, SourceEntry] = {}
        unreadable: dict[str, SourceEntry] = {}
        has_entries = False
        for folder, inside, names in os.walk(root, onerror=fail):
            inside[:] = [n for n in inside if not picking.is_hidden(n) and Path(folder, n) != home]
            shown = [name for name in names if not picking.is_hidden(name)]
            has_entries |= bool(inside or shown)
            inside[:] = [name for name in inside if Path(folder, name) not in excluded]
            for name in shown:
                if (path := Path(folder, name)) in excluded:
                    continue
                key = path.relative_to(root).as_posix()
                if _is_valid_unicode(key) and (entry := self._entry(root, key)):
                    seen[key] = entry
        if not has_entries:
            raise FolderEmpty("The folder is empty, so it is taken to be unmounted.")
        self._seen = seen
        return unreadable | {key: one for key, one in seen.items() if picking.is_wanted(one.kind)}

    def _entry(self, root: Path, key: str) -> SourceEntry | None:
        try:
            info = (root / key).lstat()
        except FileNotFoundError:
            raise Unavailable(_CHANGED) from None
        if not stat.S_ISREG(info.st_mode):
            return None
        version = f"{info.st_size} {info.st_mtime_ns} {info.st_mode}"
        if (known := self._seen.get(key)) and known.version == version:
            return known
        if not (kind := picking.kind_from_name(key)):
            try:
                kind = picking.kind_from_content(key, _start_of(root, key, HEAD_BYTES))
            except (FreeholdError, OSError):
                return None
        return SourceEntry(version, kind, info.st_mtime_ns // 1_000_000)


def _start_of(root: Path, key: str, size: int) -> bytes:
    # Whoever can write to the folder must not reach other files through a link.
    with Workspace(root).reading(key) as file:
        return file.read(size)


class PaperlessSource:
    def __init__(self, url: str, token: Secret, setting: str, vault: Vault) -> None:
        self._url, self._token, self._setting, self._vault = url, token, setting, vault

    async def listing(self) -> dict[str, SourceEntry]:
        found: dict[str, SourceEntry] = {}
        query = {"page_size": _PAGE_SIZE, "fields": "id,modified", "ordering": "id"}
        try:
            for number in range(1, 1000):
                page = await self._get("", page=number, **query)
                for one in page["results"]:
                    found[str(int(one["id"]))] = SourceEntry(str(one["modified"]))
                if not page["next"]:
                    break
            # A deletion between two pages shifts the rest, so that one document would be missed.
            if len(found) == page["count"] and (
                number == 1 or {*map(str, page.get("all", found))} == {*found}
            ):
                return found
        except (LookupError, TypeError, ValueError, Invalid) as error:
            raise Unavailable("That address did not answer as Paperless-ngx does.") from error
        raise Unavailable("Its documents changed while they were being listed.")

    async def read(self, key: str) -> Content:
        one = await self._get(f"{key}/", fields="id,title,content,created")
        if not isinstance(one, dict) or not isinstance(text := one.get("content") or "", str):
            raise Unavailable("That address did not answer as Paperless-ngx does.")
        text = text[:MAX_TEXT_BYTES].encode(errors="replace").decode().replace("\0", "")
        day = str(one.get("created") or "")[:10]
        return Content(str(one.get("title") or key), text, [day], modified_at=_noon_of(day))

    async def _get(self, path: str, **query: Any) -> Any:
        token = await asyncio.to_thread(self._vault.reveal, self._token, self._setting)
        headers = {"Authorization": f"Token {token}", "Accept": "application/json; version=9"}
        url = f"{self._url}/api/documents/{path}"
        try:
            async with (
                aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(120)) as http,
                http.get(url, params=query, allow_redirects=False) as reply,
            ):
                if reply.status == 404:
                    raise Invalid("Paperless-ngx no longer has it.")
                if reply.status != 200:
                    raise Unavailable(f"Paperless-ngx answered HTTP {reply.status}.")
                return await reply.json(content_type=None)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unavailable("Paperless-ngx cannot be reached, or sent no JSON.") from error


def _noon_of(day: str) -> int | None:
    """Return noon of a day in UTC, which falls on the same day nearly everywhere."""
    with suppress(ValueError):
        return to_milliseconds(datetime.fromisoformat(f"{day}T12:00Z"))
    return None


def _is_valid_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name
