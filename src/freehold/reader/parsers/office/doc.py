"""Read Word 97-2003 files. No library keeps both their clause numbers and tracked changes."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from .. import markdown
from ..markdown import Cell, TextRun
from ..pieces import Inset, Piece
from . import doc_file, ole
from .ole import number
from .records import GROUP, PICTURE_ENTRY, SHAPE, SHAPE_HEAD, Record, drawn, records

_DELETED, _INSERTED, _DELETED_BY, _INSERTED_BY = 0x0800, 0x0801, 0x4863, 0x4804
_BOLD, _ITALIC, _STRUCK, _HIDDEN, _HEIGHT = 0x0835, 0x0836, 0x0837, 0x083C, 0x2A48
_DATA_PLACE, _IS_FIELD_DATA, _SYMBOL = 0x6A03, 0x0806, 0x6A09
_IN_TABLE, _ROW_END, _DEPTH = 0x2416, 0x2417, 0x6649
_INNER_CELL_END, _INNER_ROW_END = 0x244B, 0x244C
_LIST, _LIST_DEPTH = 0x460B, 0x260A
_FIELD_START, _FIELD_RESULT, _FIELD_END = "\x13", "\x14", "\x15"
_PARAGRAPH = re.compile(r"[^\r\x07]*[\r\x07]|[^\r\x07]+")
_SPAN = re.compile(r"[^\x00-\x1f]+|.", re.S)
_CONTROLS = {"\t": " ", "\v": "\n", "\f": "\n", "\x0e": "\n", "\x1e": "-"}
_MARGINS = ("Header", "Header", "Footer", "Footer", "Header", "Footer")
#: The edges of cells count as one if they are this near, in twentieths of a point.
_NEAR = 20


def read(content: bytes) -> Iterator[Piece]:
    return _Document(doc_file.DocFile(content)).pieces()


def _value(properties: doc_file.Properties, code: int) -> int:
    return number(properties.get(code, b""), 0)


@dataclass
class _Field:
    instruction: str = ""
    is_in_result: bool = False

    @property
    def link(self) -> str:
        found = re.match(r'\s*HYPERLINK\s+"([^"]+)"', self.instruction)
        return found[1] if found else ""


@dataclass
class _OpenTable:
    rows: list[tuple[list[str], bytes]] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)


class _Document:
    def __init__(self, file: doc_file.DocFile) -> None:
        self._file, self._lists = file, doc_file.list_uses(file)
        self._editors = doc_file.strings(file.table(doc_file.Structure.EDITORS)[6:])
        self._tables = markdown.NestedTables()
        self._following: list[Piece] = []
        self._fields: list[_Field] = []
        #: The inset that replaces the character at each position.
        self._insets: dict[int, Inset] = {}
        footnotes = self._anchored(
            doc_file.Structure.FOOTNOTE_MARKS, 2, doc_file.Structure.FOOTNOTE_TEXTS, "footnotes"
        )
        endnotes = self._anchored(
            doc_file.Structure.ENDNOTE_MARKS, 2, doc_file.Structure.ENDNOTE_TEXTS, "endnotes"
        )
        self._notes = sorted([*footnotes, *endnotes])
        self._boxes = self._text_boxes(doc_file.Structure.BOXES, "boxes")

    def pieces(self) -> Iterator[Piece]:
        self._place_insets()
        margins = self._margins()
        yield from (text for text in margins if text.startswith("[Header]"))
        for block in self._blocks(0, self._file.starts["footnotes"]):
            yield from [block, *self._following]
            self._following.clear()
        for start, end in self._boxes.values():
            yield from self._blocks(start, end)
        for place, (_, _, start, end) in enumerate(self._notes, 1):
            yield markdown.item(f"[^{place}]:", self._blocks(start, end))
        yield from self._following
        yield from (text for text in margins if text.startswith("[Footer]"))

    def _anchored(
        self, marks: doc_file.Structure, size: int, texts: doc_file.Structure, story: str
    ) -> Iterator[tuple[int, bytes, int, int]]:
        base = self._file.starts[story]
        pairs = zip(self._file.ranges(marks, size), self._file.ranges(texts), strict=False)
        return ((at, entry, base + start, base + end) for (at, _, entry), (start, end, _) in pairs)

    def _text_boxes(self, which: doc_file.Structure, story: str) -> dict[int, tuple[int, int]]:
        """Return each box's text by the number of its shape. The last entry is never a box."""
        base = self._file.starts[story]
        return {
            number(entry, 14): (base + start, base + end)
            for start, end, entry in self._file.ranges(which, 22)[:-1]
            if not number(entry, 8, 2)
        }

    def _margins(self) -> list[str]:
        base = self._file.starts["margins"]
        # The first six stories are the lines that set footnotes apart.
        margins = [
            markdown.section(_MARGINS[at % 6], self._blocks(base + start, base + end))
            for at, (start, end, _) in enumerate(self._file.ranges(doc_file.Structure.MARGINS)[6:])
        ]
        for start, end in self._text_boxes(
            doc_file.Structure.MARGIN_BOXES, "margin boxes"
        ).values():
            margins.append(markdown.section("Header", self._blocks(start, end)))
        return list(dict.fromkeys(margins))

    def _place_insets(self) -> None:
        file = self._file
        for place, (at, *_) in enumerate(self._notes, 1):
            self._insets[at] = Inset(f"[^{place}]")
        authors = dict(enumerate(doc_file.strings(file.table(doc_file.Structure.COMMENTERS))))
        comments = self._anchored(
            doc_file.Structure.COMMENT_MARKS, 30, doc_file.Structure.COMMENT_TEXTS, "comments"
        )
        times = file.table(doc_file.Structure.COMMENT_TIMES)
        for place, (at, entry, start, end) in enumerate(comments):
            text = " ".join(self._blocks(start, end))
            time = markdown.from_word(number(times, 18 * place))
            author = authors.get(number(entry, 20, 2))
            self._insets[at] = Inset(markdown.comment(author, time, text))
        # The store of pictures comes first, and one byte lies between it and the body's shapes.
        drawings = file.table(doc_file.Structure.DRAWINGS)
        pictures = [one for head in list(records(drawings))[:1] for one in head.find(PICTURE_ENTRY)]
        body = next(records(drawings, 9 + number(drawings, 4)), Record(0, 0, True, b""))
        shapes = {
            number(one.atom(SHAPE_HEAD), 0): list(one.find(SHAPE)) or [one]
            for group in body.find(GROUP)
            for one in group.children
        }
        for at, _, entry in file.ranges(doc_file.Structure.SHAPES, 26):
            inset = self._insets[at] = Inset()
            for shape in shapes.get(number(entry, 0), ()):
                found = drawn(shape, pictures, file.main)
                inset.text += found.text
                inset.pieces += found.pieces
                if box := self._boxes.pop(number(shape.atom(SHAPE_HEAD), 0), None):
                    inset.pieces += self._blocks(*box)

    def _blocks(self, start: int, end: int) -> Iterator[str]:
        tables: list[_OpenTable] = []
        self._fields = []
        for found in _PARAGRAPH.finditer(self._file.text, start, end):
            properties = self._file.paragraph(found.end() - 1)
            depth = min(_value(properties, _DEPTH) or _value(properties, _IN_TABLE), 20)
            yield from self._closed(tables, depth)
            text = self._paragraph(found.start(), found.end(), properties, depth > 0)
            if not depth:
                if text:
                    yield text
                continue
            tables += [_OpenTable() for _ in range(depth - len(tables))]
            table = tables[-1]
            if _value(properties, _ROW_END) or _value(properties, _INNER_ROW_END):
                table.rows.append((table.cells, properties.get(doc_file.ROW_DEFINITION, b"")))
                table.cells = []
                continue
            table.blocks.append(text)
            if found[0].endswith("\x07") or _value(properties, _INNER_CELL_END):
                table.cells.append("\n".join(filter(None, table.blocks)))
                table.blocks = []
        yield from self._closed(tables, 0)

    def _closed(self, tables: list[_OpenTable], depth: int) -> Iterator[str]:
        """End the tables that are deeper than `depth`."""
        while len(tables) > depth:
            table = tables.pop()
            rows = _grid([*table.rows, ([*table.cells, *table.blocks], b"")])
            if tables:
                tables[-1].blocks.append(self._tables.inner(rows))
            else:
                yield self._tables.outer(rows)

    def _paragraph(
        self, start: int, end: int, properties: doc_file.Properties, is_in_table: bool
    ) -> str:
        text = markdown.line(self._runs(start, end))
        # Each half of a character beyond the first 65,536 has a position of its own.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        is_deleted = any(_value(mark, _DELETED) & 1 for *_, mark in self._file.runs(end - 1, end))
        use, depth = self._lists.get(_value(properties, _LIST)), _value(properties, _LIST_DEPTH)
        label = use.label(depth) if use and not is_deleted else ""
        level = (
            _value(properties, doc_file.OUTLINE_LEVEL)
            if doc_file.OUTLINE_LEVEL in properties
            else 9
        )
        if text and level < 9 and not is_in_table:
            return markdown.heading(level + 1, f"{label} {text}")
        return markdown.list_line(label, depth, text) if label else text

    def _runs(self, start: int, end: int) -> Iterator[TextRun]:
        for low, high, properties in self._file.runs(start, end):
            switches = (_value(properties, code) & 1 == 1 for code in (_BOLD, _ITALIC, _STRUCK))
            emphasis, label = markdown.emphasis_of(*switches), self._label(properties)
            for span in _SPAN.finditer(self._file.text, low, high):
                if inset := self._insets.get(span.start()) or self._special(span[0], properties):
                    self._following += inset.pieces
                    yield TextRun(inset.text + span[0][1:], label=label)
                elif self._fields and not self._fields[-1].is_in_result:
                    self._fields[-1].instruction += span[0]
                elif all(one.is_in_result for one in self._fields):
                    text = span[0] if span[0] >= " " else _CONTROLS.get(span[0], "")
                    if _SYMBOL in properties:
                        font, code = struct.unpack("<HH", properties[_SYMBOL])
                        text = markdown.symbol(self._file.font(font), code) * len(text)
                    link = "".join([one.link for one in self._fields if one.link][-1:])
                    yield TextRun(text, emphasis, link, label, _value(properties, _HEIGHT) == 1)

    def _label(self, properties: doc_file.Properties) -> str:
        changes = ((_DELETED, _DELETED_BY, "Deleted"), (_INSERTED, _INSERTED_BY, "Inserted"))
        for switch, author, action in changes:
            if _value(properties, switch) & 1:
                at = _value(properties, author)
                return markdown.by(action, "".join(self._editors[at : at + 1]))
        return markdown.HIDDEN if _value(properties, _HIDDEN) & 1 else ""

    def _special(self, character: str, properties: doc_file.Properties) -> Inset | None:
        """Follow the characters that bound a field, and read the one that stands for a picture."""
        place = _value(properties, _DATA_PLACE)
        is_object = bool(self._fields) and self._fields[-1].instruction.lstrip().startswith("EMBED")
        if character == _FIELD_START:
            self._fields.append(_Field())
        elif character == _FIELD_RESULT and self._fields:
            self._fields[-1].is_in_result = True
            if is_object:
                return ole.stored(self._file.ole, f"ObjectPool/_{place}/")
        elif character == _FIELD_END and self._fields:
            self._fields.pop()
        elif character == "\x01" and _DATA_PLACE in properties and not is_object:
            data = self._file.data[place : place + number(self._file.data, place)]
            if _value(properties, _IS_FIELD_DATA) & 1:
                return Inset(_form_value(data[68:]))
            # A linked picture has its file's name before its shape.
            at = 68 + (1 + number(data, 68, 1) if number(data, 6, 2) == 0x66 else 0)
            shape, *pictures = list(records(data, at)) or [Record(0, 0, True, b"")]
            return drawn(shape, [one for one in pictures if one.kind == PICTURE_ENTRY], b"")
        else:
            return None
        return Inset()


