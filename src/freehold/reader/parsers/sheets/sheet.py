"""The cells, rows and extras of a sheet, as every format's reader returns them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from .formats import GENERAL, Format

_YEAR = re.compile(r"(19|20)\d\d")


class Cell(NamedTuple):
    #: The value is None for an error, and for a formula whose result the file does not store.
    value: str | float | bool | None
    #: Only numbers and dates have a format.
    format: Format | None = None
    #: What the sheet shows, if the file says so itself.
    text: str = ""
    #: The number of columns that it covers, if it is merged.
    width: int = 1

    @property
    def shown(self) -> str:
        if self.text:
            return self.text
        if isinstance(self.value, float):
            return (self.format or GENERAL).shown(self.value)
        return str(self.value).upper() if isinstance(self.value, bool) else self.value or ""

    @property
    def plain(self) -> str:
        """The value that a program gets, unrounded and without units."""
        if isinstance(self.value, float):
            return (self.format or GENERAL).plain(self.value)
        return "" if self.value is None else str(self.value)

    @property
    def is_text(self) -> bool:
        return self.format is None and isinstance(self.value, str)

    @property
    def is_label(self) -> bool:
        return self.format.kind == "date" if self.format else self.is_text

    @property
    def is_year(self) -> bool:
        return bool(_YEAR.fullmatch(self.shown.strip()))


#: A row's number, and its cells that are not empty, by column. Both count from 0.
Row = tuple[int, dict[int, Cell]]
#: The last row and column of each merged range, by its first row and column.
Merges = dict[tuple[int, int], tuple[int, int]]


class SheetChart(NamedTuple):
    #: A line that gives the chart's kind, its title and the ranges that it is drawn from.
    line: str = ""
    #: The chart's data as Markdown. It is empty if the file stores none, or too much.
    table: str = ""
    is_long: bool = False
    #: Whether the chart's data is also in the cells of this workbook.
    is_from_cells: bool = False

    @property
    def brief(self) -> str:
        return self.line if self.is_from_cells else f"{self.line}\n{self.table}".strip()


@dataclass
class Extras:
    #: Each comment or link is a row, a column and a text.
    comments: list[tuple[int, int, str]] = field(default_factory=list)
    links: list[tuple[int, int, str]] = field(default_factory=list)
    text_boxes: list[str] = field(default_factory=list)
    charts: list[SheetChart] = field(default_factory=list)
    #: How many there are of each thing that is not read, such as "chart".
    unread: Counter[str] = field(default_factory=Counter)
    lacks_results: bool = False

    def add(self, chart: SheetChart) -> None:
        if chart.line:
            self.charts.append(chart)
        if not (chart.table or (chart.is_long and chart.is_from_cells)):
            self.unread["chart"] += 1

    @property
    def notes(self) -> list[str]:
        notes = [f"Comment on {address(r, c)}: {text}" for r, c, text in sorted(self.comments)]
        notes += [f"Link in {address(r, c)}: {target}" for r, c, target in sorted(self.links)]
        notes += [f"Text box: {text}" for text in self.text_boxes]
        return [" ".join(note.split()) for note in notes]

    def omissions(self, sheet: str) -> list[str]:
        things = [
            f"{count} {thing}s" if count > 1 else f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}"
            for thing, count in sorted(self.unread.items())
        ]
        omissions = [f'{" and ".join(things)} in the sheet "{sheet}"'] if things else []
        if self.lacks_results:
            omissions.append(
                f'the results of formulas in the sheet "{sheet}", which the file does not store'
            )
        return omissions


@dataclass
class Sheet:
    name: str
    is_hidden: bool
    #: The rows that are not empty, as the file has them.
    stored_rows: Iterator[Row]
    #: Call this once, after reading as many rows as are wanted and before taking the next sheet.
    finish: Callable[[], Extras]
    #: A reader may add to these until it yields the row in which they start.
    merges: Merges = field(default_factory=dict)
    #: The columns and the rows in which `rows` has repeated a merged cell.
    merged_columns: set[int] = field(default_factory=set)
    merged_rows: list[int] = field(default_factory=list)

    def rows(self) -> Iterator[Row]:
        """Yield the rows. A merged label is repeated in each of its rows, but an amount is not."""
        labels: dict[int, tuple[int, Cell]] = {}
        for at, cells in self.stored_rows:
            if self.merges:
                labels = {column: label for column, label in labels.items() if label[0] >= at}
                repeated = {c: cell for c, (_, cell) in labels.items() if c not in cells}
                for column, cell in cells.items():
                    if end := self.merges.get((at, column)):
                        cells[column] = merged = cell._replace(width=end[1] - column + 1)
                        if cell.is_label and end[0] > at:
                            labels[column] = end[0], merged
                self.merged_columns.update(repeated)
                if repeated:
                    self.merged_rows.append(at)
                    cells.update(repeated)
            yield at, cells


def address(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def position(address: str) -> tuple[int, int]:
    """Return the row and the column of an address such as B7, or of the start of a range."""
    letters, digits = re.findall(r"([A-Z]*)\$?(\d*)", address.upper().lstrip("$"))[0]
    return int(digits or 1) - 1, column_at(letters or "A")


@cache
def column_at(letters: str) -> int:
    return sum(26**at * (ord(one) - ord("A") + 1) for at, one in enumerate(reversed(letters))) - 1


def error(code: int) -> Cell:
    """Return the cell for an error code, which is the same in XLS and XLSB."""
    names = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!"}
    return Cell(None, text=names.get(code, "#N/A"))
