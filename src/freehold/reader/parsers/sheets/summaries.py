"""Summarise a workbook's sheets, for the outline of its tables."""

import gc
import io
import itertools
import resource
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from functools import cache, partial
from typing import Any

from python_calamine import CalamineWorkbook

from ..summary import Row, Values, summarise
from .formats import GENERAL
from .sheet import Cell, Sheet

#: This many cells of a sheet are read with their formats. Later sheets get fewer.
_FIRST_CELLS, _FIRST_CELLS_IN_ALL, _MIN_ROWS = 5000, 15_000, 30
_QUICK_MEMORY = 270 << 20
#: Calamine takes memory for every place up to the last row and column, however few are filled.
_SPARSE_PLACES, _SPARSE_SHARE = 5_000_000, 0.05
_MAX_NOTES, _MAX_MERGED_ROWS, _MAX_SPANS = 200, 1000, 500


def of_workbook(
    content: bytes, kind: str, sheets: Iterator[Sheet], words: Sequence[str], is_quick: bool
) -> Iterator[dict[str, Any]]:
    """Yield each sheet's summary. With `is_quick`, calamine reads the bulk of a long sheet.

    That is several times as fast, but it holds a whole sheet at once, and ends the process if that
    does not fit. Without `is_quick`, a sheet of any size fits.
    """
    if is_quick:
        most = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (min(_QUICK_MEMORY, most), most))
        # Rows hold no cycles, and searching them for some takes over a tenth of the time.
        gc.set_threshold(100_000)
    book = cache(lambda: CalamineWorkbook.from_filelike(io.BytesIO(content)))
    cells_left = _FIRST_CELLS_IN_ALL
    for sheet in sheets:
        stats = _CellStats()
        rows = map(stats.listed, sheet.rows())
        first = _first_rows(rows, min(_FIRST_CELLS, cells_left))
        cells_left -= stats.filled
        rest: Iterator[Values] = ((at, [cell.plain for cell in cells]) for at, cells in rows)
        texts = partial(_texts, stats.digits)
        if (following := next(rest, None)) and is_quick and not sheet.merged_columns:
            rest = _rows_from(book(), sheet.name, following[0], stats)
        elif following:
            rest = itertools.chain([following], rest)
        summary = summarise(first, rest, words, texts)
        extras = sheet.finish()
        notes = [*(chart.brief for chart in extras.charts), *extras.notes]
        plain_rows = {p: [*map(tuple, vars(summary)[p])] for p in ("first", "last", "matches")}
        sparse_engine = {"xlsx": "openpyxl", "xls": "xlrd"}.get(kind)
        info = {
            "name": sheet.name,
            "is_hidden": sheet.is_hidden,
            "width": stats.width,
            "merged_columns": sorted(sheet.merged_columns),
            "merged_rows": sheet.merged_rows[:_MAX_MERGED_ROWS],
            "spans": stats.spans,
            "notes": notes[:_MAX_NOTES],
            "note_count": len(notes),
        }
        yield {
            "info": info,
            "summary": vars(summary) | plain_rows,
            "digits": list(stats.digits.items()),
            "engine": sparse_engine if stats.is_sparse else "calamine",
            "omissions": extras.omissions(sheet.name),
        }


class _CellStats:
    def __init__(self) -> None:
        self.height = self.width = self.filled = 0
        #: The columns whose numbers are filled with zeros, and to how many digits.
        self.digits: dict[int, int] = {}
        #: The row, column and width of the first cells that are merged across columns.
        self.spans: list[tuple[int, int, int]] = []

    @property
    def is_sparse(self) -> bool:
        places = self.height * self.width
        return places > _SPARSE_PLACES and self.filled < places * _SPARSE_SHARE

    def listed(self, row: tuple[int, dict[int, Cell]]) -> tuple[int, list[Cell]]:
        at, cells = row
        listed = [Cell(None)] * (max(cells) + 1)
        for column, cell in cells.items():
            listed[column] = cell
            if cell.width > 1 and len(self.spans) < _MAX_SPANS:
                self.spans.append((at, column, cell.width))
            if cell.format and cell.format.digits:
                self.digits[column] = cell.format.digits
        self.height, self.width = at + 1, max(self.width, len(listed))
        self.filled += len(cells)
        return at, listed


def _first_rows(rows: Iterator[tuple[int, list[Cell]]], most_cells: int) -> list[Row]:
    first = []
    for at, cells in rows:
        first.append(Row(at, [cell.plain for cell in cells], [cell.shown for cell in cells]))
        most_cells -= len(cells)
        if most_cells <= 0 and len(first) >= _MIN_ROWS:
            break
    return first


def _rows_from(
    book: CalamineWorkbook, name: str, start: int, stats: _CellStats
) -> Iterator[Values]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    # Its rows start at the first column that is used.
    margin = [""] * (sheet.start or (0, 0))[1]
    stats.width = max(stats.width, len(margin) + sheet.width)
    for at, values in itertools.islice(enumerate(sheet.iter_rows()), start, None):
        if values.count("") < len(values):
            yield at, margin + values


def _texts(digits: dict[int, int], column: int, values: Iterable[Any]) -> Iterator[str]:
    """Write calamine's values as `Cell.plain` does."""
    zeros = digits.get(column, 0)
    for value in values:
        if isinstance(value, str):
            yield value
        elif type(value) in (int, float):
            yield GENERAL.plain(value).zfill(zeros)
        elif isinstance(value, datetime):
            yield value.isoformat(" ", "seconds")
        else:
            yield str(datetime.combine(value, time()) if isinstance(value, date) else value)
