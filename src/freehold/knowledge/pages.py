"""A text's pages, and the lines in it that the reader wrote and the document did not."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from freehold.reader.extraction import PAGE_BREAK

_READERS_LINES = (
    r"^\[(?:(?:Page|Slide) \d+(?: of .+)?|Not read: .+|End of .+"
    r"|A recording, as the speech model heard it)\]$"
)
_BREAK = re.compile(PAGE_BREAK)
_BREAK_OR_READERS_LINE = re.compile(
    rf"{PAGE_BREAK}(?:\[\w+ \d+\]$)?|{_READERS_LINES}", re.MULTILINE
)


def starts_in(text: str) -> list[int]:
    """Return the place at which each page starts."""
    return [0, *(found.end() for found in _BREAK.finditer(text))]


def page_at(starts: Sequence[int], place: int) -> int | None:
    """Return the number of the page that has a place, or None in a document without pages."""
    return bisect_right(starts, place) or None


def stretches_in(text: str, *, is_marked: bool) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each stretch of the document's own words, within one page."""
    start = 0
    for found in (_BREAK_OR_READERS_LINE if is_marked else _BREAK).finditer(text):
        yield start, found.start()
        start = found.end()
    yield start, len(text)
