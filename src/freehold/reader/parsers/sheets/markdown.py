"""Write a sheet as Markdown: its titles, its tables, and then its comments and charts."""

import itertools
import re
from collections.abc import Generator, Iterable, Iterator

from ..parts import Omission, Part
from .sheet import Cell, Row, Sheet, address

_BATCH_ROWS = 200
#: After this many empty rows a table has ended, whatever follows.
_WIDE_GAP = 20
#: A merged text is repeated over this many columns at most, and only up to this length.
_MAX_COVERED, _MAX_REPEATED_LENGTH = 12, 100
#: A short name in the first rows, such as a month over its days, is repeated over any number.
_HEADER_ROWS, _MAX_NAME_LENGTH = 3, 16
_TYPED_AMOUNT = re.compile(r"(?:[A-Z]{3} )?[^\w\s]* ?\d[\d\s.,']*(?:[^\w\s]*|[A-Z]{3})")
_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x85\u2028\u2029]")
_SPECIAL = re.compile(r"[|\n\r\v\f\x85\u2028\u2029]")


def parts_of(sheet: Sheet) -> Iterator[Part]:
    yield f"## {sheet.name} (hidden sheet)\n" if sheet.is_hidden else f"## {sheet.name}\n"
    columns: list[int] = []
    for _, block in itertools.groupby(_numbered_by_block(sheet.rows()), lambda pair: pair[0]):
        columns = yield from _block((row for _, row in block), columns)
    extras = sheet.finish()
    if notes := extras.notes:
        yield "".join(f"\n{note}\n" for note in notes)
    for chart in extras.charts:
        yield "".join(f"\n{text}\n" for text in (chart.line, chart.table) if text)
    yield from map(Omission, extras.omissions(sheet.name))
    yield "\n"


def _numbered_by_block(rows: Iterator[Row]) -> Iterator[tuple[int, Row]]:
    """Number rows by block. After an empty row, a row of only text starts a new one.

    The name of a section does not. It stands alone between rows of the same columns.
    """
    block, previous, above = 0, -1, dict[int, Cell]()
    for (at, cells), (_, below) in itertools.pairwise(itertools.chain(rows, [(0, {})])):
        gap, previous = at - previous - 1, at
        if gap >= _WIDE_GAP or (
            gap
            and all(cell.is_text for cell in cells.values())
            and not (len(cells) == 1 and _are_alike(above, below))
        ):
            block += 1
        above = cells
        yield block, (at, cells)


def _amounts(cells: dict[int, Cell]) -> set[int]:
    """Return the columns in which a row has values that a header would not have."""
    return {at for at, cell in cells.items() if not (cell.is_label or cell.is_year)}


def _are_alike(one: dict[int, Cell], other: dict[int, Cell]) -> bool:
    """Return whether two rows are data of one table, with amounts in the same columns."""
    return len(other) > 1 and bool(_amounts(one)) and _amounts(one) == _amounts(other)


def _count_titles(rows: list[Row]) -> int:
    """Return how many of a block's first rows are titles, which belong to none of its columns."""
    count = next((at for at, (_, cells) in enumerate(rows) if len(cells) > 1), None)
    if count is None:
        return int(len(rows) == 1)
    top = rows[count][1]
    has_no_header = any(_amounts(top) & _amounts(cells) for _, cells in rows[count + 1 : count + 2])
    # The first of several headers or sections is the one just above the table.
    if count and rows[count - 1][0] == rows[count][0] - 1:
        [(column, cell)] = rows[count - 1][1].items()
        covered = sum(column <= one < column + cell.width for one in top)
        is_over_some = column > min(top) and covered > 0
        if covered < len(top) and (is_over_some or has_no_header):
            return count - 1
    return count


def _block(rows: Iterator[Row], above: list[int]) -> Generator[str, None, list[int]]:
    """Write a block of rows as titles and a table, and return the columns that it used.

    Empty columns are left out. If one is first used far down, the header is repeated.
    A block may continue the table above, so it keeps that table's columns.
    """
    batch = list(itertools.islice(rows, _BATCH_ROWS))
    titles = _count_titles(batch)
    for at, cells in batch[:titles]:
        [(column, cell)] = cells.items()
        place = f"{address(at, column)}: " if max(at, column) >= _WIDE_GAP else ""
        yield f"\n{place}{cell.shown.strip()}\n"
    if not batch[titles:]:
        return above
    batch, header, columns = batch[titles:], None, list[int]()
    while batch:
        used = sorted(set(columns).union(*(cells for _, cells in batch)))
        if {*used} <= {*above}:
            used = [column for column in above if column <= used[-1]]
        rows_of_cells = _spread([cells for _, cells in batch], used, is_start=header is None)
        if header is None:
            header = rows_of_cells.pop(0)
        if used != columns:
            columns = used
            yield f"\n{_lines([header], columns)}|{' --- |' * len(columns)}\n"
        yield _lines(rows_of_cells, columns)
        batch = list(itertools.islice(rows, _BATCH_ROWS))
    return above if {*columns} <= {*above} else columns


def _spread(
    rows: list[dict[int, Cell]], columns: list[int], is_start: bool
) -> list[dict[int, Cell]]:
    """Repeat each merged label in those of the table's columns that it covers."""
    spread = []
    for at, (cells, below) in enumerate(itertools.pairwise([*rows, {}])):
        copies: dict[int, Cell] = {}
        is_header = is_start and at < _HEADER_ROWS
        for column, cell in cells.items():
            if cell.width > 1:
                covered = [one for one in columns if column <= one < column + cell.width]
                is_title = len(cells) == 1 and covered[0] == columns[0]
                under = [below[one] for one in covered if one in below] if is_header else []
                if not is_title and _is_repeated(cell, len(covered), under):
                    copies |= dict.fromkeys(covered, cell)
        spread.append(copies | cells if copies else cells)
    return spread


def _is_repeated(cell: Cell, times: int, under: list[Cell]) -> bool:
    """Return whether to repeat a merged cell. `under` has the cells below a possible header."""
    text = cell.shown.strip()
    if cell.is_year:
        return len(under) > 1 and all(one.is_label for one in under)
    if not cell.is_label or (cell.is_text and _TYPED_AMOUNT.fullmatch(text)):
        return False
    if times > _MAX_COVERED:
        return len(under) > 1 and len(text) <= _MAX_NAME_LENGTH
    return len(text) <= _MAX_REPEATED_LENGTH


def _lines(rows: Iterable[dict[int, Cell]], columns: list[int]) -> str:
    lines = []
    for cells in rows:
        texts = [cells[column].shown.strip() if column in cells else "" for column in columns]
        if _SPECIAL.search("".join(texts)):
            texts = [_LINE_BREAK.sub("<br>", text).replace("|", "\\|") for text in texts]
        lines.append(f"| {' | '.join(texts)} |\n")
    return "".join(lines)
