"""Tell a model about a table: its shape, its first rows, and how pandas reads it correctly."""

import asyncio
import csv
import io
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from freehold.errors import FreeholdError, Invalid
from freehold.models import tokens
from freehold.reader.parsers.kinds import HEAD_BYTES, PARSERS, kind_of, suffix_of
from freehold.reader.parsers.summary import Row
from freehold.reader.reader import MAX_FILE_BYTES
from freehold.reader.recent import Recent, digest_of
from freehold.reader.table_columns import Column
from freehold.reader.table_files import Tables, from_csv, from_workbook, summaries_of
from freehold.reader.table_layout import Table, cell_at
from freehold.reader.table_loader import literal, loader
from freehold.search.terms import query_terms
from freehold.tools.content.reading import ranked
from freehold.tools.tool import ToolContext

#: A column with no more different texts than this is described with all of them.
FEW_VALUES = 8

_FIRST_ROWS, _MAX_WORDS, _NAMED_OMISSIONS = 3, 24, 3
_CSV, _MAYBE_CSV = ("csv", "tsv", "tab"), ("txt", "dat")
_CONTAINERS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
#: The guidance of a small model asks for a table's line just after it was outlined.
_recent = Recent[Tables](4)


@dataclass(frozen=True)
class TableLoader:
    #: The line of pandas that reads the table.
    line: str
    table: Table

    @property
    def code(self) -> str:
        """The first lines of a program that works on the table."""
        return f"import pandas as pd\n{self.line}\n"


async def table_loaders_of(context: ToolContext, path: str) -> list[TableLoader]:
    with suppress(FreeholdError):
        path = await asyncio.to_thread(context.workspace.resolve, path)
        tables = (await tables_in(context, path)).tables
        return [
            TableLoader(await asyncio.to_thread(loader, path, table), table) for table in tables
        ]
    return []


async def tables_in(context: ToolContext, path: str, find: str = "") -> Tables:
    """Return a CSV file's table or a workbook's. Any other file, or a damaged one, has none."""
    kind, content = await asyncio.to_thread(_candidate, context, path)
    if not content:
        return Tables()
    if kind == "workbook":
        context.services.reader.sandbox.require(context.workspace)
    key = await digest_of(content), path
    words = _words_of(find)
    if not words and (found := _recent.get(key)):
        return found
    try:
        if kind == "workbook":
            summaries = await summaries_of(context.services.reader, path, content, words)
            found = await asyncio.to_thread(from_workbook, summaries)
        else:
            encoding = await context.services.reader.encoding_of(content)
            found = await asyncio.to_thread(
                from_csv, content, words, may_be_prose=kind not in _CSV, encoding=encoding
            )
    except Invalid:
        return Tables()  # Reading it as text says what is wrong, and gives what can be saved.
    _recent.keep(key, found)
    return found


def _candidate(context: ToolContext, path: str) -> tuple[str, bytes]:
    """Return a file's kind, and its content if it may hold a table."""
    with context.workspace.reading(path) as file:
        head = file.read(HEAD_BYTES)
        if head.startswith(_CONTAINERS):
            # Only the parsers can tell a workbook from another archive, if its name does not.
            is_other = PARSERS.get(suffix_of(path)[1:]) in ("office", "mail", "archive")
            kind = "" if is_other else "workbook"
        else:
            kind = kind_of(path, head)
        if kind not in ("workbook", *_CSV, *_MAYBE_CSV) or file.seek(0, 2) > MAX_FILE_BYTES:
            return kind, b""
        file.seek(0)
        return kind, file.read(MAX_FILE_BYTES)


def _words_of(find: str) -> list[str]:
    """Return what a row's text must contain to be worth ranking: the words, and their stems."""
    words = [*query_terms(find), *re.findall(r"\w{4,}|\d+", find.casefold())]
    return list(dict.fromkeys(words))[:_MAX_WORDS]


def cannot_fit(found: Tables, room: int) -> bool:
    """Return whether the file's text cannot fit, since each cell takes at least a token."""
    return sum(table.row_count * len(table.places) for table in found.tables) > room


