"""Find the table in a CSV file or a sheet: its delimiter, its header and its rows of data."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from freehold.reader.table_columns import COMMA, POINT, Column, Notation, column_of

Row = list[str]

#: Of two that fit equally well, the earlier is taken: a comma may be part of a number.
_DELIMITERS = "\t;|,"
_SAMPLED_ROWS, _MAX_TITLE_ROWS, _MAX_FOOTER_ROWS = 200, 20, 6
_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|suma|gesamt|合计|合計):?", re.I)
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Table:
    #: Every row of the file or sheet, blank ones included.
    cells: list[Row]
    #: Empty for a sheet.
    delimiter: str = ""
    #: Each delimiter is followed by a space.
    spaced: bool = False
    sheet: str = ""

    @cached_property
    def start(self) -> int:
        """The place of the header, or of the first row if there is none. Titles come before it."""
        counts = [_filled(row) for row in self.cells[:_SAMPLED_ROWS]]
        usual = Counter(count for count in counts if count > 1).most_common(1)
        least = usual[0][0] if usual else 1
        at = next((at for at, n in enumerate(counts[:_MAX_TITLE_ROWS]) if n >= least), 0)
        # A header may leave a column without a name.
        above = at > 0 and counts[at - 1] >= max(2, least - 1)
        return at - 1 if above and _has_values(self.cells[at]) else at

    @cached_property
    def has_header(self) -> bool:
        return not _has_values(self.cells[self.start])

    @cached_property
    def body(self) -> list[Row]:
        """The rows from the header down to any totals and notes, blank ones included."""
        rows = self.cells[self.start + self.has_header :]
        end = len(rows)
        for at in range(len(rows) - 1, max(0, len(rows) - 1 - _MAX_FOOTER_ROWS), -1):
            if not _filled(rows[at]):
                continue
            label = next(cell.strip() for cell in rows[at] if cell.strip())
            is_note = _filled(rows[at]) == 1 < self.width and not _filled(rows[at - 1])
            if _TOTAL.fullmatch(label) or is_note:
                end = at
            elif _filled(rows[at]) > 1:
                break
        return rows[:end]

    @property
    def footer(self) -> list[Row]:
        below = self.cells[self.start + self.has_header + len(self.body) :]
        return [row for row in below if _filled(row)]

    @cached_property
    def rows(self) -> list[Row]:
        return [row for row in self.body if _filled(row)]

    @property
    def width(self) -> int:
        return len(self.cells[self.start])

    @cached_property
    def columns(self) -> list[Column]:
        """Each under the name that pandas gives it."""
        columns, seen = [], Counter[str]()
        for at, title in enumerate(self.cells[self.start]):
            name = (title or f"Unnamed: {at}") if self.has_header else f"column{at + 1}"
            cells = [row[at] for row in self.rows if at < len(row)]
            columns.append(column_of(f"{name}.{seen[name]}" if seen[name] else name, cells))
            seen[name] += 1
        return columns

    @cached_property
    def notation(self) -> Notation:
        """The one that reads the most columns. Semicolons usually go with decimal commas."""
        known = [*COMMA, *POINT] if self.delimiter == ";" else [*POINT, *COMMA]
        if all(Notation() in c.notations for c in self.columns if c.notations):
            return Notation()
        return max(known, key=lambda n: sum(n in column.notations for column in self.columns))


def from_csv(text: str) -> Table | None:
    """None if the text is no table."""
    try:
        delimiter = max(_DELIMITERS, key=lambda mark: _regularity(text, mark))
        lines = text[:20_000].split()
        if not _regularity(text, delimiter) or _is_column_of_decimals(lines):
            delimiter = ";" if "," in text else ","
        header = next((line for line in text[:20_000].splitlines() if delimiter in line), "")
        spaced = 0 < header.count(delimiter) == header.count(f"{delimiter} ")
        table = Table(list(_reader(text, delimiter, spaced)), delimiter, spaced)
    except csv.Error:
        return None
    return table if table.cells and table.rows else None


def from_sheet(name: str, cells: list[Row]) -> Table | None:
    table = Table(cells, sheet=name)
    return table if cells and table.rows else None


def _reader(text: str, delimiter: str, spaced: bool) -> Iterator[Row]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=spaced)


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter splits into the same number of cells."""
    rows = itertools.islice(_reader(text[:200_000], delimiter, spaced=True), _SAMPLED_ROWS)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _is_column_of_decimals(lines: list[str]) -> bool:
    return len(lines) > 1 and "," not in lines[0] and all(map(COMMA[1].reads, lines[1:-1] or "x"))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_values(row: Row) -> bool:
    """Whether a row has numbers or a date, as data does. A header may name years or many dates."""
    kinds = [column_of("", [cell]) for cell in row[:50] if not _YEAR.fullmatch(cell.strip())]
    dates = sum(column.kind == "date" or column.unclear_dates for column in kinds)
    return any(column.kind == "number" for column in kinds) or dates == 1
