"""HTML as Markdown."""

from collections.abc import Iterator

from .parts import Job, Part
from .text import decode


def read(content: bytes, job: Job) -> Iterator[Part]:
    yield from parts_of(decode(content)[0])


def parts_of(html: str) -> Iterator[Part]:
    from markdownify import markdownify

    yield f"{markdownify(html)}\n"
