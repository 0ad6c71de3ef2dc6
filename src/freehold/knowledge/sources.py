"""Where a collection's documents are kept: a folder, or Paperless-ngx."""

import asyncio
import os
import stat
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import aiohttp

from freehold.errors import FreeholdError, Invalid, Unavailable
from freehold.home import located
from freehold.knowledge.passages import Content, note_of
from freehold.reader.extraction import MAX_TEXT_BYTES, Transcribe
from freehold.reader.parsers.kinds import PARSERS, suffix_of
from freehold.reader.reader import MAX_FILE_BYTES, FileReader
from freehold.settings.stores import CollectionSettings
from freehold.settings.values import Secret
from freehold.vault import Vault
from freehold.workspace.files import Workspace

_PAGE = 10_000


class Source(Protocol):
    """Both raise `Unavailable` when the source is at fault, and then nothing is removed."""

    async def listing(self) -> dict[str, str]:
        """Every document's key, with a text that changes when it does.

        A key that ends in a slash is a part that cannot be read.
        """

    async def read(self, key: str) -> Content: ...


def open_source(
    home: Path,
    name: str,
    table: CollectionSettings,
    reader: FileReader,
    transcribe: Transcribe,
    vault: Vault,
) -> Source:
    if table.paperless and table.token:
        return Paperless(table.paperless, table.token, f"collections.{name}.token", vault)
    return Folder(located(home, table.folder or ""), reader, transcribe)


async def content_of(
    reader: FileReader, name: str, content: bytes, transcribe: Transcribe
) -> Content:
    read = await reader.read(name, content, transcribe, in_background=True)
    text, title = read.text, PurePosixPath(name).stem
    if suffix_of(name) in (".md", ".markdown"):
        return await asyncio.to_thread(note_of, title, text)
    return Content(title, text)


class Folder:
    def __init__(self, path: Path, reader: FileReader, transcribe: Transcribe) -> None:
        self._path, self._reader, self._transcribe = path, reader, transcribe

    async def listing(self) -> dict[str, str]:
        try:
            return await asyncio.to_thread(self._walk)
        except OSError as error:
            raise Unavailable(f"The folder cannot be read: {error.strerror}.") from error

    async def read(self, key: str) -> Content:
        def read() -> bytes:
            # Whoever can write to the folder must not reach other files through a link.
            with Workspace(self._path.resolve()).reading(key) as file:
                return file.read(MAX_FILE_BYTES + 1)

        try:
            content = await asyncio.to_thread(read)
        except (FreeholdError, OSError):
            if not await asyncio.to_thread(os.path.lexists, self._path / key):
                raise Unavailable("The folder changed while it was being read.") from None
            raise
        return await content_of(self._reader, key, content, self._transcribe)

    def _walk(self) -> dict[str, str]:
        def fail(error: OSError) -> None:
            if not isinstance(error, PermissionError) or Path(error.filename) == self._path:
                raise error
            found[f"{Path(error.filename).relative_to(self._path).as_posix()}/"] = ""

        found: dict[str, str] = {}
        anything = False
        for folder, inside, names in os.walk(self._path, onerror=fail):
            inside[:] = [name for name in inside if name[0] != "." and name != "lost+found"]
            anything |= bool(inside) or any(name[0] != "." for name in names)
            for name in names:
                path = Path(folder, name)
                key = path.relative_to(self._path).as_posix()
                if (
                    not name.startswith((".", "~$"))
                    and suffix_of(name)[1:] in PARSERS
                    and _is_text(key)
                ):
                    about = path.lstat()
                    if stat.S_ISREG(about.st_mode):
                        found[key] = f"{about.st_size} {about.st_mtime_ns} {about.st_mode}"
        if not anything:  # That is how the place of a disk that is not mounted looks.
            raise Unavailable("The folder is empty, so it is taken to be unmounted.")
        return found


class Paperless:
    def __init__(self, url: str, token: Secret, setting: str, vault: Vault) -> None:
        self._url, self._token, self._setting, self._vault = url, token, setting, vault

    async def listing(self) -> dict[str, str]:
        found: dict[str, str] = {}
        try:
            for number in range(1, 1000):
                page = await self._get(
                    "", page=number, page_size=_PAGE, fields="id,modified", ordering="id"
                )
                found |= {str(int(one["id"])): str(one["modified"]) for one in page["results"]}
                if not page["next"]:
                    break
            # One that is deleted between two pages moves another out of sight.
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
        return Content(str(one.get("title") or key), text, [str(one.get("created") or "")[:10]])

    async def _get(self, path: str, **query: Any) -> Any:
        token = await asyncio.to_thread(self._vault.reveal, self._token, self._setting)
        headers = {"Authorization": f"Token {token}", "Accept": "application/json; version=9"}
        try:
            async with (
                aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(120)) as http,
                http.get(
                    f"{self._url}/api/documents/{path}", params=query, allow_redirects=False
                ) as reply,
            ):
                if reply.status == 404:
                    raise Invalid("Paperless-ngx no longer has it.")
                if reply.status != 200:
                    raise Unavailable(f"Paperless-ngx answered HTTP {reply.status}.")
                return await reply.json(content_type=None)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unavailable("Paperless-ngx cannot be reached, or sent no JSON.") from error


def _is_text(name: str) -> bool:
    return name.encode(errors="replace").decode() == name
