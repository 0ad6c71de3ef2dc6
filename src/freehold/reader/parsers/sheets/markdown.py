"""A sheet as Markdown: its titles, its tables, and then its comments."""

import itertools
import re
from collections.abc import Iterable, Iterator

from ..parts import Omission, Part
from .sheet import Row, Sheet, address

_BATCH_ROWS = 200
#: After this many empty rows a table has ended, whatever follows.
_WIDE_GAP = 20
_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x85\u2028\u2029]")
_SPECIAL = re.compile(r"[|\n\r\v\f\x85\u2028\u2029]")


def parts_of(sheet: Sheet) -> Iterator[Part]:
    yield f"## {sheet.name}{' (hidden sheet)' * sheet.is_hidden}\n"
    for _, block in itertools.groupby(_numbered_by_block(sheet.rows()), lambda pair: pair[0]):
        yield from _block(row for _, row in block)
    extras = sheet.finish()
    if notes := extras.notes:
        yield "".join(f"\n{note}\n" for note in notes)
    yield from map(Omission, extras.omissions(sheet.name))
    yield "\n"


def _numbered_by_block(rows: Iterator[Row]) -> Iterator[tuple[int, Row]]:
    """After an empty row, a row of nothing but text is taken for a new title or header."""
    block, previous = 0, -1
    for at, cells in rows:
        gap, previous = at - previous - 1, at
        if gap >= _WIDE_GAP or (gap and all(cell.is_text for cell in cells.values())):
            block += 1
        yield block, (at, cells)


def _block(rows: Iterator[Row]) -> Iterator[str]:
    """Empty columns are left out. If one is first used far down, the header comes again."""
    batch = list(itertools.islice(rows, _BATCH_ROWS))
    titles = next((at for at, (_, cells) in enumerate(batch) if len(cells) > 1), len(batch) == 1)
    for at, cells in batch[:titles]:
        [(column, cell)] = cells.items()
        place = f"{address(at, column)}: " if max(at, column) >= _WIDE_GAP else ""
        yield f"\n{place}{cell.shown.strip()}\n"
    if not batch[titles:]:
        return
    header, batch = batch[titles], batch[titles + 1 :]
    columns: list[int] = []
    while batch or not columns:
        if len(used := set(columns).union(header[1], *(row[1] for row in batch))) > len(columns):
            columns = sorted(used)
            yield f"\n{_lines([header], columns)}|{' --- |' * len(columns)}\n"
        yield _lines(batch, columns)
        batch = list(itertools.islice(rows, _BATCH_ROWS))


def _lines(rows: Iterable[Row], columns: list[int]) -> str:
    lines = []
    for _, cells in rows:
        texts = [cells[column].shown.strip() if column in cells else "" for column in columns]
        if _SPECIAL.search("".join(texts)):
            texts = [_LINE_BREAK.sub("<br>", text).replace("|", "\\|") for text in texts]
        lines.append(f"| {' | '.join(texts)} |\n")
    return "".join(lines)
