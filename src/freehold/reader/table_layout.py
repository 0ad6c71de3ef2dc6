"""Find the table in a CSV file or a sheet: its header, its rows of data and its totals."""

import re
from array import array
from collections import Counter
from collections.abc import Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from freehold.reader.parsers.summary import Row, Summary
from freehold.reader.table_columns import COMMA, POINT, Column, Notation, column_of

_SAMPLED_ROWS, _MAX_TITLE_ROWS, _MAX_FOOTER_ROWS = 200, 20, 6
#: What stands this many rows below a table is no part of it.
_FAR = 1000
_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|suma|gesamt|合计|合計):?", re.I)
_YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(
    r"[(\[].+[)\]]|(in )?([-$€£¥₹%°]|°[CF]|EUR|USD|GBP|CHF|JPY|[kmc]?[gml][²³23]?|[kM]?Wh?"
    r"|h|hrs|min|s|pcs|Stk\.?|lbs?|oz|mi|ft|days|years|units?)(/\w+)?",
    re.I,
)


@dataclass
class Csv:
    delimiter: str
    #: Whether each delimiter is followed by a space.
    spaced: bool
    encoding: str
    #: The numbers of the lines with nothing on them, which pandas does not count as rows.
    empty_lines: MutableSequence[int] = field(default_factory=lambda: array("q"))
    #: The number of the last line that has only delimiters, which pandas does count.
    last_blank_row: int = -1


