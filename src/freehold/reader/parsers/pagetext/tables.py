"""Find the tables on a page: those drawn as a grid, and those that only align their cells."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise, product
from statistics import median

from .hyphens import Spelling
from .words import Box, Line, Word, around, box_of, lines_of, text_of

Row = list[list[Word]]
Span = tuple[float, float]

#: Lines that are this many points apart are the same line, or meet.
_TOLERANCE = 2.5
_MAX_RULES = 3000
_FIGURE = re.compile(r"\W*(?:[A-Z]{3} )?\d[\d\W]*(?:[^\W\d]{1,3}\.?)?")


def markdown(rows: Sequence[Row], from_right: bool, spelling: Spelling) -> str:
    def text(cell: list[Word]) -> str:
        lines = (text_of(line, from_right) for line in lines_of(cell))
        return spelling.join_lines(lines).replace("|", "\\|")

    texts = [[text(cell) for cell in row] for row in rows if any(row)]
    columns = [column for column in zip(*texts, strict=True) if any(column)]
    if from_right:
        columns.reverse()
    lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
    return "\n".join([lines[0], "|" + "---|" * len(columns), *lines[1:]])


def _is_figure(cell: Sequence[Word]) -> bool:
    return bool(_FIGURE.fullmatch(" ".join(word.text for word in cell)))


def ruled(words: Sequence[Word], rules: Sequence[Box]) -> Iterator[tuple[Box, list[Row]]]:
    """Yield each grid that holds a table, with its place. No word is in two of them."""
    for across, down in sorted(_grids(rules), key=lambda grid: around(grid[0] + grid[1]).area):
        box = around(across + down)
        xs = _distinct([box.left, box.right, *(rule.left for rule in down)])
        ys = _distinct([box.top, box.bottom, *(rule.top for rule in across)])
        inside = [word for word in words if box.contains(word.box.centre)]
        rows = _cells(inside, xs, ys, across, down)
        full = sum(sum(map(bool, row)) > 1 for row in rows)
        # A frame, a page's border and a chart's grid have few rows with several cells of text.
        if full >= 2 and full >= 0.3 * sum(map(any, rows)):
            words = [word for word in words if not box.contains(word.box.centre)]
            yield box, rows


def _grids(rules: Sequence[Box]) -> list[tuple[list[Box], list[Box]]]:
    """Return each set of touching lines, as those that run across and those that run down."""
    across = _merged(rule for rule in rules if rule.width > rule.height)
    mirrored = _merged(_mirrored(rule) for rule in rules if rule.width <= rule.height)
    if len(across) + len(mirrored) > _MAX_RULES:
        return []
    groups: list[tuple[set[Box], list[Box]]] = []
    for rule in map(_mirrored, mirrored):
        met = {
            other
            for other in across
            if other.left - _TOLERANCE <= rule.left <= other.right + _TOLERANCE
            and rule.top - _TOLERANCE <= other.top <= rule.bottom + _TOLERANCE
        }
        if met:
            joined = [group for group in groups if not group[0].isdisjoint(met)]
            groups = [group for group in groups if group[0].isdisjoint(met)]
            down = [rule, *(one for group in joined for one in group[1])]
            groups.append((met.union(*(group[0] for group in joined)), down))
    return [(list(met), down) for met, down in groups]


def _mirrored(box: Box) -> Box:
    return Box(box.top, box.left, box.bottom, box.right)


def _merged(rules: Iterable[Box]) -> list[Box]:
    """Join horizontal lines that continue each other, as many programs draw each cell's own."""
    levels: list[list[Box]] = []
    for rule in sorted(rules, key=lambda rule: rule.top):
        if not levels or rule.top - levels[-1][0].top > _TOLERANCE:
            levels.append([])
        levels[-1].append(rule)
    merged: list[Box] = []
    for level in levels:
        y, first = level[0].centre[1], len(merged)
        for rule in sorted(level):
            if len(merged) > first and rule.left <= merged[-1].right + _TOLERANCE:
                merged[-1] = merged[-1]._replace(right=max(rule.right, merged[-1].right))
            else:
                merged.append(Box(rule.left, y, rule.right, y))
    return [rule for rule in merged if rule.width > 3 * _TOLERANCE]


