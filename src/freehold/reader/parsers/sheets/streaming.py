"""Parse XML that is too large to hold, passing over the runs of rows that are not wanted."""

from collections.abc import Callable, Iterator
from typing import IO, Literal, cast
from xml.etree.ElementTree import Element, XMLPullParser

from ..parts import Unreadable

_PIECE_BYTES = 1 << 16
#: A sheet's XML is about 40 bytes a cell, so this is far more than any program can open.
_MAX_BYTES = 4 << 30

Event = Literal["start", "end"]


def events_in(
    file: IO[bytes],
    events: tuple[Event, ...] = ("end",),
    row_start: bytes = b"",
    is_wanted: Callable[[bytes], object] = bool,
) -> Iterator[tuple[Event, Element]]:
    """Yield the parser's events.

    The XML is cut where rows start. A piece from one such place to another is parsed only if it
    `is_wanted`. Unpacking and searching bytes is some thirty times as fast as parsing them.
    """
    parser: XMLPullParser[Element] = XMLPullParser(events)
    rest, size = b"", 0
    with file:
        while more := file.read(_PIECE_BYTES):
            size += len(more)
            if size > _MAX_BYTES:
                raise Unreadable(f"it unpacks to more than {_MAX_BYTES >> 30} GiB")
            piece, rest = rest + more, b""
            if row_start and (cut := piece.rfind(row_start)) > 0:
                piece, rest = piece[:cut], piece[cut:]
                if piece.startswith(row_start) and not is_wanted(piece):
                    continue
            parser.feed(piece)
            yield from cast("Iterator[tuple[Event, Element]]", parser.read_events())
    parser.feed(rest)
    parser.close()
    yield from cast("Iterator[tuple[Event, Element]]", parser.read_events())


def name_of(element: Element) -> str:
    """Return an element's name without its namespace, which differs between format versions."""
    return element.tag.rpartition("}")[2]


def attribute(element: Element, name: str) -> str:
    """Return an attribute of any namespace, or ""."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")
