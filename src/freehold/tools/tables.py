"""Tell a model about a table: its shape, its first rows, and how pandas reads it correctly."""

import asyncio
import csv
import io
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from freehold.errors import FreeholdError
from freehold.models import tokens
from freehold.reader.parsers.kinds import suffix_of
from freehold.reader.reader import decode
from freehold.reader.table_columns import BLANKS, KNOWN_BLANKS, Column, Notation
from freehold.reader.table_layout import Row, Table, from_csv, from_sheet
from freehold.tools.reading import ranked
from freehold.tools.tool import Place

SUFFIXES = (".csv", ".tsv", ".xlsx")
#: A column with no more different texts than this is described with all of them.
FEW_VALUES = 8

_MAX_BYTES = 16 << 20
_FIRST_ROWS, _SEARCHED_ROWS = 3, 50_000


@dataclass(frozen=True)
class Loading:
    #: The line of pandas that reads a file's first table.
    line: str
    table: Table
    #: The file has no other table.
    is_only: bool

    @property
    def code(self) -> str:
        """The first lines of a program that works on the table."""
        return f"import pandas as pd\n{self.line}\n"


async def loading_of(place: Place, path: str) -> Loading | None:
    """Return how pandas reads the table at a path, or None if there is no table."""
    with suppress(FreeholdError):
        path = await asyncio.to_thread(place.workspace.resolve, path)
        if tables := await tables_in(place, path):
            line = await asyncio.to_thread(loader, path, tables[0])
            return Loading(line, tables[0], is_only=len(tables) == 1)
    return None


async def tables_in(place: Place, path: str) -> list[Table]:
    """One for a CSV file, and one for each sheet of a workbook. A very large file gives none."""
    if suffix_of(path) not in SUFFIXES:
        return []

    def read() -> bytes:
        with place.workspace.reading(path) as file:
            return file.read(_MAX_BYTES + 1)

    if len(content := await asyncio.to_thread(read)) > _MAX_BYTES:
        return []
    if suffix_of(path) != ".xlsx":
        table = await asyncio.to_thread(from_csv, decode(content)[0])
        return [table] if table else []
    reader = place.abilities.reader
    reader.sandbox.require(place.workspace)
    sheets = [
        (one["sheet"], one["rows"]) async for one in reader.run(path, content, "sheets.cells")
    ]
    return await asyncio.to_thread(lambda: [t for s in sheets if (t := from_sheet(*s))])


