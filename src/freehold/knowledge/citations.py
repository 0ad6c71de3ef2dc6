"""Links to passages, and finding a cited passage again after its document has changed.

A link holds the passage's place and a fingerprint of its text. It holds none of the text, so it
reveals nothing once the document is gone.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.errors import NotFound
from freehold.knowledge import collections, documents, pages
from freehold.labels import DataClass

#: These bound the work for one link: the checksum matches tried, and the text read elsewhere.
_MAX_CANDIDATES = 50_000
_MAX_CHARACTERS = 100_000_000
#: How many characters around its old position are searched for a passage's words.
_NEARBY = 500_000
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Citation:
    document_id: str
    start: int
    end: int
    #: None if the link gives only the position.
    fingerprint: str | None

    @classmethod
    def of(cls, document_id: str, start: int, text: str) -> "Citation":
        checksum = sum(map(ord, text)) & 0xFFFF
        return cls(document_id, start, start + len(text), f"{checksum:04x}{_digest(text)}")

    @property
    def link(self) -> str:
        place = f"/documents/{self.document_id}?at={self.start}-{self.end}"
        return f"{place}&passage={self.fingerprint}" if self.fingerprint else place


def find(
    tx: sa.Connection, account: Account, classes: Sequence[DataClass], cited: Citation
) -> Citation | None:
    """Return where the cited passage is now, or None if its words are no longer there."""
    try:
        documents.get(tx, account, cited.document_id)
        text = documents.text_of(tx, cited.document_id)
        texts: Iterator[tuple[str, str]] = iter([(cited.document_id, text)])
    except NotFound:
        texts = _possible_successors(tx, account, classes, cited.document_id)
    if not cited.fingerprint:
        return None
    for document_id, text in texts:
        if (start := _start_in(text, cited)) is not None:
            return Citation(document_id, start, start + cited.end - cited.start, cited.fingerprint)
    return None


def is_unchanging(tx: sa.Connection, document_id: str) -> bool:
    """Return whether it is pasted text or a library file that still has its first text."""
    added_by = sa.select(documents.table.c.added_by).filter_by(id=document_id, has_changed=False)
    return tx.scalar(added_by) is not None


def find_words(tx: sa.Connection, cited: Citation, passage: str) -> Citation | None:
    """Return where a passage's words are now, in a text that is laid out differently."""
    wanted = _WORD.findall(passage)
    offset = max(0, cited.start - _NEARBY)
    text = documents.text_of(tx, cited.document_id)[offset : cited.end + _NEARBY]
    words = [
        word
        for start, end in pages.text_spans(text, has_markers=True)
        for word in _WORD.finditer(text, start, end)
    ]
    spaced = f" {' '.join(word[0] for word in words)} "
    if not wanted or (at := spaced.find(f" {' '.join(wanted)} ")) < 0:
        return None
    first = spaced.count(" ", 0, at)
    start, end = words[first].start(), words[first + len(wanted) - 1].end()
    return Citation.of(cited.document_id, offset + start, text[start:end])


def _possible_successors(
    tx: sa.Connection, account: Account, classes: Sequence[DataClass], document_id: str
) -> Iterator[tuple[str, str]]:
    """Yield newer documents, since a note that is moved, renamed or reindexed gets a new id."""
    table, characters_left = documents.table, _MAX_CHARACTERS
    later = sa.select(table.c.id).where(
        table.c.id > document_id,
        table.c.collection_id.in_([one.id for one in collections.visible(tx, account)]),
        table.c.data_class.in_(classes),
    )
    for later_id in tx.scalars(later.order_by(table.c.id.desc())).all():
        text = documents.text_of(tx, later_id)
        yield later_id, text
        characters_left -= len(text)
        if characters_left < 0:
            return


def _start_in(text: str, cited: Citation) -> int | None:
    """Return the start nearest to the cited one at which the text has the passage."""
    import numpy as np

    length, fingerprint = cited.end - cited.start, cited.fingerprint or ""
    if not 0 < length <= len(text):
        return None
    # Running sums give the checksum of every stretch at once, so only a few need to be hashed.
    sums = np.zeros(len(text) + 1, np.uint16)
    np.cumsum(np.frombuffer(text.encode("utf-32-le"), "<u4"), dtype=np.uint16, out=sums[1:])
    starts = np.flatnonzero(sums[length:] - sums[:-length] == int(fingerprint[:4], 16))
    for start in starts[np.argsort(abs(starts - cited.start))[:_MAX_CANDIDATES]].tolist():
        if _digest(text[start : start + length]) == fingerprint[4:]:
            return int(start)
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