def outline(path: str, found: Tables, room: int, find: str = "") -> str:
    """Describe the shape of each table, with all of its rows if they fit and otherwise a few."""
    ending = [f"[Not read: {what}]" for what in found.omissions[:_NAMED_OMISSIONS]]
    if more := len(found.omissions) - len(ending):
        ending.append(f"[Not read: {more} more things]")
    if found.other_sheets:
        others = "\n".join(map(_without_table, found.other_sheets))
        ending.insert(0, tokens.ends(others, room / 4))
    room -= tokens.estimate("\n".join(ending))
    shown = found.tables[: max(1, room // 250)]
    rest = found.tables[len(shown) :]
    shapes = {_brief(table) for table in shown}
    unlike = [f"{_name_of(one)}: {_brief(one)}" for one in rest if _brief(one) not in shapes]
    columns = tokens.ends("\n".join(unlike), room / 4)
    room -= tokens.estimate(columns)
    parts = [_outline(path, table, room // len(shown), find) for table in shown]
    if names := [table.sheet.name for table in rest if table.sheet]:
        parts.append(f"Other sheets: {', '.join(names)}\n{columns}".rstrip())
    return "\n\n".join(filter(None, [*parts, "\n".join(ending)]))


def _name_of(table: Table) -> str:
    if not (sheet := table.sheet):
        return "A table"
    return f'{"Hidden sheet" if sheet.is_hidden else "Sheet"} "{sheet.name}"'


def _brief(table: Table) -> str:
    return ", ".join(described(column, table, values=False) for column in table.columns)


def _without_table(table: Table) -> str:
    lines = [", ".join(filter(None, row.texts)) for row in table.known_rows]
    return "\n".join([f"{_name_of(table)}:", *lines, *(table.sheet.notes if table.sheet else ())])


def _outline(path: str, table: Table, room: int, find: str) -> str:
    def lines_of(rows: list[Row]) -> list[str]:
        return [_line(table, row) for row in rows]

    header, notes = lines_of(table.heading), _notes(table, room // 4, find)
    rows = lines_of(sorted([*table.rows, *table.summary.matches], key=lambda row: row.at))
    start = f"{_name_of(table)} of {table.row_count} rows. Columns:"
    load = f"In python: {loader(path, table)}"
    brief = _brief(table)
    titles, footer = lines_of(table.titles), lines_of(table.footer)
    whole = "\n".join([f"{start} {brief}", load, *titles, *header, *rows, *footer, *notes])
    if not table.summary.between and tokens.estimate(whole) <= room:
        return whole
    columns = "\n".join(f"- {described(column, table, values=True)}" for column in table.columns)
    lines = [start, tokens.ends(columns, room / 2), load, *header]
    room -= tokens.estimate("\n".join([*lines, *notes]))
    matches = ranked(rows, find) if find.strip() else []
    # A sample of rows tells a model enough. More would only tempt it to add them up itself.
    wanted = [*range(min(_FIRST_ROWS, len(rows))), *matches[: max(5, room // 100)]]
    chosen = _those_that_fit(rows, [*wanted, *range(min(len(rows), room // 200))], room)
    left = f"[{table.row_count - len(chosen)} more rows are not shown. Use python on all of them.]"
    return "\n".join([*lines, *(rows[at] for at in sorted(chosen)), left, *notes])


def _notes(table: Table, room: int, find: str) -> list[str]:
    """Return as many of a sheet's charts, comments and links as fit, those that match first."""
    if not (sheet := table.sheet):
        return []
    notes = list(sheet.notes)
    order = [*ranked(notes, find), *range(len(notes))]
    chosen = [notes[at] for at in _those_that_fit(notes, order, room)]
    if left := sheet.note_count - len(chosen):
        chosen.append(f"[{left} more charts, comments or links are not shown.]")
    return chosen


def _those_that_fit(lines: list[str], order: Iterable[int], room: int) -> list[int]:
    """Return the indexes in `order`, each once, up to the first whose line exceeds the room."""
    chosen = []
    for at in dict.fromkeys(order):
        room -= tokens.estimate(lines[at]) + 1
        if room < 0:
            break
        chosen.append(at)
    return chosen


def described(column: Column, table: Table, *, values: bool) -> str:
    """Return a column's name and type, and with `values` its texts, if it has only a few."""
    kind: str = column.kind
    if column.values and {value.casefold() for value in column.values} <= {"true", "false"}:
        return f"{column.name.strip()} (True or False)"
    if column.unclear_dates:
        kind = "dates as text; day or month may be first, so ask if it matters"
    elif len({value.casefold() for value in column.values}) < len(column.values):
        kind = "text in mixed case, so compare it with .str.lower()"
    elif column.strays:
        strays = ", ".join(literal(value[:30]) for value in column.strays)
        kind = f"text, because it has {strays} among its numbers"
    elif len({n.decimal for n in column.notations}) > 1 and (marked := _unclear(column, table)):
        kind = f"number; {marked} is read with {literal(table.notation.decimal)} as decimal mark"
    text = f"{column.name.strip()} ({kind})"
    if values and column.kind == "text" and 0 < len(column.values) <= FEW_VALUES:
        return f"{text}: {', '.join(tokens.ends(value, 20) for value in column.values)}"
    return text


def _unclear(column: Column, table: Table) -> str | None:
    """Return a value such as 1.234, if no column shows which mark is the decimal one."""
    marks = ({n.decimal for n in other.notations} for other in table.columns)
    if table.sheet or any(len(possible) == 1 for possible in marks):
        return None
    return next((value for value in column.values if "." in value or "," in value), None)


def _line(table: Table, row: Row) -> str:
    cells = row.texts
    if table.sheet:
        inside, filled = [cell_at(cells, at) for at in table.places], list(filter(None, cells))
        cells = inside if list(filter(None, inside)) == filled else filled
    line = io.StringIO()
    csv.writer(line, delimiter=table.delimiter or ",").writerow(cells)
    return line.getvalue().removesuffix("\r\n")