def _form_value(data: bytes) -> str:
    """Return what a checkbox or a drop-down shows. A text field has its value as its result."""
    value, kind = divmod(number(data, 4, 1) & 0x7F, 4)
    if number(data, 0) != 0xFFFFFFFF or kind not in (1, 2):
        return ""
    at = 14 + 2 * number(data, 10, 2)
    # The number 25 stands for "as by default".
    value = number(data, at, 2) if value == 25 else value
    if kind == 1:
        return markdown.box(value == 1)
    choices = doc_file.strings(data[at:].partition(b"\xff\xff")[2][4:])
    return "".join(choices[value : value + 1])


def _grid(rows: list[tuple[list[str], bytes]]) -> list[list[Cell]]:
    """Align rows in a grid. Each has its own edges, and a wide cell spans several columns."""

    def edges(definition: bytes) -> tuple[int, ...]:
        return struct.unpack_from(f"<{definition[0] + 1}h", definition, 1) if definition else ()

    columns: list[int] = []
    for edge in sorted({edge for _, definition in rows for edge in edges(definition)[1:]}):
        if not columns or edge - columns[-1] > _NEAR:
            columns.append(edge)
    grid: list[list[Cell]] = []
    for texts, definition in rows:
        row: list[Cell] = []
        rights = edges(definition)[1:]
        for at, text in enumerate(texts):
            merging = number(definition, 3 + 2 * len(rights) + 20 * at, 2)
            cell = Cell(text)
            if not text and merging >> 5 & 3 == 1 and grid and len(row) < len(grid[-1]):
                cell = Cell(grid[-1][len(row)].text, is_under=True)
            row.append(cell)
            reach = sum(edge <= rights[at] for edge in columns) if at < len(rights) else 0
            row += [cell._replace(is_beside=True)] * (reach - len(row))
        grid.append(row)
    return grid
