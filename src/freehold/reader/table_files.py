"""Find the tables in a CSV file or a workbook of any length."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from freehold.errors import Invalid
from freehold.reader.parsers.summary import Row, Summary, summarise
from freehold.reader.process import Message
from freehold.reader.reader import Encoding, FileReader
from freehold.reader.table_columns import COMMA
from freehold.reader.table_layout import Csv, SheetInfo, Table

#: If two delimiters fit equally well, the earlier one wins, as a comma may be part of a number.
_DELIMITERS = "\t;|,"
#: Excel takes the delimiter from such a first line.
_DECLARED = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.I)
_SAMPLED_CHARACTERS, _SAMPLED_ROWS, _MIN_ROWS = 200_000, 200, 5
_FIRST_ROWS = 1000


@dataclass(frozen=True)
class Tables:
    tables: list[Table] = field(default_factory=list)
    #: The sheets that have something, but no rows under a header.
    other_sheets: list[Table] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)


def from_csv(
    content: bytes,
    words: Sequence[str] = (),
    *,
    may_be_prose: bool = False,
    encoding: Encoding | None = None,
) -> Tables:
    """Return the table in a CSV file. With `may_be_prose`, it needs a header and typed values."""
    encoding = encoding or Encoding.of(content)
    file = io.TextIOWrapper(io.BytesIO(content), encoding.name, newline="")
    start = file.read(_SAMPLED_CHARACTERS)
    file.seek(0)
    declared = _DECLARED.match(start)
    start = start[declared.end() :] if declared else start
    try:
        delimiter = declared[1] if declared else delimiter_of(start)
        if start.startswith("<?xml") or (may_be_prose and not _is_regular(start, delimiter)):
            return Tables()
        header = next((line for line in start[:20_000].splitlines() if delimiter in line), "")
        spaced = 0 < header.count(delimiter) == header.count(f"{delimiter} ")
        source = Csv(delimiter, spaced, encoding.name)
        lines = enumerate(csv.reader(file, delimiter=delimiter, skipinitialspace=spaced))
        if declared:
            next(lines, None)
        rows = _filled_rows(lines, source)
        first = [Row(*row) for row in itertools.islice(rows, _FIRST_ROWS)]
        table = Table(summarise(first, rows, words), source)
    except csv.Error:
        return Tables()
    if not (first and table.rows):
        return Tables()
    is_plain = table.has_header and any(column.kind != "text" for column in table.columns)
    return Tables([table] if is_plain or not may_be_prose else [], omissions=[*encoding.omissions])


async def summaries_of(
    reader: FileReader, name: str, content: bytes, words: Sequence[str]
) -> list[Message]:
    """Return a summary of each sheet. The quick way fails on a sheet that is vast or sparse."""

    async def summaries(is_quick: bool) -> list[Message]:
        sheets = reader.run(name, content, "sheets.tables", words=words, is_quick=is_quick)
        return [sheet async for sheet in sheets]

    try:
        return await summaries(is_quick=True)
    except Invalid:
        return await summaries(is_quick=False)


def from_workbook(summaries: list[Message]) -> Tables:
    """Return a workbook's tables. One that pandas cannot load has none."""
    found, engines = Tables(), {one["engine"] for one in summaries}
    if None in engines:
        return found
    for one in summaries:
        parts = {p: [Row(*row) for row in one["summary"][p]] for p in ("first", "last", "matches")}
        # Calamine loads all the sheets of an XLS file, so one sparse sheet rules it out.
        engine = "xlrd" if "xlrd" in engines else one["engine"]
        sheet = SheetInfo(**one["info"], engine=engine, digits=dict(one["digits"]))
        table = Table(Summary(**one["summary"] | parts), sheet)
        if table.known_rows and table.rows:
            found.tables.append(table)
        elif table.known_rows or sheet.notes:
            found.other_sheets.append(table)
        found.omissions.extend(one["omissions"])
    return found


def _filled_rows(
    lines: Iterator[tuple[int, list[str]]], source: Csv
) -> Iterator[tuple[int, list[str]]]:
    for at, cells in lines:
        if "".join(cells).strip():
            yield at, cells
        elif len(cells) < 2:
            source.empty_lines.append(at)
        else:
            source.last_blank_row = at


def delimiter_of(text: str) -> str:
    delimiter = max(_DELIMITERS, key=lambda mark: _regularity(text, mark))
    if not _regularity(text, delimiter) or _is_column_of_decimals(text[:20_000].split()):
        return ";" if "," in text else ","
    return delimiter


def _widths(text: str, delimiter: str) -> Counter[int]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return Counter(len(row) for row in itertools.islice(rows, _SAMPLED_ROWS) if row)


def _regularity(text: str, delimiter: str) -> int:
    """Return how many of the first rows this delimiter splits into the same number of cells."""
    return max((n for width, n in _widths(text, delimiter).items() if width > 1), default=0)


def _is_regular(text: str, delimiter: str) -> bool:
    return _regularity(text, delimiter) == _widths(text, delimiter).total() >= _MIN_ROWS


def _is_column_of_decimals(lines: list[str]) -> bool:
    return len(lines) > 1 and "," not in lines[0] and all(map(COMMA[1].reads, lines[1:-1] or "x"))