def _distinct(values: Iterable[float]) -> list[float]:
    kept: list[float] = []
    for value in sorted(values):
        if not kept or value - kept[-1] > _TOLERANCE:
            kept.append(value)
    return kept


def _cells(
    words: Sequence[Word], xs: list[float], ys: list[float], across: list[Box], down: list[Box]
) -> list[Row]:
    """Sort words into a grid's cells. A merged cell's text goes in its first row and column."""
    if len(xs) < 3 or len(ys) < 2:
        return []
    verticals = [[rule for rule in down if abs(rule.left - x) <= _TOLERANCE] for x in xs]
    horizontals = [[rule for rule in across if abs(rule.top - y) <= _TOLERANCE] for y in ys]
    rows: list[Row] = [[[] for _ in xs[1:]] for _ in ys[1:]]
    for word in words:
        x, y = word.box.centre
        column, row = bisect(xs, x, 1, len(xs) - 1) - 1, bisect(ys, y, 1, len(ys) - 1) - 1
        while column and not any(rule.top <= y <= rule.bottom for rule in verticals[column]):
            column -= 1
        while row and not any(rule.left <= x <= rule.right for rule in horizontals[row]):
            row -= 1
        rows[row][column].append(word)
    return [part for row in rows for part in _unstacked(row, is_alone=len(rows) <= 3)]


def _unstacked(row: Row, is_alone: bool) -> list[Row]:
    """Split a row that holds many, as in a bank statement with lines between its columns only."""
    cells = [lines_of(cell) for cell in row]
    figures = sum(sum(map(_is_figure, lines)) for lines in cells if all(map(_is_figure, lines)))
    depths = sorted(map(len, cells))
    is_stack = depths[-2] >= 3 and (figures >= 3 or (is_alone and depths[-2] == depths[-1]))
    is_stack = is_stack or (is_alone and depths[-2] == 2 and figures >= 2)
    if not (is_stack or (figures >= 2 and depths[-1] >= 2)):
        return [row]
    column_of = {id(word): column for column, cell in enumerate(row) for word in cell}
    rows = []
    for line in lines_of(word for cell in row for word in cell):
        rows.append([[w for w in line if column_of[id(w)] == at] for at in range(len(row))])
    # The lines may part the days only. Each entry then has its text and its amount on one line.
    entries = {frozenset(_amounts(line)) for line in rows if _first_text(line) is not None}
    return _unwrapped(rows, []) if is_stack or len(entries - {frozenset()}) > 1 else [row]


def _first_text(row: Row) -> int | None:
    return next((at for at, cell in enumerate(row) if cell and not _is_figure(cell)), None)


def _amounts(row: Row) -> set[int]:
    """Return the columns with figures, apart from dates and numbers before the row's text."""
    start = (_first_text(row) or 0) + 1
    return {at for at in range(start, len(row)) if _is_figure(row[at])}


def _is_next_entry(row: Row, above: Row, together: set[tuple[int, int]]) -> bool:
    """Return whether a line has an amount that cannot belong to the row above it.

    `together` has the pairs of columns that some line fills both of. A debit and a credit are no
    such pair. A debit and the balance are, and the balance may stand beside an entry's last line.
    """
    # A reference number may be all that a cell of text wraps onto its next line.
    new = _amounts(row) - {_first_text(above)}
    return bool(new) and not together.issuperset(product(_amounts(above), new))


def aligned(lines: Sequence[Line], start: int, rules: Sequence[Box]) -> list[Line]:
    """Return the lines of phrases that make a table from `start` on, or none."""
    if len(lines[start]) < 2:
        return []
    taken, columns = [lines[start]], _columns([lines[start]])
    for line in lines[start + 1 :]:
        above, box = box_of(taken[-1]), box_of(line)
        gap = (box.top - above.bottom) / min(box.height, above.height)
        spans = any(len(_under(phrase, columns)) > 1 for phrase in line)
        if gap > (1.5 if spans or len(line) == 1 else 4) or (spans and len(line) == 1):
            break
        if len(line) == 1 and sum(len(one) == 1 for one in taken[-6:]) == 6:
            break
        taken.append(line)
        if spans or len(line) > 1:
            columns = _columns([*taken[:3], *taken[3:][-8:]])
    while len(taken[-1]) == 1 and not _is_wrapped_cell_end(taken, columns, rules):
        taken.pop()
    several = [line for line in taken if len(line) > 1]
    columns = _columns(taken)
    fitting = sum(all(len(_under(phrase, columns)) == 1 for phrase in line) for line in several)
    return taken if fitting >= max(2, len(several) / 2) else []


