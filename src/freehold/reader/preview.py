"""Preview a file's text as a model would read it, in parts that are small enough for a page."""

import asyncio
import codecs
import csv
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, Literal

from pydantic import BaseModel

from freehold.errors import Invalid, TooLarge
from freehold.reader.extraction import MAX_TEXT_BYTES, ExtractedText, Transcribe, cleaned
from freehold.reader.parsers.kinds import HEAD_BYTES, suffix_of
from freehold.reader.parsers.text import encoding_of
from freehold.reader.reader import MAX_FILE_BYTES, FileReader, enough_at, parser_for
from freehold.reader.table_files import delimiter_of
from freehold.workspace.files import Workspace

#: Returns a file's bytes from a start up to an end.
ReadRange = Callable[[int, int], Awaitable[bytes]]

PART_BYTES = 64 << 10

_SOURCE_BYTES = 16 << 10
_PROMPT_SECONDS, _PATIENT_SECONDS = 0.5, 2
_NOT_ASKED = "It is transcribed only when you ask"


class Part(BaseModel):
    text: str
    format: Literal["markdown", "plain", "csv"] = "markdown"
    #: What stands between the cells, if the format is `csv`.
    delimiter: str | None = None
    #: The offset of the next part, unless this is the last.
    next_offset: int | None = None
    #: What could not be read so far, in words that follow "Not read:".
    omissions: list[str] = []
    #: How many pages or slides the whole file has, in a format that has them.
    pages: int | None = None
    #: Whether the file is or contains a recording, which `transcribe=true` would read.
    can_transcribe: bool = False


def ranges_of(file: BinaryIO) -> ReadRange:
    def read(start: int, end: int) -> bytes:
        file.seek(start)
        return file.read(end - start)

    return lambda start, end: asyncio.to_thread(read, start, end)


def parser_at(path: str, head: bytes, size: int) -> str:
    """Return the parser for a file in a workspace.

    HTML is shown as it is, so that it can be edited, unless it is a long attachment.
    """
    parser = parser_for(path, head)
    is_saved_page = path.startswith("files/") and size > _SOURCE_BYTES
    is_source = parser == "html" and not is_saved_page and suffix_of(path) not in (".xls", ".doc")
    return "text" if is_source else parser


@dataclass(frozen=True)
class Preview:
    reader: FileReader
    #: Where the file is in a workspace, or would be as an attachment.
    path: str
    size: int
    read: ReadRange
    #: None unless the person has asked for recordings to be transcribed.
    transcribe: Transcribe | None
    #: The workspace that holds it. A parser runs on a workspace's files only in the sandbox.
    workspace: Workspace | None = None

    async def part(self, offset: int) -> Part:
        if not self.size:
            return Part(text="", format="plain")
        head = await self.read(0, min(self.size, HEAD_BYTES))
        parser = parser_at(self.path, head, self.size)
        if parser == "text":
            return await self._plain(offset)
        if parser == "recordings" and not self.transcribe:
            return Part(text="", omissions=[f"the recording. {_NOT_ASKED}"], can_transcribe=True)
        if self.size > MAX_FILE_BYTES:
            raise TooLarge(f"It is over the limit of {MAX_FILE_BYTES >> 20} MiB for reading.")
        if self.workspace:
            self.reader.sandbox.require(self.workspace)
        return await self._document(offset)

    async def _document(self, offset: int) -> Part:
        is_enough = enough_at(
            offset + PART_BYTES, offset, prompt=_PROMPT_SECONDS, patient=_PATIENT_SECONDS
        )
        # The reader keeps its work by name. What it read without the recordings must not be
        # handed to somebody who wants them.
        name = self.path if self.transcribe else f"untranscribed/{self.path}"
        content = await self.read(0, self.size)
        text = await self.reader.read(name, content, self.transcribe or _refuse, is_enough)
        return await asyncio.to_thread(_part_of, text, offset)

    async def _plain(self, offset: int) -> Part:
        if self.size > MAX_TEXT_BYTES:
            part = await self._window(offset)
        else:
            text = await self.reader.read("plain.txt", await self.read(0, self.size), _refuse)
            part = await asyncio.to_thread(_part_of, text, offset)
        suffix = suffix_of(self.path)
        if suffix not in (".md", ".markdown"):
            part.format = "plain"
        if suffix in (".csv", ".tsv"):
            with suppress(csv.Error):
                part.delimiter = await asyncio.to_thread(delimiter_of, part.text)
                part.format = "csv"
        return part

    async def _window(self, offset: int) -> Part:
        """Read a part of a text that is too large to decode whole. Its offsets are the file's."""
        if offset >= self.size:
            return Part(text="")
        end = min(offset + PART_BYTES, self.size)
        start, window = await self.read(0, 1 << 20), await self.read(offset, end)
        encoding = await asyncio.to_thread(encoding_of, start)
        if encoding == "ascii":
            encoding = await asyncio.to_thread(encoding_of, window)
        codec = "utf-8" if encoding == "ascii" else encoding
        decoder = codecs.getincrementaldecoder(codec)("replace")
        if offset:
            # UTF-16 learns its byte order from the file's first bytes.
            decoder.decode(start[:4])
            decoder.setstate((b"", decoder.getstate()[1]))
        if "\0" in (text := decoder.decode(window, final=end == self.size)):
            raise Invalid("It cannot be read: it is neither text nor in a known format.")
        if end == self.size:
            return Part(text=cleaned(text))
        # The line feed that follows a carriage return comes in the next part.
        text = cleaned(text.removesuffix("\r"))
        return Part(text=text, next_offset=end - len(decoder.getstate()[0]))


async def _refuse(recording: bytes) -> str:
    raise Invalid(f"{_NOT_ASKED}.")


def _part_of(text: ExtractedText, offset: int) -> Part:
    """Return whole lines from a byte of the text on, or whole characters if a line is too long."""
    content = text.text.encode()
    piece = content[offset : offset + PART_BYTES]
    if offset + PART_BYTES < len(content):
        piece = piece[: piece.rfind(b"\n") + 1] or piece
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    shown = decoder.decode(piece)
    end = offset + len(piece) - len(decoder.getstate()[0])
    return Part(
        text=shown.replace("\f", ""),
        next_offset=None if text.is_whole and end >= len(content) else end,
        omissions=text.omissions,
        pages=text.page.of or None,
        can_transcribe=any(_NOT_ASKED in what for what in text.omissions),
    )
