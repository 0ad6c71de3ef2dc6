"""The structures of a Word 97-2003 file, as [MS-DOC] describes them."""

import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from itertools import accumulate, pairwise

from ..parts import Unreadable
from . import ole
from .numbering import BULLET, UNNUMBERED, Counter, Level, ListUse
from .ole import number
from .records import utf16

#: Each property's operand, by the number of the property.
Properties = dict[int, bytes]

_STORIES = ("body", "footnotes", "margins", "", "comments", "endnotes", "boxes", "margin boxes")
_SIZES = (1, 1, 2, 4, 2, 2, 0, 3)
_ELSEWHERE = (0x6646, 0x646B)
ROW_DEFINITION, OUTLINE_LEVEL = 0xD608, 0x2640
_NUMBER_STYLES = {1: "I", 2: "i", 3: "A", 4: "a", 22: "01", 23: BULLET, 255: UNNUMBERED}


class Structure(IntEnum):
    """The index of each structure in the list at the file's start."""

    STYLES = 1
    FOOTNOTE_MARKS = 2
    FOOTNOTE_TEXTS = 3
    COMMENT_MARKS = 4
    COMMENT_TEXTS = 5
    MARGINS = 11
    CHARACTER_PAGES = 12
    PARAGRAPH_PAGES = 13
    FONTS = 15
    PIECES = 33
    COMMENTERS = 36
    SHAPES = 40
    ENDNOTE_MARKS = 46
    ENDNOTE_TEXTS = 47
    DRAWINGS = 50
    EDITORS = 51
    BOXES = 56
    MARGIN_BOXES = 58
    LISTS = 73
    LIST_USES = 74
    COMMENT_TIMES = 112


