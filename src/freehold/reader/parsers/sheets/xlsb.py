"""Read XLSB files, which are made of records. [MS-XLSB] gives their numbers and fields."""

import struct
from collections.abc import Iterator

from .formats import GENERAL, Format, format_of
from .package import WorkbookArchive
from .sheet import Cell, Row, Sheet, error

_ROW, _SHORT_NUMBER, _SHARED_STRING, _STRING_ITEM, _FORMAT, _STYLE = 0, 2, 7, 19, 44, 47
#: The second of each pair is the result of a formula.
_ERRORS, _BOOLEANS, _NUMBERS, _STRINGS = (3, 11), (4, 10), (5, 9), (6, 8)
_RICH_STRING, _SETTINGS, _SHEET, _MERGE, _LINK = 62, 153, 156, 176, 494
_CELL_STYLES, _COMMENT, _COMMENT_TEXT = 617, 635, 637


def sheets_in(package: WorkbookArchive, part: str) -> Iterator[Sheet]:
    records = list(_records(package, part))
    counts_from_1904 = any(kind == _SETTINGS and data[0] & 1 for kind, data in records)
    formats = dict(enumerate(_formats(package, part, counts_from_1904)))
    items = _related_records(package, part, "sharedStrings")
    strings = [_string(data, 1)[0] for kind, data in items if kind == _STRING_ITEM]
    relations = package.relations(part)
    for kind, data in records:
        if kind == _SHEET:
            relation, end = _string(data, 8)
            if relation in relations:
                own = relations[relation][1]
                rows = _rows(_records(package, own), formats, strings)
                yield _sheet(package, part, own, _string(data, end)[0], bool(data[0]), rows)


def _sheet(
    package: WorkbookArchive,
    workbook: str,
    part: str,
    name: str,
    is_hidden: bool,
    rows: Iterator[Row],
) -> Sheet:
    extras, merges, relations = package.extras(workbook, part), {}, package.relations(part)
    for kind, data in _records(package, part):
        if kind in (_MERGE, _LINK):
            row, last_row, column, last_column = struct.unpack_from("<4I", data)
            if kind == _MERGE:
                merges[row, column] = last_row, last_column
            elif link := relations.get(_string(data, 16)[0]):
                extras.links.append((row, column, link[1]))
    row, column, threads = 0, 0, {comment[:2] for comment in extras.comments}
    for kind, data in _related_records(package, part, "comments"):
        if kind == _COMMENT:
            row, _, column = struct.unpack_from("<3I", data, 4)
        elif kind == _COMMENT_TEXT and (row, column) not in threads:
            extras.comments.append((row, column, _string(data, 1)[0]))
    return Sheet(name, is_hidden, rows, lambda: extras, merges)


def _rows(
    records: Iterator[tuple[int, bytes]], formats: dict[int, Format], strings: list[str]
) -> Iterator[Row]:
    at, cells = 0, dict[int, Cell]()
    for kind, data in records:
        if kind == _ROW:
            if cells:
                yield at, cells
            at, cells = _integer(data, 0), {}
        elif kind <= _RICH_STRING and (cell := _cell(kind, data, formats, strings)):
            cells[_integer(data, 0)] = cell
    if cells:
        yield at, cells


def _cell(kind: int, data: bytes, formats: dict[int, Format], strings: list[str]) -> Cell | None:
    text = ""
    if kind == _SHORT_NUMBER or kind in _NUMBERS:
        number = _short_number(data) if kind == _SHORT_NUMBER else _double(data[8:16])
        return Cell(number, formats.get(_integer(data, 4) & 0xFFFFFF, GENERAL))
    if kind in _BOOLEANS:
        return Cell(bool(data[8]))
    if kind in _ERRORS:
        return error(data[8])
    if kind == _SHARED_STRING:
        text = strings[_integer(data, 8)]
    elif kind in _STRINGS or kind == _RICH_STRING:
        text = _string(data, 9 if kind == _RICH_STRING else 8)[0]
    return Cell(text) if text.strip() else None


def _formats(package: WorkbookArchive, workbook: str, counts_from_1904: bool) -> Iterator[Format]:
    codes, are_of_cells = {}, False
    for kind, data in _related_records(package, workbook, "styles"):
        if kind == _FORMAT:
            codes[_integer(data, 0, 2)] = _string(data, 2)[0]
        elif kind == _CELL_STYLES:
            are_of_cells = True
        elif kind == _STYLE and are_of_cells:
            number = _integer(data, 2, 2)
            yield format_of(number, codes.get(number), counts_from_1904)


def _related_records(package: WorkbookArchive, part: str, kind: str) -> Iterator[tuple[int, bytes]]:
    for related in package.related(part, kind):
        yield from _records(package, related)


def _records(package: WorkbookArchive, part: str) -> Iterator[tuple[int, bytes]]:
    """Yield a part's records. Each starts with its kind and size, in seven bits a byte."""
    with package.open(part) as file:
        data, at = file.read(), 0
    while at < len(data):
        kind, size, at = data[at], data[at + 1], at + 2
        if kind & 0x80:
            kind, size, at = kind & 0x7F | size << 7, data[at], at + 1
        shift = 7
        while size >> shift:
            size, at, shift = size ^ 1 << shift | data[at] << shift, at + 1, shift + 7
        yield kind, data[at : at + size]
        at += size


def _integer(data: bytes, at: int, size: int = 4) -> int:
    return int.from_bytes(data[at : at + size], "little", signed=size == 4)


def _double(data: bytes) -> float:
    return float(struct.unpack("<d", data)[0])


def _short_number(cell: bytes) -> float:
    """Decode an RK number. Two flags say whether it is an integer, and whether in hundredths."""
    bits = _integer(cell, 8)
    number = float(bits >> 2) if bits & 2 else _double(struct.pack("<ii", 0, bits & ~3))
    return number / 100 if bits & 1 else number


def _string(data: bytes, at: int) -> tuple[str, int]:
    """Return the string at a place, and the place after it. A missing one has the length -1."""
    end = at + 4 + 2 * max(0, _integer(data, at))
    return data[at + 4 : end].decode("utf-16-le", "replace"), end
