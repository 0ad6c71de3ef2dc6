"""Read XLS files, the format of Excel until 2003."""

import io
import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial

import xlrd

from ..parts import Unreadable
from .formats import GENERAL, Format, format_of
from .sheet import Cell, Extras, Row, Sheet, error

#: Office keeps an XLSX file that has a password in the same container, under this name.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
#: The numbers of records and objects, as in Microsoft's [MS-XLS].
_BEGIN, _END, _OBJECT, _SHEET = 0x809, 0xA, 0x5D, 0x85
_OBJECTS = {5: "chart", 6: "text box", 8: "picture"}
_WORKSHEET, _CHART_SHEET = 0, 2
_FIRST_OWN_FORMAT = 164


def sheets_in(content: bytes) -> Iterator[Sheet]:
    try:
        book = xlrd.open_workbook(
            file_contents=content,
            logfile=io.StringIO(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
        )
    except xlrd.XLRDError as failure:
        if "encrypted" in str(failure) or _ENCRYPTED in content:
            raise Unreadable("it has a password") from None
        raise
    formats = {at: _format(book, style.format_key) for at, style in enumerate(book.xf_list)}
    listed = [data for kind, data in _records(book, 0) if kind == _SHEET]
    starts = [struct.unpack_from("<I", data)[0] for data in listed if data[5] == _WORKSHEET]
    for at in range(book.nsheets):
        sheet = book.sheet_by_index(at)
        merges = {(top, left): (end - 1, right - 1) for top, end, left, right in sheet.merged_cells}
        finish = partial(_extras, book, sheet, starts[at] if at < len(starts) else 0)
        yield Sheet(sheet.name, bool(sheet.visibility), _rows(sheet, formats), finish, merges)
        book.unload_sheet(at)
    # xlrd leaves out the sheets that are one chart.
    for data in listed:
        if data[5] == _CHART_SHEET:
            has_flags = book.biff_version >= 80
            encoding = "utf-16-le" if has_flags and data[7] & 1 else "latin-1"
            name = (data[8:] if has_flags else data[7:]).decode(encoding)
            yield Sheet(name, bool(data[4]), iter(()), lambda: Extras(unread=Counter(["chart"])))


def _format(book: xlrd.Book, number: int) -> Format:
    """Return a format, ignoring the American codes that xlrd fills in for built-in ones."""
    code = getattr(book.format_map.get(number), "format_str", None)
    is_given = number >= _FIRST_OWN_FORMAT or code != xlrd.formatting.std_format_strings.get(number)
    return format_of(number, code if is_given else None, bool(book.datemode))


def _rows(sheet: xlrd.sheet.Sheet, formats: dict[int, Format]) -> Iterator[Row]:
    for at in range(sheet.nrows):
        cells = {}
        stored = zip(sheet.row_types(at), sheet.row_values(at), strict=True)
        for column, (kind, value) in enumerate(stored):
            if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                format = formats.get(sheet.cell_xf_index(at, column), GENERAL)
                cells[column] = Cell(float(value), format)
            elif kind == xlrd.XL_CELL_BOOLEAN:
                cells[column] = Cell(bool(value))
            elif kind == xlrd.XL_CELL_ERROR:
                cells[column] = error(value)
            elif value.strip():
                cells[column] = Cell(value)
        if cells:
            yield at, cells


def _extras(book: xlrd.Book, sheet: xlrd.sheet.Sheet, start: int) -> Extras:
    objects = [data[4] for kind, data in _records(book, start) if kind == _OBJECT and data[4:]]
    links = [link for link in sheet.hyperlink_list if link.type == "url"]
    return Extras(
        comments=[(note.rowx, note.colx, note.text) for note in sheet.cell_note_map.values()],
        links=[(link.frowx, link.fcolx, link.url_or_path) for link in links],
        unread=Counter(_OBJECTS[kind] for kind in objects if kind in _OBJECTS),
    )


def _records(book: xlrd.Book, start: int) -> Iterator[tuple[int, bytes]]:
    """Yield the records of a sheet or of the workbook, without those of the charts inside it."""
    data, at, depth = book.mem or b"", book.base + start, 0
    while at + 4 <= len(data):
        kind, size = struct.unpack_from("<HH", data, at)
        if kind == _BEGIN:
            depth += 1
        elif kind == _END:
            depth -= 1
        if depth < 1:
            return
        if depth == 1:
            yield kind, data[at + 4 : at + 4 + size]
        at += 4 + size