class DocFile:
    """A parsed file. Its body, notes and other stories lie one after another in `text`."""

    def __init__(self, content: bytes) -> None:
        self.ole = ole.opened(content)
        self.main = ole.stream(self.ole, "WordDocument")
        if number(self.main, 10, 2) & 0x100:
            raise Unreadable("it has a password")
        if number(self.main, 0, 2) == 0xA5DC or 0 < number(self.main, 2, 2) < 0xC0:
            raise Unreadable("it is from Word 95 or earlier. Save it again as DOCX")
        name = "1Table" if number(self.main, 10, 2) & 0x200 else "0Table"
        self._tables = ole.stream(self.ole, name)
        self.data = ole.stream(self.ole, "Data")
        lengths = [number(self.main, 0x4C + 4 * at) for at in range(len(_STORIES))]
        self.starts = dict(zip(_STORIES, accumulate(lengths, initial=0), strict=False))
        self._pieces = list(self._read_pieces())
        self.text = "".join(self._piece_text(*piece) for piece in self._pieces)
        if len(self.text) < max(lengths[0], 1):
            raise Unreadable("it is damaged, or was cut short")
        self._characters = self._formatting(Structure.CHARACTER_PAGES)
        self._paragraphs = self._formatting(Structure.PARAGRAPH_PAGES)
        self._styles = list(self._read_styles())
        self.properties = cache(self._properties)

    def table(self, which: Structure) -> bytes:
        if which >= number(self.main, 0x98, 2):  # Older versions of Word have a shorter list.
            return b""
        at = number(self.main, 0x9A + 8 * which)
        return self._tables[at : at + number(self.main, 0x9E + 8 * which)]

    def after(self, which: Structure) -> bytes:
        """Return a structure and all that follows it, for one whose size leaves out its end."""
        return self._tables[number(self.main, 0x9A + 8 * which) :] if self.table(which) else b""

    def ranges(self, which: Structure, size: int = 0) -> list[tuple[int, int, bytes]]:
        return _ranges(self.table(which), size)

    def runs(self, start: int, end: int) -> Iterator[tuple[int, int, Properties]]:
        """Yield the stretches of text that have the same formatting."""
        at = bisect_right(self._characters, start, key=lambda one: one[0])
        while start < end:
            stop = min(self._characters[at][0], end) if at < len(self._characters) else end
            yield start, stop, self.properties(self._characters[at - 1][1] if at else b"")
            start, at = stop, at + 1

    def paragraph(self, mark: int) -> Properties:
        """Return the properties of the paragraph that ends at a position, with its style's."""
        at = bisect_right(self._paragraphs, mark, key=lambda one: one[0])
        stored = self._paragraphs[at - 1][1] if at else b""
        found, style, seen = self.properties(stored[2:]), number(stored, 0, 2), set()
        while style < len(self._styles) and style not in seen:
            seen.add(style)
            style, inherited = self._styles[style]
            found = self.properties(inherited) | found
        return found

    def font(self, place: int) -> str:
        data, at = self.table(Structure.FONTS), 4
        for _ in range(place):
            at += 1 + number(data, at, 1)
        return utf16(data[at + 40 : at + 1 + number(data, at, 1)]).partition("\0")[0]

    def _read_pieces(self) -> Iterator[tuple[int, int, int, int]]:
        """Yield each piece's first and last position, its place, and the width of a character."""
        data = self.table(Structure.PIECES)
        while data[:1] == b"\1":
            data = data[3 + number(data, 1, 2) :]
        for start, end, piece in _ranges(data[5 : 5 + number(data, 1)], 8):
            place = number(piece, 2)
            if place >> 30:
                yield start, end, (place & 0x3FFFFFFF) // 2, 1
            else:
                yield start, end, place, 2

    def _piece_text(self, start: int, end: int, place: int, width: int) -> str:
        data = self.main[place : place + (end - start) * width]
        if width == 1:
            return data.decode("cp1252", "replace")
        return "".join(map(chr, struct.unpack_from(f"<{len(data) // 2}H", data)))

    def _formatting(self, which: Structure) -> list[tuple[int, bytes]]:
        """Return the positions at which the formatting changes, and what it changes to."""
        stored = []
        for _, _, entry in self.ranges(which, 4):
            place = 512 * (number(entry, 0) & 0x3FFFFF)
            page = self.main[place : place + 512]
            count, size = number(page, 511, 1), 1 if which == Structure.CHARACTER_PAGES else 13
            for start, _, pointer in _ranges(page[: 4 + count * (4 + size)], size):
                at = 2 * pointer[0]
                length = number(page, at, 1) if at else 0
                if at and which == Structure.PARAGRAPH_PAGES:
                    at, length = (at, 2 * length - 1) if length else (at + 1, 2 * page[at + 1])
                stored.append((start, page[at + 1 : at + 1 + length]))
        stored.sort(key=lambda one: one[0])
        changes = []
        for start, end, place, width in self._pieces:
            low = max(bisect_right(stored, place, key=lambda one: one[0]) - 1, 0)
            high = bisect_right(stored, place + (end - start) * width - 1, key=lambda one: one[0])
            changes += [(start + max(at - place, 0) // width, one) for at, one in stored[low:high]]
        return changes

    def _properties(self, data: bytes, may_point: bool = True) -> Properties:
        found: Properties = {}
        at = 0
        while at + 2 < len(data):
            code, at = number(data, at, 2), at + 2
            if code == ROW_DEFINITION:
                size, at = max(number(data, at, 2) - 1, 0), at + 2
            elif not (size := _SIZES[code >> 13]):
                size, at = data[at], at + 1
            found[code], at = data[at : at + size], at + size
            if code in _ELSEWHERE and may_point:
                place = number(found[code], 0) + 2
                stored = self.data[place : place + number(self.data, place - 2, 2)]
                found |= self._properties(stored, may_point=False)
        return found

    def _read_styles(self) -> Iterator[tuple[int, bytes]]:
        """Yield the style that each is based on, and its properties for paragraphs."""
        data = self.table(Structure.STYLES)
        at, fixed = 2 + number(data, 0, 2), number(data, 4, 2)
        for _ in range(number(data, 2, 2)):
            style = data[at + 2 : at + 2 + number(data, at, 2)]
            at += 2 + len(style) + len(style) % 2
            built_in, (base, kind) = number(style, 0, 2) & 0xFFF, divmod(number(style, 2, 2), 16)
            start = fixed + 4 + 2 * number(style, fixed, 2)
            stored = style[start + 4 : start + 2 + number(style, start, 2)] if kind == 1 else b""
            level = struct.pack("<HB", OUTLINE_LEVEL, built_in - 1) if 1 <= built_in <= 9 else b""
            yield base, level + stored


def _ranges(data: bytes, size: int) -> list[tuple[int, int, bytes]]:
    """Read a list of positions that is followed by an entry for each range between two of them."""
    count = max(len(data) - 4, 0) // (4 + size)
    bounds = pairwise(number(data, 4 * at) for at in range(count + 1))
    entries = 4 * count + 4
    return [
        (start, end, data[entries + at * size : entries + (at + 1) * size])
        for at, (start, end) in enumerate(bounds)
    ]


def strings(data: bytes) -> list[str]:
    """Read strings that each begin with their length."""
    found, at = [], 0
    while at < len(data):
        end = at + 2 + 2 * number(data, at, 2)
        found.append(utf16(data[at + 2 : end]))
        at = end
    return found


def list_uses(file: DocFile) -> dict[int, ListUse]:
    """Return the uses of lists, by the numbers with which paragraphs refer to them."""
    data = file.after(Structure.LISTS)
    at = 2 + 28 * number(data, 0, 2)
    lists: dict[int, dict[int, Level]] = defaultdict(dict)
    for head in range(2, at, 28):
        for depth in range(1 if number(data, head + 26, 1) & 1 else 9):
            lists[number(data, head)][depth], at = _level(data, at)
    data = file.table(Structure.LIST_USES)
    at = min(4 + 16 * number(data, 0), len(data))
    counters: dict[int, Counter] = defaultdict(Counter)
    uses = {}
    for place, head in enumerate(range(4, at, 16), 1):
        use = uses[place] = ListUse(counters[number(data, head)], {**lists[number(data, head)]}, {})
        at += 4
        for _ in range(number(data, head + 12, 1)):
            start, flags, at = number(data, at), number(data, at + 4, 1), at + 8
            if flags & 0x20:
                use.levels[flags & 15], at = _level(data, at)
                start = use.levels[flags & 15].start
            if flags & 0x10:
                use.restarts[flags & 15] = start
    return uses


def _level(data: bytes, at: int) -> tuple[Level, int]:
    start, style, flags = number(data, at), number(data, at + 4, 1), number(data, at + 5, 1)
    at += 28 + number(data, at + 24, 1) + number(data, at + 25, 1)
    end = at + 2 + 2 * number(data, at, 2)
    pattern = data[at + 2 : end].decode("utf-16-le", "replace")
    level = Level(start, _NUMBER_STYLES.get(style, "1"), pattern, bool(flags & 4), not flags & 8)
    return level, end