def _is_wrapped_cell_end(
    lines: Sequence[Line], columns: Sequence[Span], rules: Sequence[Box]
) -> bool:
    """Return whether the last line, of one phrase, is the wrapped end of a cell."""
    above, (phrase,) = box_of(lines[-2]), lines[-1]
    box = phrase.box
    is_close = box.top - above.bottom < 0.5 * box.height and not _is_ruled_off(above, box, rules)
    below = Box(box.left, box.bottom + box.height, box.right, box.bottom + 2 * box.height)
    is_inside = _under(phrase, columns) != [0] or _is_ruled_off(box, below, rules)
    return is_close and (is_inside or box.top < above.bottom - 0.2 * box.height)


def _under(phrase: Word, columns: Sequence[Span]) -> list[int]:
    left, _, right, _ = phrase.box
    return [at for at, (start, end) in enumerate(columns) if left < end and right > start]


def _columns(lines: Sequence[Line]) -> list[Span]:
    """Find the columns. The fullest lines go first, so that a wide heading does not join two."""
    columns: list[Span] = []
    for line in sorted(lines, key=len, reverse=True):
        for phrase in line:
            left, _, right, _ = phrase.box
            match _under(phrase, columns):
                case []:
                    columns = sorted([*columns, (left, right)])
                case [at]:
                    columns[at] = min(left, columns[at][0]), max(right, columns[at][1])
    return columns


def rows_of(lines: Sequence[Line], rules: Sequence[Box]) -> list[Row]:
    columns = _columns(lines)
    rows: list[Row] = []
    for line in lines:
        rows.append([[] for _ in columns])
        for phrase in line:
            rows[-1][(_under(phrase, columns) or [0])[0]].append(phrase)
    return _unwrapped(_with_headings_over_cells(rows, columns), rules)


def _with_headings_over_cells(rows: list[Row], columns: Sequence[Span]) -> list[Row]:
    """Move headings over their columns. A left-aligned one may miss right-aligned figures."""
    head, body = rows[0], rows[1:]
    for at, cell in enumerate(head):
        if cell and not any(row[at] for row in body):
            beside = [n for n in (at + 1, at - 1) if 0 <= n < len(columns) and not head[n]]
            if beside:
                head[beside[0]], head[at] = cell, []
    return rows


def _is_ruled_off(above: Box, below: Box, rules: Sequence[Box]) -> bool:
    x, y = below.centre
    return any(r.left < x < r.right and above.centre[1] < r.top <= r.bottom < y for r in rules)


def _unwrapped(rows: Sequence[Row], rules: Sequence[Box]) -> list[Row]:
    """Join to each row the lines that its cells wrapped onto."""
    boxes = [box_of(word for cell in row for word in cell) for row in rows]
    gaps = [below.top - above.bottom for above, below in pairwise(boxes)]
    is_off = [_is_ruled_off(above, below, rules) for above, below in pairwise(boxes)]
    has_ruled_rows = sum(is_off) >= max(2, len(rows) / 4)
    before_full = [gap for gap, row in zip(gaps, rows[1:], strict=True) if row[0] and row[-1]]
    usual = median(before_full or gaps or [0])
    together = {pair for row in rows for pair in combinations(sorted(_amounts(row)), 2)}
    joined = [rows[0]]
    for row, box, gap, is_parted in zip(rows[1:], boxes[1:], gaps, is_off, strict=True):
        pairs = list(zip(joined[-1], row, strict=True))
        is_new = any(old and _is_figure(cell) and _is_figure(old) for old, cell in pairs)
        is_new = is_new or any(word.is_value for cell in row for word in cell)
        overlaps = gap < -0.2 * box.height
        is_new = is_new or (not overlaps and _is_next_entry(row, joined[-1], together))
        is_tight = overlaps or gap < usual - 0.2 * box.height
        is_partial = not row[0] and gap < 0.6 * box.height and sum(map(bool, row)) <= len(row) / 2
        if not (is_parted or is_new) and (is_tight or is_partial or has_ruled_rows):
            joined[-1] = [old + cell for old, cell in pairs]
        else:
            joined.append(row)
    return joined
