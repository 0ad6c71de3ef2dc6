"""Files as text. Whatever needs a parser gets a process of its own, with limits."""

import asyncio
import hashlib
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import orjson

from freehold.errors import Invalid, TooLarge
from freehold.settings.stores import KnowledgeSettings
from freehold.workspace import mounts
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Launch, Sandbox, kill

MAX_FILE_BYTES = 128 << 20
MAX_TEXT_BYTES = 20 << 20
#: What a person cannot read as it is.
PACKED = (".pdf", ".docx", ".pptx", ".xlsx", ".xls", ".epub", ".eml", ".msg")
MARKDOWN = (".md", ".markdown")
READABLE = (*PACKED, *MARKDOWN, ".html", ".htm", ".txt", ".text", ".csv", ".tsv", ".rst", ".org")

_SCRIPT = Path(__file__).with_name("convert_process.py")
_AT_ONCE, _KEPT = 2, 4
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
_OLD = (".doc", ".ppt", ".odt", ".ods", ".odp", ".rtf", ".pages")


def suffix_of(name: str) -> str:
    return PurePath(name).suffix.lower()


class Converter:
    def __init__(self, sandbox: Sandbox, limits: KnowledgeSettings) -> None:
        self.sandbox = sandbox
        self._limits = limits
        self._slots = asyncio.Semaphore(_AT_ONCE)
        #: Someone waits for a web page, and a scan that is being indexed takes minutes.
        self._page_slots = asyncio.Semaphore(_AT_ONCE)
        #: A long document is read in parts, and should be converted once.
        self._recent: dict[bytes, str] = {}

    async def text_of(self, name: str, content: bytes) -> str:
        """A PDF's pages are parted by form feeds."""
        if (suffix := suffix_of(name)) in _OLD:
            raise Invalid(f"A {suffix} file cannot be read. Save it as PDF, .docx, .pptx or .xlsx.")
        if len(content) > MAX_FILE_BYTES:
            raise TooLarge(f"It is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        if suffix not in (*PACKED, ".html", ".htm"):
            return await asyncio.to_thread(_plain, content)
        return await self._converted(suffix, content)

    async def article_of(self, url: str, charset: str, html: bytes) -> str:
        """A web page's title on one line, and then its text without what surrounds it."""
        return await self._converted("article", orjson.dumps([url, charset]) + b"\n" + html)

    async def sheets_of(self, workbook: bytes) -> dict[str, list[list[str]]]:
        """The cells of each sheet of an .xlsx file, by row."""
        return dict(orjson.loads(await self._converted("sheets", workbook)))

    async def _converted(self, suffix: str, content: bytes) -> str:
        key = await asyncio.to_thread(lambda: hashlib.sha256(content).digest() + suffix.encode())
        if (text := self._recent.get(key)) is None:
            async with self._page_slots if suffix == "article" else self._slots:
                text = _plain((await self._convert(suffix, content)).replace(b"\0", b""))
            self._recent = dict([*self._recent.items()][1 - _KEPT :]) | {key: text}
        return text

    async def _convert(self, suffix: str, content: bytes) -> bytes:
        memory = min(self._limits.convert_memory_mib, self.sandbox.limits.memory_mib) << 20
        with tempfile.TemporaryDirectory() as folder:
            process = await self._start(
                Path(folder), [sys.executable, "-I", str(_SCRIPT), suffix, str(memory)]
            )
            try:
                async with asyncio.timeout(self._limits.convert_seconds):
                    text, said, _ = await asyncio.gather(
                        _read(process.stdout), _read(process.stderr), _write(process.stdin, content)
                    )
                    await process.wait()
            except TimeoutError:
                raise TooLarge(
                    f"Reading it took over {self._limits.convert_seconds} seconds."
                ) from None
            finally:
                if process.returncode is None:
                    kill(process)
        if process.returncode:
            last = said.decode(errors="replace").strip().rpartition("\n")[2]
            reason = last if last.startswith("it ") else "its reader crashed, or ran out of memory"
            raise Invalid(f"It cannot be read: {reason}.")
        return text

    async def _start(self, folder: Path, words: list[str]) -> asyncio.subprocess.Process:
        if self.sandbox.problem is None:
            readable = [*mounts.of_program(sys.executable)[1], str(_SCRIPT)]
            launch = Launch(words, environment=_ENVIRONMENT, readable=readable, converses=True)
            return await self.sandbox.start(Workspace(folder), launch)
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return await asyncio.create_subprocess_exec(
            *words, env=_ENVIRONMENT, cwd=folder, start_new_session=True, **pipes
        )


def _plain(content: bytes) -> str:
    if len(content) > MAX_TEXT_BYTES:
        raise TooLarge(f"Its text is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    with suppress(UnicodeDecodeError):
        # UTF-16 without a mark is valid UTF-8, but full of NULs.
        if "\0" not in (text := content.decode("utf-8-sig")):
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise Invalid("It is not UTF-8 text. If it is text, save it as UTF-8 (in Excel, as CSV UTF-8).")


async def _read(stream: asyncio.StreamReader | None) -> bytes:
    assert stream
    try:
        await stream.readexactly(MAX_TEXT_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise TooLarge(f"Its text is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")


async def _write(stream: asyncio.StreamWriter | None, content: bytes) -> None:
    assert stream
    with suppress(OSError):
        stream.write(content)
        await stream.drain()
    stream.close()