@dataclass(frozen=True)
class SheetInfo:
    name: str
    is_hidden: bool
    width: int
    #: The library with which pandas can load it.
    engine: str
    #: The number of digits to which each column's numbers are padded with zeros.
    digits: Mapping[int, int] = field(default_factory=dict)
    #: The columns, and the first few rows, in which a merged cell continues downwards.
    merged_columns: Sequence[int] = ()
    merged_rows: Sequence[int] = ()
    #: The first of its charts, comments, links and text boxes, and the number of them all.
    notes: Sequence[str] = ()
    note_count: int = 0
    #: The row, column and width of the first cells that are merged across columns.
    spans: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class Table:
    summary: Summary
    source: Csv | SheetInfo

    @property
    def sheet(self) -> SheetInfo | None:
        return self.source if isinstance(self.source, SheetInfo) else None

    @property
    def delimiter(self) -> str:
        """The CSV file's delimiter, or "" for a sheet."""
        return self.source.delimiter if isinstance(self.source, Csv) else ""

    @cached_property
    def known_rows(self) -> list[Row]:
        return [*self.summary.first, *self.summary.last]

    @cached_property
    def _start(self) -> int:
        """The place of the header, or of the first row if there is none. Titles come before it."""
        rows = self.known_rows
        counts = [_filled(row) for row in rows[:_SAMPLED_ROWS]]
        usual = Counter(count for count in counts if count > 1).most_common(1)
        least = usual[0][0] if usual else 1
        at = next((at for at, n in enumerate(counts[:_MAX_TITLE_ROWS]) if n >= least), 0)
        # A header may leave a column without a name, and rows may have notes beyond its end.
        has_row_above = at > 0 and rows[at - 1].at == rows[at].at - 1
        if has_row_above and counts[at - 1] >= max(2, least - 1) and _has_values(rows[at]):
            at -= 1
        return at + 1 if self._is_upper_header(rows[at : at + 3]) else at

    def _is_upper_header(self, rows: list[Row]) -> bool:
        """Return whether the first row's merged names group the second's, with data below."""
        if not self.sheet or len(rows) < 3 or rows[1].at != rows[0].at + 1:
            return False
        is_merged = any(row == rows[0].at for row, _, _ in self.sheet.spans)
        is_text = not (_has_values(rows[0]) or _has_values(rows[1]))
        return is_merged and is_text and _repeats_a_name(rows[1]) and _has_values(rows[2])

    @property
    def titles(self) -> list[Row]:
        return self.known_rows[: self._start]

    @property
    def top(self) -> Row:
        return self.known_rows[self._start]

    @cached_property
    def has_header(self) -> bool:
        return not _has_values(self.top)

    @cached_property
    def units(self) -> Row | None:
        """A row under the header that has only units, such as kg, with numbers below it."""
        rows = self.known_rows[self._start + 1 : self._start + 3]
        if not self.has_header or len(rows) < 2 or _has_values(rows[0]):
            return None
        are_units = all(_UNIT.fullmatch(cell.strip()) for cell in rows[0].cells if cell.strip())
        pairs = zip(rows[0].cells, rows[1].cells, strict=False)
        below = Row(0, [cell for unit, cell in pairs if unit.strip(" -")])
        return rows[0] if are_units and _has_values(below) else None

    @property
    def heading(self) -> list[Row]:
        return [self.top, *filter(None, [self.units])] if self.has_header else []

    @cached_property
    def rows(self) -> list[Row]:
        """The known rows from the heading down to any totals and notes."""
        rows = self.known_rows[self._start + len(self.heading) :]
        end = len(rows)
        for at in range(len(rows) - 1, max(0, len(rows) - 1 - _MAX_FOOTER_ROWS), -1):
            label = next(cell.strip() for cell in rows[at].texts if cell.strip())
            gap, filled = rows[at].at - rows[at - 1].at - 1, _filled(rows[at])
            is_note = gap >= _FAR or (gap and filled == 1 < len(self.top.cells))
            if _TOTAL.fullmatch(label) or is_note:
                end = at
            elif filled > 1:
                break
        return rows[:end]

    @property
    def row_count(self) -> int:
        return len(self.rows) + self.summary.between

    @property
    def span(self) -> int:
        """How many rows pandas reads from the heading to the last row, blank ones included."""
        start = self.heading[-1].at + 1 if self.heading else self.top.at
        lines = range(start, self.rows[-1].at + 1)
        empty = self.source.empty_lines if isinstance(self.source, Csv) else ()
        return len(lines) - sum(map(lines.__contains__, empty))

    @property
    def ends_in_blank_rows(self) -> bool:
        """Whether lines of only delimiters follow, as Excel leaves under a shortened table."""
        return isinstance(self.source, Csv) and self.source.last_blank_row > self.known_rows[-1].at

    @property
    def footer(self) -> list[Row]:
        return self.known_rows[self._start + len(self.heading) + len(self.rows) :]

    @cached_property
    def places(self) -> list[int]:
        if not self.sheet:
            return list(range(len(self.top.cells)))
        rows = [*self.heading, *self.rows]
        used = {at for row in rows for at, cell in enumerate(row.texts) if cell}
        return sorted(used | {at for at, cells in enumerate(self.summary.examples) if any(cells)})

    @property
    def width(self) -> int:
        """The number of columns that pandas finds."""
        if self.sheet:
            return self.sheet.width
        return max(len(self.summary.examples), *(len(row.cells) for row in [self.top, *self.rows]))

    @cached_property
    def groups(self) -> dict[int, str]:
        """By column, the merged name above the header, where that tells equal names apart."""
        if not (self.sheet and self.has_header and self.titles):
            return {}
        if (above := self.titles[-1]).at != self.top.at - 1 or not _repeats_a_name(self.top):
            return {}
        return {
            at: name
            for row, column, width in self.sheet.spans
            if row == above.at and width < len(self.places)
            for at in self.places
            if column <= at < column + width
            if (name := cell_at(above.texts, column).strip()) != cell_at(self.top.texts, at)
        }

    @cached_property
    def columns(self) -> list[Column]:
        """The columns, each under the name that pandas gives it."""
        columns, seen, examples = list[Column](), Counter[str](), self.summary.examples
        for at in self.places:
            title = " ".join(filter(None, [self.groups.get(at), cell_at(self.top.texts, at)]))
            name = (title or f"Unnamed: {at}") if self.has_header else f"column{len(columns) + 1}"
            cells = [cell_at(row.cells, at) for row in self.rows]
            if at < len(examples):
                cells += examples[at]
            elif self.summary.between:
                cells.append("")
            columns.append(column_of(f"{name}.{seen[name]}" if seen[name] else name, cells, at))
            seen[name] += 1
        return columns

    @cached_property
    def notation(self) -> Notation:
        """The notation that reads the most columns. Semicolons usually go with decimal commas."""
        known = [*COMMA, *POINT] if self.delimiter == ";" else [*POINT, *COMMA]
        if all(Notation() in c.notations for c in self.columns if c.notations):
            return Notation()
        return max(known, key=lambda n: sum(n in column.notations for column in self.columns))


def cell_at(cells: Sequence[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.texts)


def _repeats_a_name(row: Row) -> bool:
    names = list(filter(None, row.texts))
    return len(set(names)) < len(names)


def _has_values(row: Row) -> bool:
    """Return whether a row has numbers or a date. A header may have years or many dates."""
    cells = [cell for cell in row.cells if cell.strip() and not _YEAR.fullmatch(cell.strip())]
    kinds = [column_of("", [cell]) for cell in cells[:50]]
    dates = sum(column.kind == "date" or column.unclear_dates for column in kinds)
    return any(column.kind == "number" for column in kinds) or dates == 1
