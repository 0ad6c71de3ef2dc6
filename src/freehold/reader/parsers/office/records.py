"""The nested records in which PPT files keep their slides, and DOC and PPT files their drawings."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ..pieces import Inset, picture
from .ole import number

GROUP, SHAPE, PICTURE_ENTRY, SHAPE_HEAD = 0xF003, 0xF004, 0xF007, 0xF00A

_PROPERTIES = (0xF00B, 0xF122)
_PICTURE, _LINKED_PICTURE, _DESCRIPTION, _WORD_ART = 0x104, 0x105, 0x381, 0xC0


class Record(NamedTuple):
    kind: int
    instance: int
    is_container: bool
    body: bytes

    @property
    def children(self) -> list["Record"]:
        return list(records(self.body))

    def find(self, *kinds: int) -> Iterator["Record"]:
        """Yield the records of these kinds at any depth."""
        for child in records(self.body):
            if child.kind in kinds:
                yield child
            elif child.is_container:
                yield from child.find(*kinds)

    def atom(self, kind: int) -> bytes:
        return next((one.body for one in self.find(kind)), b"")


def records(data: bytes, at: int = 0) -> Iterator[Record]:
    while at + 8 <= len(data):
        head, kind, size = struct.unpack_from("<HHI", data, at)
        yield Record(kind, head >> 4, head & 15 == 15, data[at + 8 : at + 8 + size])
        at += 8 + size


def utf16(data: bytes) -> str:
    return data.decode("utf-16-le", "replace").rstrip("\0")


def properties(shape: Record) -> dict[int, bytes]:
    found = {}
    for table in shape.find(*_PROPERTIES):
        at = 6 * table.instance
        for key, value in struct.iter_unpack("<HI", table.body[:at]):
            # A long value follows the table, which then gives its size.
            if key & 0x8000:
                found[key & 0x3FFF], at = table.body[at : at + value], at + value
            else:
                found[key & 0x3FFF] = struct.pack("<I", value)
    return found


def drawn(shape: Record, entries: list[Record], store: bytes) -> Inset:
    """Return a shape's picture or WordArt. A picture lies in its entry, or else in the store."""
    given = properties(shape)
    if _PICTURE not in given and _LINKED_PICTURE not in given:
        return Inset(utf16(given.get(_WORD_ART, b"")))
    place = min(number(given.get(_PICTURE, b""), 0), len(entries))
    entry = entries[place - 1].body if place > 0 else b""
    own = entry[36 + number(entry, 33, 1) :]
    stored = records(own) if own or not entry else records(store, number(entry, 28))
    image = next((one.body for one in stored), b"")
    starts = [at for mark in (b"\x89PNG", b"\xff\xd8\xff") if (at := image.find(mark, 0, 40)) >= 0]
    return picture(utf16(given.get(_DESCRIPTION, b"")), image[min(starts, default=0) :])
