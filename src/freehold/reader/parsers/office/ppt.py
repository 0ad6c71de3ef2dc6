"""Read PowerPoint 97-2003 files, as [MS-PPT] describes them."""

import struct
import zlib
from collections.abc import Iterator

from .. import markdown
from ..markdown import Cell
from ..parts import Page, Unreadable
from ..pieces import Inset, Piece, omitted
from . import ole
from .ole import number
from .ppt_text import TAGS, TEXT_HEAD, text_of
from .records import GROUP, PICTURE_ENTRY, SHAPE, Record, drawn, properties, records, utf16

_LOCKED = 0xF3D1C4DF
_PAGE_LIST, _PAGE_ENTRY, _SLIDE_ATOM, _SHOW_ATOM = 0x0FF0, 0x03F3, 0x03EF, 0x03F9
_STRING, _FOOTERS, _FOOTERS_ATOM, _COMMENT = 0x0FBA, 0x0FD9, 0x0FDA, 0x2EE0
_OBJECT_ATOM, _OBJECT_REFERENCE, _CHILD_ANCHOR = 0x0FC3, 0x0BC1, 0xF00F
_IS_TABLE, _COMMENT_ATOM = 0x39F, 0x2EE1
_MAX_OBJECT_BYTES = 128 << 20


def read(content: bytes) -> Iterator[Piece]:
    return _Deck(content).pieces()


class _Deck:
    def __init__(self, content: bytes) -> None:
        file = ole.opened(content)
        folder = "PP97_DUALSTORAGE/" if file.exists("PP97_DUALSTORAGE") else ""
        if not folder and (file.exists("PP40") or file.exists("Text_Content")):
            raise Unreadable("it is from PowerPoint 95 or earlier. Save it again as PPTX")
        user = ole.stream(file, f"{folder}Current User")
        if number(user, 12) == _LOCKED or file.exists("EncryptedSummary"):
            raise Unreadable("it has a password")
        self._data = ole.stream(file, f"{folder}PowerPoint Document")
        self._store = ole.stream(file, f"{folder}Pictures")
        self._offsets: dict[int, int] = {}
        self._document = self._stored(self._read_edits(number(user, 16)))
        self._pictures = list(self._document.find(PICTURE_ENTRY))
        self._objects = {
            number(one.body, 8): number(one.body, 16) for one in self._document.find(_OBJECT_ATOM)
        }

    def _read_edits(self, at: int) -> int:
        """Note where the newest version of each record lies, and return the document's number."""
        edits: dict[int, bytes] = {}
        while at and at not in edits and (edit := next(records(self._data, at), None)):
            edits[at], at = edit.body, number(edit.body, 8)
        for body in reversed(edits.values()):
            directory = next((one.body for one in records(self._data, number(body, 12))), b"")
            numbers = (number(directory, at) for at in range(0, len(directory), 4))
            for head in numbers:
                start, count = head & 0xFFFFF, head >> 20
                self._offsets |= zip(range(start, start + count), numbers, strict=False)
        return number(next(iter(edits.values()), b""), 16)

    def _stored(self, identifier: int) -> Record:
        offset = self._offsets.get(identifier, len(self._data))
        if record := next(records(self._data, offset), None):
            return record
        raise Unreadable("it is damaged, or was cut short")

    def _pages(self, instance: int) -> list[tuple[bytes, list[list[Record]]]]:
        """Return each slide's or notes page's entry, and the texts that its shapes refer to."""
        pages: list[tuple[bytes, list[list[Record]]]] = []
        lists = (one for one in self._document.find(_PAGE_LIST) if one.instance == instance)
        for record in (child for one in lists for child in one.children):
            if record.kind == _PAGE_ENTRY:
                pages.append((record.body, []))
            elif record.kind == TEXT_HEAD:
                pages[-1][1].append([record])
            elif pages[-1][1]:
                pages[-1][1][-1].append(record)
        return pages

    def pieces(self) -> Iterator[Piece]:
        slides = self._pages(0)
        notes = {number(entry, 12): (entry, texts) for entry, texts in self._pages(2)}
        usual_footers = [one for one in self._document.find(_FOOTERS) if one.instance == 3]
        for place, (entry, texts) in enumerate(slides, 1):
            yield Page(place, len(slides), "Slide")
            slide = self._stored(number(entry, 0))
            if number(slide.atom(_SHOW_ATOM), 10, 2) & 4:
                yield "[Hidden slide]"
            yield from self._shapes(slide, texts)
            footers = [*slide.find(_FOOTERS), *usual_footers]
            if footers and number(footers[0].atom(_FOOTERS_ATOM), 2, 2) & 0x20:
                yield markdown.section("Footer", [_string(footers[0], 2)])
            for one in (found for tags in slide.find(TAGS) for found in tags.find(_COMMENT)):
                yield _comment(one)
            if page := notes.get(number(slide.atom(_SLIDE_ATOM), 16)):
                shapes = self._shapes(self._stored(number(page[0], 0)), page[1])
                yield markdown.section("Speaker notes", (s for s in shapes if isinstance(s, str)))

    def _shapes(self, outer: Record, texts: list[list[Record]]) -> Iterator[Piece]:
        for shape in outer.find(GROUP, SHAPE):
            if shape.kind == SHAPE:
                yield text_of(shape, texts)
                inset = self._inset(shape)
                yield from [inset.text.strip(), *inset.pieces]
            elif number(properties(shape.children[0]).get(_IS_TABLE, b""), 0) & 1:
                yield _table(shape, texts)
            else:
                yield from self._shapes(shape, texts)

    def _inset(self, shape: Record) -> Inset:
        if not (reference := shape.atom(_OBJECT_REFERENCE)):
            return drawn(shape, self._pictures, self._store)
        if (identifier := self._objects.get(number(reference, 0))) not in self._offsets:
            return omitted("a video, a sound recording or a linked object")
        stored = self._stored(identifier or 0)
        if not stored.instance:
            return ole.embedded(stored.body)
        try:
            return ole.embedded(zlib.decompressobj().decompress(stored.body[4:], _MAX_OBJECT_BYTES))
        except zlib.error:
            return omitted("an embedded object, because it is damaged")


def _string(outer: Record, instance: int) -> str:
    return "".join(utf16(one.body) for one in outer.find(_STRING) if one.instance == instance)


def _comment(record: Record) -> str:
    """Format a comment. Its record has a number, then year, month, weekday, day and time."""
    atom = record.atom(_COMMENT_ATOM)
    time = markdown.from_fields(*(number(atom, at, 2) for at in (4, 6, 10, 12, 14)))
    return markdown.comment(_string(record, 0), time, _string(record, 1)).strip()


def _table(group: Record, texts: list[list[Record]]) -> str:
    """Format a table. It is a group of rectangles, whose positions say which cell each is."""
    cells = []
    for shape in group.children[1:]:
        left, top, right, bottom = struct.unpack("<4i", shape.atom(_CHILD_ANCHOR).ljust(16, b"\0"))
        if right > left and bottom > top:
            cells.append((left, top, right, bottom, text_of(shape, texts)))
    lefts, tops = (sorted({cell[side] for cell in cells}) for side in (0, 1))
    grid = {
        (y, x): Cell(text, y > top, x > left)
        for left, top, right, bottom, text in sorted(cells)
        for y in tops
        if top <= y < bottom
        for x in lefts
        if left <= x < right
    }
    return markdown.table([[grid.get((y, x), Cell("")) for x in lefts] for y in tops])
