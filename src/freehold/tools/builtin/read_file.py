"""The tool that reads a file of any format, a part at a time."""

import asyncio
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

from pydantic import Field

from freehold.errors import FreeholdError, Invalid
from freehold.ledger.events import PLANNED
from freehold.models.apis.prompted import FIRST_READ
from freehold.reader.extraction import MAX_TEXT_BYTES, ExtractedText
from freehold.reader.parsers.kinds import HEAD_BYTES, suffix_of
from freehold.reader.parsers.text import encoding_of
from freehold.reader.preview import parser_at
from freehold.reader.reader import MAX_FILE_BYTES, IsEnough, enough_at
from freehold.reader.table_files import Tables
from freehold.tools.builtin.files import FileTool
from freehold.tools.content import reading, tables
from freehold.tools.content.photos import show_picture, views_at
from freehold.tools.content.reading import Find, NotText, TextPager, content_at
from freehold.tools.tool import Result, ToolContext

#: A file of one of these kinds is shown without line numbers, if it fits in one part.
_PROSE = ("", ".txt", ".text", ".md", ".markdown", ".rst", ".org", ".csv", ".tsv", ".log")
_UTF8 = ("ascii", "utf-8", "utf-8-sig")
_PROMPT_SECONDS, _PATIENT_SECONDS = 1, 30
#: How long the search goes on in the read that Freehold makes before a small model's first reply.
_FIRST_SEARCH_SECONDS = 1.5


class ReadFile(FileTool, frozen=True):
    """Read a text, table, document or image in the workspace."""

    name = "read_file"
    declared_effect = "read"
    timeout_seconds = 1800

    find: Find = ""
    offset: int = Field(0, ge=0, lt=1 << 53, description="The byte to go on from")
    line: int = Field(0, ge=0, lt=1 << 31, description="Or the line to start at")

    async def apply(self, context: ToolContext) -> Result:
        parser = await asyncio.to_thread(self._parser, context)
        if parser == "pictures":
            if context.sees_images:
                return await show_picture(context, self.path, self.offset)
            return await self._picture_text(context)
        found = Tables()
        if not (self.offset or self.line):
            found = await tables.tables_in(context, self.path, self.find)
        if found.tables and context.small:
            return await self._outline(context, found)
        if not tables.cannot_fit(found, context.room):
            if parser == "text":
                result, fits = await self._plain(context)
            else:
                result, fits = await self._document(context)
            if fits or not found.tables:
                return result
        return await self._outline(context, found, "\n[To read it row by row, use line=1.]")

    def _parser(self, context: ToolContext) -> str:
        with context.workspace.reading(self.path) as file:
            return parser_at(self.path, file.read(HEAD_BYTES), file.seek(0, 2))

    async def _outline(self, context: ToolContext, found: Tables, hint: str = "") -> Result:
        outline = await asyncio.to_thread(tables.outline, self.path, found, context.room, self.find)
        return Result(outline + hint, omissions=found.omissions)

    async def _plain(self, context: ToolContext) -> tuple[Result, bool]:
        """Return a part of a text file, and whether the whole file fits in one part."""
        try:
            with context.workspace.reading(self.path) as file:
                source, omissions = await _as_utf8(context, file)
                fits = await asyncio.to_thread(TextPager(source, context.room).fits)
                numbered = not context.small and not (fits and suffix_of(self.path) in _PROSE)
                pager = TextPager(source, context.room, numbered)
                text = await asyncio.to_thread(self._part, pager)
                text += "".join(f"\n[Not read: {what}]" for what in omissions)
                return Result(text, omissions=omissions), fits
        except NotText:
            raise Invalid(
                f"{self.path} is neither text nor in a format that can be read. "
                "Convert or inspect it with python."
            ) from None

    async def _document(self, context: ToolContext) -> tuple[Result, bool]:
        read = await text_at(context, self.path, self._is_enough(context))
        unfinished = "" if read.is_whole else f"{read.extent} so far"
        pager = TextPager(io.BytesIO(read.text.encode()), context.room, unfinished=unfinished)
        text = await asyncio.to_thread(self._part, pager)
        if elsewhere := [what for what in read.omissions if what not in text]:
            text += f"\n[Not read elsewhere in this file: {'; '.join(elsewhere[:3])}]"
        return Result(text, omissions=read.omissions), await asyncio.to_thread(pager.fits)

    def _is_enough(self, context: ToolContext) -> IsEnough:
        if self.line > 1:
            return lambda size, seconds: False
        wanted = self.offset + context.room * reading.BYTES_PER_TOKEN + 64
        prompt: float = _PROMPT_SECONDS
        if self.find.strip() and not self.offset:
            if context.calls.first.id.startswith(PLANNED + FIRST_READ):
                prompt = _FIRST_SEARCH_SECONDS
            else:
                wanted = reading.SEARCHED_BYTES
        return enough_at(wanted, self.offset, prompt=prompt, patient=_PATIENT_SECONDS)

    async def _picture_text(self, context: ToolContext) -> Result:
        """Return a picture's text. The picture stays in the chat, for a later model that sees."""
        if self.offset:
            return (await self._document(context))[0]
        views = await views_at(context, self.path, 0)
        try:
            result, _ = await self._document(context)
        except FreeholdError as error:
            what = f"the picture, and any text in it. {error}".rstrip(".")
            result = Result(f"[Not read: {what}]", omissions=[what])
        return replace(result, images=[picture.address for picture in views.pictures])

    def _part(self, pager: TextPager) -> str:
        return pager.show(self.offset or pager.offset_of(self.line), self.find)


async def text_at(context: ToolContext, path: str, is_enough: IsEnough) -> ExtractedText:
    """Return the text of a file in the workspace. A parser runs for a model only in the sandbox."""
    reader = context.services.reader
    content = await asyncio.to_thread(content_at, context, path, MAX_FILE_BYTES)
    if parser_at(path, content, len(content)) == "text":
        return await reader.read("source.txt", content, context.transcribe)
    reader.sandbox.require(context.workspace)
    return await reader.read(path, content, context.transcribe, is_enough)


async def _as_utf8(context: ToolContext, file: BinaryIO) -> tuple[BinaryIO, Sequence[str]]:
    """Return the file in UTF-8, and its omissions.

    A very large file is judged by its start, and is read in place if that is UTF-8.
    """
    size = file.seek(0, 2)
    file.seek(0)
    if size > MAX_FILE_BYTES:
        return file, ()
    if size > MAX_TEXT_BYTES and await asyncio.to_thread(_starts_as_utf8, file):
        return file, ()
    file.seek(0)
    content = await asyncio.to_thread(file.read)
    try:
        encoding = await context.services.reader.encoding_of(content)
    except Invalid:
        raise NotText from None
    if encoding.name in _UTF8:
        return file, ()
    recoded = await asyncio.to_thread(lambda: content.decode(encoding.name, "replace").encode())
    return io.BytesIO(recoded), encoding.omissions


def _starts_as_utf8(file: BinaryIO) -> bool:
    return encoding_of(file.read(1 << 20).rpartition(b"\n")[0]) in _UTF8
