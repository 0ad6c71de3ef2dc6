"""PDF files, page by page."""

from collections.abc import Iterator

import pypdfium2

from .parts import Job, Page, Part


def read(content: bytes, job: Job) -> Iterator[Part]:
    document = pypdfium2.PdfDocument(content)
    for number, page in enumerate(document, 1):
        yield Page(number, len(document))
        yield f"{page.get_textpage().get_text_range()}\n"
