"""Opening a document at a cited passage."""

import re

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.knowledge import citations, documents, pages
from freehold.knowledge.citations import Citation
from freehold.ledger import chain
from freehold.ledger.events import CallFinished, ContextPacked
from freehold.runs.decisions import Principal
from freehold.runs.tables import runs

#: The patterns of a citation link's `at` and `passage` parameters.
RANGE = r"^\d{1,9}-\d{1,9}$"
FINGERPRINT = r"^[0-9a-f]{12}$"


class TextSpan(BaseModel):
    start: int
    end: int
    page: int | None


class OpenedDocument(documents.Excerpt):
    #: Where the passage that was asked for is now. None if it is no longer there.
    cited: TextSpan | None = None


def open_at(
    tx: sa.Connection, person: Principal, cited: Citation, start: int | None, length: int
) -> OpenedDocument:
    """Return the document that has the passage now. Without a `start`, the text is around it."""
    found: Citation | None
    if cited.start >= cited.end:
        found = None
    elif cited.fingerprint is None and citations.is_unchanging(tx, cited.document_id):
        found = cited
    else:
        found = citations.find(tx, person.account, person.classes, cited)
        found = found or _find_by_text(tx, person, cited)
    if start is None:
        start = max(0, found.start - length // 2) if found else 0
    excerpt = documents.excerpt(tx, person.account, (found or cited).document_id, start, length)
    opened = OpenedDocument(**dict(excerpt))
    if found and found.end <= excerpt.length:
        page = pages.page_at(documents.row_of(tx, excerpt.id).page_starts, found.start)
        opened.cited = TextSpan(start=found.start, end=found.end, page=page)
    documents.mark_newest(tx, person.account, person.classes, [opened])
    return opened


def _find_by_text(tx: sa.Connection, person: Principal, cited: Citation) -> Citation | None:
    """Find a passage by the text that the person's chats were shown under its link.

    Older links have no fingerprint, and a model may leave it out when it copies a link. A file
    that was read again may have the same words with other spacing.
    """
    if (passage := _passage_as_shown(tx, person, cited)) is None:
        return None
    known = Citation.of(cited.document_id, cited.start, passage)
    exact = citations.find(tx, person.account, person.classes, known)
    return exact or citations.find_words(tx, cited, passage)


def _passage_as_shown(tx: sa.Connection, person: Principal, cited: Citation) -> str | None:
    events, kinds = chain.events, (CallFinished, ContextPacked)
    showing = sa.select(events.c.run_id).join(runs, runs.c.id == events.c.run_id)
    showing = showing.where(
        runs.c.owner_id == person.account.id,
        events.c.type.in_([kind.type for kind in kinds]),
        events.c.body.contains(cited.link, autoescape=True),
    )
    heading = re.compile(rf"\]\({re.escape(cited.link)}(?:&passage=\w+)?\).*\n")
    passages = set()
    for event in chain.read_many(tx, tx.scalars(showing.distinct().limit(100)).all(), kinds):
        shown = getattr(event.body, "text", "") or getattr(event.body, "note", "")
        starts = (found.end() for found in heading.finditer(shown))
        passages |= {shown[start : start + cited.end - cited.start] for start in starts}
    # If the place has held several passages, there is no telling which of them was meant.
    return passages.pop() if len(passages) == 1 else None
