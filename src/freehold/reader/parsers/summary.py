"""Summarise a table of any length, in bounded memory.

It runs in the sandbox for a workbook, and in the server for a CSV file.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

#: The texts that pandas takes for a missing value unless it is told not to.
KNOWN_BLANKS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"}
    | {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)

_BATCH_CELLS, _LAST_ROWS, _MATCHES_PER_WORD = 20_000, 8, 20
_FIRST_EXAMPLES, _EXAMPLES_PER_BATCH, _MAX_SHAPES, _MAX_EXAMPLE_LENGTH = 200, 4, 2000, 200
_NUMBERS_PER_BATCH = 10
_DIGITS = bytes.maketrans(b"023456789", b"111111111")

#: The number of a row that is not empty, and its values.
Values = tuple[int, Sequence[Any]]
#: Takes a column's number and some of its values, and gives their texts.
Texts = Callable[[int, Iterable[Any]], Iterable[str]]


class Row(NamedTuple):
    #: The row's number, counted from 0 as pandas counts the rows that it reads.
    at: int
    #: The values that a program gets, as text.
    cells: list[str]
    #: What a person sees, where that is not the same.
    shown: list[str] | None = None

    @property
    def texts(self) -> list[str]:
        return self.shown or self.cells


@dataclass
class Summary:
    """A table's rows that are not empty. A short table has only `first`."""

    first: list[Row]
    last: list[Row] = field(default_factory=list)
    #: The number of rows between those, and the ones that have a word that is looked for.
    between: int = 0
    matches: list[Row] = field(default_factory=list)
    #: For each column, a sample of the cells between `first` and `last` that covers every kind.
    examples: list[list[str]] = field(default_factory=list)


def summarise(
    first: list[Row],
    rest: Iterator[Values],
    words: Sequence[str],
    texts: Texts = lambda column, values: values,
) -> Summary:
    def row_of(at: int, values: Sequence[Any]) -> Row:
        return Row(at, [text for n, value in enumerate(values) for text in texts(n, [value])])

    summary, columns = Summary(first), list[_Examples]()
    wanted = dict.fromkeys(words, _MATCHES_PER_WORD)
    numbers = {int(word) for word in words if word.isdecimal()}
    size = 1 + _BATCH_CELLS // max([1, *(len(row.cells) for row in first)])
    held: list[Values] = []
    while more := list(itertools.islice(rest, size)):
        held += more
        batch, held = held[:-_LAST_ROWS], held[-_LAST_ROWS:]
        summary.between += len(batch)
        found = set[int]()
        for at, values in enumerate(itertools.zip_longest(*(v for _, v in batch), fillvalue="")):
            if at == len(columns):
                columns.append(_Examples(is_late=summary.between > len(batch)))
            distinct = _distinct(values, numbers)
            cells = list(texts(at, distinct))
            columns[at].add(cells)
            for cell in _matching(cells, wanted):
                found.add(values.index(distinct[cell]))
        summary.matches += [row_of(*batch[at]) for at in sorted(found)]
    summary.last = [row_of(*row) for row in held]
    summary.examples = [list(column.cells) for column in columns]
    return summary


def _distinct(values: Sequence[Any], wanted: set[int]) -> list[Any]:
    """Return each value once, but only a few of the numbers, since those all parse alike."""
    distinct = dict.fromkeys(values)
    numbers = [value for value in distinct if type(value) is float]
    if len(numbers) <= _NUMBERS_PER_BATCH:
        return list(distinct)
    kept = [*numbers[:_NUMBERS_PER_BATCH], min(numbers), max(numbers)]
    kept += [number for number in numbers if abs(number) // 1 in wanted] if wanted else []
    return [*(value for value in distinct if type(value) is not float), *kept]


def one_of_each_shape(cells: Sequence[str]) -> dict[bytes, str]:
    """Return one cell for each pattern of digits. A leading 0 makes a different pattern."""
    joined = "\0".join(["", *cells]).encode(errors="replace").replace(b"\x000", b"\0\1")
    shapes = joined.translate(_DIGITS).split(b"\0")[1:]
    return dict(zip(shapes, cells, strict=False))


class _Examples:
    def __init__(self, is_late: bool) -> None:
        #: A column that first appears in a later batch was empty until then.
        self.cells = {"": None} if is_late else {}
        self._shapes = set[bytes]()

    def add(self, cells: list[str]) -> None:
        chosen = cells[:: len(cells) // _EXAMPLES_PER_BATCH + 1]
        if len(self.cells) < _FIRST_EXAMPLES:
            chosen += cells[:_FIRST_EXAMPLES]
        if len(self._shapes) < _MAX_SHAPES:
            shapes = one_of_each_shape(cells)
            chosen += [cell for shape, cell in shapes.items() if shape not in self._shapes]
            self._shapes.update(shapes)
        else:
            # Only text has this many shapes. What matters in it is whether pandas would blank any.
            chosen += sorted(KNOWN_BLANKS.intersection(cells))
        self.cells.update(dict.fromkeys(cell[:_MAX_EXAMPLE_LENGTH] for cell in chosen))


def _matching(cells: list[str], wanted: dict[str, int]) -> Iterator[int]:
    """Yield the places of the cells that have a word, and count down how many more are wanted."""
    text = "\0".join(cells).casefold() if any(wanted.values()) else ""
    for word, count in wanted.items():
        if count and word in text:
            pattern = rf"(?<![0-9a-z]){re.escape(word)}(?!\d)"
            for found in itertools.islice(re.finditer(pattern, text), count):
                wanted[word] -= 1
                yield text.count("\0", 0, found.start())
