"""Find a text's pages, and the marker lines that the file reader added to it."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from freehold.reader.extraction import PAGE_BREAK

#: The offset at which each page starts. Files that are attached after the last page are on no page.
#: If there are any, the last item is a list of the start and the end of their text.
Starts = list[int | list[int]]

_BEFORE_FILE = r"^(?=\[File: .+\]$)"
_ATTACHED = re.compile(rf"{_BEFORE_FILE}(?s:.*^\[End of [^\n]+\]$|.*)", re.MULTILINE)
_MARKER_LINE = (
    r"^\[(?:(?:Page|Slide) \d+(?: of .+)?|Not read: .+|End of .+"
    r"|A recording, as the speech model heard it)\]$"
)
_BREAK = re.compile(PAGE_BREAK)
_BREAK_OR_MARKER = re.compile(
    rf"{PAGE_BREAK}(?:\[\w+ \d+\]$)?|{_MARKER_LINE}|{_BEFORE_FILE}", re.MULTILINE
)


def starts_in(text: str, *, has_markers: bool) -> Starts:
    starts = [0, *(found.end() for found in _BREAK.finditer(text))]
    attached = _ATTACHED.search(text, starts[-1]) if has_markers else None
    return [*starts, [*attached.span()]] if attached else [*starts]


def count(starts: Starts) -> int:
    return sum(isinstance(start, int) for start in starts)


def page_at(starts: Starts, offset: int) -> int | None:
    """Return the number of the page that contains an offset, or None if it is on no page."""
    if starts and isinstance(attached := starts[-1], list) and offset in range(*attached):
        return None
    return bisect_right([start for start in starts if isinstance(start, int)], offset) or None


def text_spans(text: str, *, has_markers: bool) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each span of text between page breaks and marker lines."""
    start = 0
    for found in (_BREAK_OR_MARKER if has_markers else _BREAK).finditer(text):
        yield start, found.start()
        start = found.end()
    yield start, len(text)
