"""Spreadsheets in which text stays text. Only a `Formula` is calculated."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import openpyxl
from openpyxl.styles import Alignment, Font, PatternFill

from .basics import CONTROLS

_MAX_TEXT, _MAX_WIDTH = 32_767, 60


class Formula(str):
    """A formula for a cell. Never make one from untrusted text, because it will be calculated."""


def workbook() -> Any:
    """Return a new workbook with no sheets."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    return book


def put(cell: Any, value: Any) -> None:
    if isinstance(value, Formula):
        cell.value, cell.quotePrefix = "=" + value.removeprefix("="), False
    elif isinstance(value, int) and abs(value) >= 10**15:
        put(cell, str(value))  # A cell's number has 15 digits, and this one would lose some.
    elif isinstance(value, str):
        if len(value) > _MAX_TEXT:
            raise ValueError(f"{cell.coordinate}: a cell holds at most {_MAX_TEXT:,} characters.")
        cell.value = CONTROLS.sub(" ", value)
        # The prefix keeps it text after someone edits the cell, too.
        cell.data_type, cell.quotePrefix = "s", True
    else:
        cell.value = value


def add_sheet(
    book: Any, name: str, rows: Iterable[Sequence[Any]], formats: Mapping[str, str] | None = None
) -> Any:
    """Add a sheet whose first row is the header. `formats` has number formats by column letter."""
    sheet, usual = book.create_sheet(name), Font(name="Arial", size=10)
    widths: dict[str, int] = {}
    for y, row in enumerate(rows, 1):
        for x, value in enumerate(row, 1):
            put(cell := sheet.cell(y, x), value)
            letter, width = cell.column_letter, _width(value)
            widths[letter] = max(widths.get(letter, 0), min(width, _MAX_WIDTH))
            cell.font = usual
            cell.alignment = Alignment(vertical="top", wrap_text=cell.data_type == "s")
            if y > 1 and formats and letter in formats:
                cell.number_format = formats[letter]
    for cell in sheet[1]:
        cell.font = Font(name="Arial", size=10, bold=True, color="FFFFFF")
        cell.fill = PatternFill("solid", fgColor="2454C6")
        if sheet.max_row > 1 and cell.offset(1).data_type != "s":
            cell.alignment = Alignment(horizontal="right", vertical="top", wrap_text=True)
    for letter, width in widths.items():
        sheet.column_dimensions[letter].width = width + 3
    sheet.freeze_panes, sheet.print_title_rows = "A2", "1:1"
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    sheet.page_setup.orientation = "landscape" if sum(widths.values()) > 80 else "portrait"
    return sheet


def _width(value: Any) -> int:
    if isinstance(value, date):
        return 19 if isinstance(value, datetime) else 11
    if isinstance(value, Formula):
        return 14
    return len(f"{value:,.2f}") + 1 if isinstance(value, int | float) else len(str(value or ""))