def outline(path: str, tables: list[Table], room: int, find: str = "") -> str:
    """The shape of each table, with all of its rows if they fit and otherwise a few."""
    shown = tables[: max(1, room // 250)]
    parts = [_outline(path, table, room // len(shown), find) for table in shown]
    if others := [table.sheet for table in tables[len(shown) :]]:
        parts.append(f"Other sheets: {', '.join(others)}")
    return "\n\n".join(parts)


def loader(path: str, table: Table) -> str:
    reader = "read_csv" if table.delimiter else "read_excel"
    given = [f"{name}={_literal(value)}" for name, value in _options(table).items() if value]
    given += [] if table.has_header else ["header=None"]
    line = f"df = pd.{reader}({', '.join([_literal(path), *given])})"
    if any(not any(map(str.strip, row)) for row in table.body if row):
        line += '.dropna(how="all")'
    cleaners = {c.name: f"d[{_literal(c.name)}].str.strip()" for c in table.columns if c.padded}
    cleaners |= {column.name: _as_number(column, table) for column in _unread_numbers(table)}
    if cleaners:
        pairs = (f"{_literal(name)}: lambda d: {code}" for name, code in cleaners.items())
        line += f".assign(**{{{', '.join(pairs)}}})"
    if any(column.name != column.name.strip() for column in table.columns):
        line += ".rename(columns=str.strip)"
    return line


def _options(table: Table) -> dict[str, Any]:
    columns, notation = table.columns, table.notation
    dates = {column.name: column.date_format for column in columns if column.kind == "date"}
    formats = {*dates.values()}
    blanks = {cell for row in table.rows for cell in row if cell in BLANKS} - KNOWN_BLANKS
    as_text = [column for column in columns if column.codes or column.padded]
    as_text += _unread_numbers(table)
    ragged = table.has_header and any(len(row) > table.width for row in table.rows)
    return {
        "sheet_name": table.sheet,
        "sep": table.delimiter != "," and table.delimiter,
        "skipinitialspace": table.spaced,
        "skiprows": table.start,
        # Pandas counts the empty lines of a sheet, but not those of a CSV file.
        "nrows": table.footer and sum(bool(row or table.sheet) for row in table.body),
        "names": not table.has_header and [column.name for column in columns],
        "usecols": ragged and list(range(table.width)),
        "decimal": notation.decimal != "." and notation.decimal,
        "thousands": notation.thousands.isascii() and notation.thousands,
        "na_values": sorted(blanks),
        "dtype": {column.name: "str" for column in as_text},
        "parse_dates": list(dates),
        "date_format": not all(form.startswith("%Y-") for form in formats)
        and (dates if len(formats) > 1 else min(formats)),
    }


def _unread_numbers(table: Table) -> list[Column]:
    """The columns of numbers that the options of pandas cannot read."""
    usual = table.notation
    readable = usual if usual.thousands.isascii() else Notation(usual.decimal)
    numbers = [column for column in table.columns if column.kind == "number"]
    return [column for column in numbers if column.decorated or readable not in column.notations]


def _as_number(column: Column, table: Table) -> str:
    decimal = (
        table.notation if table.notation in column.notations else column.notations[0]
    ).decimal
    cells = f"d[{_literal(column.name)}]"
    if any("(" in value or "\u2212" in value for value in column.values):
        cells += '.str.replace("[(\u2212]", "-", regex=True)'
    cells += f'.str.replace("[^0-9{decimal}-]", "", regex=True)'
    if any(value.endswith("-") for value in column.values):
        cells += r'.str.replace("(.+)-$", r"-\1", regex=True)'
    if decimal != ".":
        cells += '.str.replace(",", ".")'
    return f"pd.to_numeric({cells})"


def _literal(value: Any) -> str:
    return "True" if value is True else json.dumps(value, ensure_ascii=False)


def _outline(path: str, table: Table, room: int, find: str) -> str:
    header = [_line(table, table.cells[table.start])] if table.has_header else []
    titles = [_line(table, row) for row in table.cells[: table.start] if any(row)]
    rows = [_line(table, row) for row in table.rows[:_SEARCHED_ROWS]]
    footer = [_line(table, row) for row in table.footer]
    name = f'Sheet "{table.sheet}"' if table.sheet else "A table"
    start, load = f"{name} of {len(table.rows)} rows. Columns:", f"In python: {loader(path, table)}"
    brief = ", ".join(described(column, table, values=False) for column in table.columns)
    whole = "\n".join([f"{start} {brief}", load, *titles, *header, *rows, *footer])
    if tokens.estimate(whole) <= room:
        return whole
    columns = "\n".join(f"- {described(column, table, values=True)}" for column in table.columns)
    lines = [start, tokens.ends(columns, room / 2), load, *header]
    room -= tokens.estimate("\n".join(lines))
    matches = ranked(rows, find) if find.strip() else []
    # A sample of rows tells a model enough. More would only tempt it to add them up itself.
    wanted = [*range(min(_FIRST_ROWS, len(rows))), *matches[: max(5, room // 100)]]
    chosen = []
    for at in dict.fromkeys([*wanted, *range(min(len(rows), room // 200))]):
        if (room := room - tokens.estimate(rows[at]) - 1) < 0:
            break
        chosen.append(at)
    left = f"[{len(table.rows) - len(chosen)} more rows are not shown. Use python on all of them.]"
    return "\n".join([*lines, *(rows[at] for at in sorted(chosen)), left])


def described(column: Column, table: Table, *, values: bool) -> str:
    """Return a column's name and type, and with `values` its texts, if it has only a few."""
    kind: str = column.kind
    if column.unclear_dates:
        kind = "dates as text; day or month may be first, so ask if it matters"
    elif len({value.casefold() for value in column.values}) < len(column.values):
        kind = "text in mixed case, so compare it with .str.lower()"
    elif column.strays:
        strays = ", ".join(_literal(value[:30]) for value in column.strays)
        kind = f"text, because it has {strays} among its numbers"
    elif len({n.decimal for n in column.notations}) > 1 and (marked := _unclear(column, table)):
        kind = f"number; {marked} is read with {_literal(table.notation.decimal)} as decimal mark"
    text = f"{column.name.strip()} ({kind})"
    if values and column.kind == "text" and 0 < len(column.values) <= FEW_VALUES:
        return f"{text}: {', '.join(tokens.ends(value, 20) for value in column.values)}"
    return text


def _unclear(column: Column, table: Table) -> str | None:
    """A value such as 1.234, if no column of the table shows which mark is the decimal one."""
    if table.sheet or any(
        len({n.decimal for n in other.notations}) == 1 for other in table.columns
    ):
        return None
    return next((value for value in column.values if "." in value or "," in value), None)


def _line(table: Table, row: Row) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=table.delimiter or ",").writerow(row)
    return line.getvalue().removesuffix("\r\n")
