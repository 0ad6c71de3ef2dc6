"""Read PDF files, page by page."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from xml.etree.ElementTree import ParseError

import pypdfium2
from pypdfium2 import PdfiumError, raw

from ..pagetext import layout
from ..pagetext.hyphens import Spelling
from ..parts import Omission, Page, ParseJob, Part, Unreadable
from .annotations import Annotations, xfa_values
from .graphics import Graphics
from .scans import Scans
from .text import PageText

#: PDFium keeps every font and picture that it has met until the document is closed.
_PAGES_PER_OPENING = 100
_CAUSES = {
    raw.FPDF_ERR_PASSWORD: "it has a password",
    raw.FPDF_ERR_SECURITY: "it is locked with a certificate or with copy protection",
}


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    with closing(_opened(content)) as document:
        count, scans, spelling = len(document), Scans(job.languages), Spelling()
        for start in range(0, count, _PAGES_PER_OPENING):
            with closing(_opened(content)) as batch:
                for index in range(start, min(count, start + _PAGES_PER_OPENING)):
                    yield Page(index + 1, count)
                    yield from _page(batch, index, scans, spelling, job)
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            yield from _xfa_form(document)
        for index in range(document.count_attachments()):
            yield from _attached(document.get_attachment(index), job)


def _opened(content: bytes) -> Any:
    try:
        document = pypdfium2.PdfDocument(content)
    except PdfiumError as error:
        raise Unreadable(_CAUSES.get(error.err_code, "it is damaged, or was cut short")) from None
    document.init_forms()
    return document


def _page(
    document: Any, index: int, scans: Scans, spelling: Spelling, job: ParseJob
) -> Iterator[Part]:
    try:
        with closing(document[index]) as page:
            yield from _contents(page, index, scans, spelling, job)
    except (PdfiumError, ArithmeticError, ValueError):
        # A damaged page may also load, and then give sizes and places that are no numbers.
        yield Omission(f"page {index + 1}, because it is damaged")


def _contents(
    page: Any, index: int, scans: Scans, spelling: Spelling, job: ParseJob
) -> Iterator[Part]:
    where = f"on page {index + 1}"
    graphics = Graphics(page)
    text = PageText(page, graphics)
    if graphics.is_empty and _has_instructions(page.pdf, index):
        yield Omission(f"page {index + 1}, because it is damaged")
    words, unread = scans.completed(page, text, graphics)
    angle = layout.main_angle(words) if words else -page.get_rotation() % 360
    added = Annotations(page, words, angle)
    if markdown := layout.markdown(added.filled_in(words), graphics.rules, spelling):
        yield markdown
    if added.notes:
        yield "\n" + "".join(f"{note}\n" for note in dict.fromkeys(added.notes))
    if graphics.has_chart(words):
        unread.append("a chart or drawing {}, apart from its labels")
    if added.has_ink:
        unread.append("something written or drawn by hand {}")
    yield from (Omission(what.replace("{}", where, 1)) for what in unread)
    for file in added.files:
        yield from _attached(file, job)


def _has_instructions(document: Any, index: int) -> bool:
    """Tell a damaged page from a blank one. PDFium shows both as empty, and reports nothing."""
    with closing(pypdfium2.PdfDocument.new()) as copy:
        copy.import_pages(document, [index])
        copy.save(saved := io.BytesIO())
    content = saved.getvalue()
    if not (stream := re.search(rb"/Contents[\s\[]*(\d+) 0 R", content)):
        return False
    length = re.search(rb"\n%b 0 obj\s*<<[^>]*/Length (\d+)" % stream[1], content)
    return bool(length and int(length[1]) > 100)


def _xfa_form(document: Any) -> Iterator[Part]:
    try:
        yield from xfa_values(document)
    except ParseError:
        yield Omission("the values of its form, because they are damaged")
    yield Omission("the labels and layout of its form, which only Adobe's programs can show")


def _attached(file: Any, job: ParseJob) -> Iterator[Part]:
    name = " ".join(file.get_name().split()) or "an attached file"
    try:
        content = bytes(file.get_data())
    except PdfiumError:
        yield Omission(f"{name}, because it is damaged or empty")
    else:
        yield from job.read_inner(name, content)
