"""Read the documents that are due, and store each one's text or the reason that it failed."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import sqlalchemy as sa

from freehold.accounts import people
from freehold.errors import DiskFull, FreeholdError, Invalid, Outage, Unavailable
from freehold.knowledge import collections, documents, picking
from freehold.knowledge.leftovers import delete_unused
from freehold.knowledge.passages import Content, note_of
from freehold.knowledge.sources import DocumentSource
from freehold.labels import DataClass
from freehold.library import records
from freehold.library.library import Library
from freehold.library.records import File
from freehold.reader.extraction import ExtractedText, Transcribe
from freehold.reader.parsers.kinds import kind_of
from freehold.reader.reader import FileReader, parser_for, require_small
from freehold.search.index import Index, Passage
from freehold.store.schema import Row, now

#: Transcribes a recording of a given data class, and charges the account for it.
TranscribeFor = Callable[[people.Account | None, DataClass, bytes], Awaitable[str]]

RETRY_SECONDS = 30

#: OCR finds a few stray letters in most photos.
_MIN_LETTERS = 8
#: Every picture has a line on "the picture itself". Any other means that there is more to read.
_UNREAD = re.compile(r"^\[(Not read: (?!the picture itself).+)\]$", re.MULTILINE)
_TRIAL_BYTES, _TRIAL_SECONDS = 1000, 5

log = logging.getLogger(__name__)


class _HasRecording(Exception):
    """The file needs the speech model, so it must be moved to the queue for recordings."""


@dataclass(frozen=True)
class DocumentReader:
    index: Index
    library: Library
    reader: FileReader
    transcribe: TranscribeFor

    async def read(self, row: Row, source: DocumentSource | None) -> None:
        """Read and store one document. Raises `Unavailable` only for the source or database."""
        write, outages = self.library.database.write, list[Outage]()
        try:
            content = await self._content(row, source, self._transcriber(row, outages))
            if row.is_named:
                content = replace(content, title=row.title)
            passages = await asyncio.to_thread(content.passages)
            _require_text(row, content, passages)
            # The rest of the file is stored now, and its recording is tried again.
            again_at = _retry_time() if outages else None
            await write(documents.store_text, self.index, row, content, passages, again_at)
        except _HasRecording:
            await write(documents.update_if_current, row, lane="recordings")
        except Unavailable as error:
            if isinstance(error, DiskFull) or (source and not outages):
                raise
            await write(documents.postpone, row, str(error), _retry_time())
        except Exception as error:
            problem = str(error)
            if not isinstance(error, FreeholdError | OSError):
                log.exception("A document could not be read; see freehold.log.")
                problem = "It could not be read. See freehold.log."
            await write(self._fail, row, problem)

    async def require_readable(self, name: str, content: bytes) -> None:
        """Raise unless the start of a file can be read, so that a bad file replaces nothing."""
        if not content:
            raise Invalid("It is empty.")

        def is_enough(size: int, seconds: float) -> bool:
            return size > _TRIAL_BYTES or seconds > _TRIAL_SECONDS

        try:
            read = await self.reader.read(name, content, _refuse_recording, is_enough)
        except _HasRecording:
            return
        _require_uncut(read)
        found = await asyncio.to_thread(_content_of, name, content, read)
        if read.is_whole and not await asyncio.to_thread(found.passages):
            raise Invalid(_no_text_message(found))

    async def _content(
        self, row: Row, source: DocumentSource | None, transcribe: Transcribe
    ) -> Content:
        database = self.library.database
        if source:
            name, found = row.key, await source.read(row.key)
        elif row.file_id:
            file = await database.read(records.get, row.added_by, row.file_id)
            name, found = file.name_with_suffix, await self.bytes_of(file)
        else:
            return Content(row.title, await database.read(documents.text_of, row.id))
        if isinstance(found, Content):
            return found
        if row.state in documents.UNLISTED and row.lane == "recordings" and picking.is_music(found):
            raise Invalid(documents.MUSIC)
        read = await self.reader.read(name, found, transcribe, in_background=True)
        if row.state == "ready":  # A part must not take the place of the whole text that it has.
            _require_uncut(read)
        return await asyncio.to_thread(_content_of, name, found, read)

    async def bytes_of(self, file: File) -> bytes:
        require_small(file.size)
        return await self.library.content(file)

    def _transcriber(self, row: Row, outages: list[Outage]) -> Transcribe:
        async def transcribe(recording: bytes) -> str:
            payer = await self.library.database.read(_payer_of, row)
            try:
                return await self.transcribe(payer, row.data_class, recording)
            except Outage as error:
                outages.append(error)
                raise

        return transcribe if row.lane == "recordings" else _refuse_recording

    def _fail(self, tx: sa.Connection, row: Row, problem: str) -> None:
        """Record a failed read, and empty the document. A ready one is kept as it is."""
        if row.state == "ready":
            documents.update_if_current(tx, row, due_at=None)
            return
        state = "skipped" if row.state in documents.UNLISTED else "failed"
        problem = problem.replace("\0", "")
        if not documents.update_if_current(tx, row, state=state, problem=problem, due_at=None):
            return
        documents.clear_text(tx, self.index, row.id)
        # A picked folder's photos and music would otherwise fill the library for nothing.
        if state != "skipped" or problem not in documents.SKIP_REASONS:
            return
        if row.file_id and delete_unused(tx, self.library, row.added_by, row.id, row.file_id):
            documents.update_if_current(tx, row, file_id=None)


async def _refuse_recording(recording: bytes) -> str:
    raise _HasRecording


def _content_of(name: str, content: bytes, read: ExtractedText) -> Content:
    title, kind = picking.title_of(name), kind_of(name, content)
    found = note_of(title, read.text) if kind in ("md", "markdown") else Content(title, read.text)
    return replace(
        found,
        kind=kind,
        omissions=read.omissions,
        page_unit=read.page.unit.lower() if read.page.number else None,
        has_markers=parser_for(name, content) != "text",
    )


def _require_uncut(read: ExtractedText) -> None:
    if read.is_cut_short:
        raise Invalid(f"Not read: {read.omissions[-1]}.")


def _require_text(row: Row, content: Content, passages: list[Passage]) -> None:
    if row.state in documents.UNLISTED:
        if sum(sum(map(str.isalnum, one.text)) for one in passages) < _MIN_LETTERS:
            unread = _UNREAD.search(content.text)
            raise Invalid(f"{unread[1]}." if unread else documents.NO_TEXT)
    elif not passages:
        raise Invalid(_no_text_message(content))


def _no_text_message(content: Content) -> str:
    return " ".join([documents.NO_TEXT, *(f"Not read: {what}." for what in content.omissions[:3])])


def _payer_of(tx: sa.Connection, row: Row) -> people.Account | None:
    owner = sa.select(collections.table.c.owner_id).filter_by(id=row.collection_id)
    account_id = row.added_by or tx.scalar(owner)
    return people.get(tx, account_id) if account_id else None


def _retry_time() -> int:
    return now() + RETRY_SECONDS * 1000
