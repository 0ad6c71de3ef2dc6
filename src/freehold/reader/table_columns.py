"""Tell from a column's cells whether it holds numbers, dates or text, and how they are written."""

import itertools
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

#: What people write in a cell that has no value. Pandas knows only the first group.
KNOWN_BLANKS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"})
BLANKS = KNOWN_BLANKS | {"-", "--", "\u2013", "\u2014", "?", "n.a.", "na", "#DIV/0!"}

_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y"),
    *("%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", "T%H:%M", "T%H:%M:%S")
_UNIT = re.compile(r"^[A-Z]{3}\s|\s[A-Z]{3}$|\s?[$€£¥₹%]\s?")
_CODE = re.compile(r"0\d+|\+?\d{16,}")
_CHECKED, _MAX_STRAYS = 2000, 5


@dataclass(frozen=True)
class Notation:
    """A way to write numbers."""

    decimal: str = "."
    thousands: str = ""

    def reads(self, cell: str) -> bool:
        return bool(_number(self.decimal, self.thousands).fullmatch(cell))


POINT = [Notation(".", mark) for mark in ("", ",", "'", "\u2019", " ", "\xa0", "\u202f")]
COMMA = [Notation(",", mark) for mark in ("", ".", " ", "\xa0", "\u202f")]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "date", "text"]
    #: Its cells that are not blank, each once.
    values: list[str]
    #: For numbers, each notation that reads them all.
    notations: Sequence[Notation] = ()
    #: Its numbers have a currency, a per cent sign or an unusual minus, which must be taken off.
    decorated: bool = False
    date_format: str = ""
    #: It holds dates in which day and month cannot be told apart.
    unclear_dates: bool = False
    #: It holds digits that are no amount, such as postcodes with a leading zero.
    codes: bool = False
    #: The few cells that are not numbers, where all the others are.
    strays: Sequence[str] = ()
    #: Some of its texts have space around them.
    padded: bool = False


def column_of(name: str, cells: Sequence[str]) -> Column:
    values = [value for value in dict.fromkeys(map(str.strip, cells)) if value not in BLANKS]
    sample = values[:: len(values) // _CHECKED + 1]
    if not sample:
        return Column(name, "text", values)
    if any(map(_CODE.fullmatch, sample)) and all(v.lstrip("+").isdigit() for v in sample):
        return Column(name, "text", values, codes=True)
    bare = [_undecorated(value) for value in sample]
    if notations := [n for n in (*POINT, *COMMA) if all(map(n.reads, bare))]:
        return Column(name, "number", values, notations, decorated=bare != sample)
    formats = [day + time for day in _DAYS for time in _TIMES if _are_dates(sample, day + time)]
    if len({tuple(time.strptime(value, f) for value in sample) for f in formats}) == 1:
        return Column(name, "date", values, date_format=formats[0])
    padded = any(cell != cell.strip() for cell in cells if cell.strip())
    return Column(
        name, "text", values, unclear_dates=bool(formats), strays=_strays(sample), padded=padded
    )


def _strays(values: Sequence[str]) -> list[str]:
    def is_number(value: str) -> bool:
        return any(notation.reads(_undecorated(value)) for notation in (*POINT, *COMMA))

    strays = list(itertools.islice(itertools.filterfalse(is_number, values), _MAX_STRAYS + 1))
    return strays if len(strays) <= min(_MAX_STRAYS, len(values) / 3) else []


def _undecorated(value: str) -> str:
    value = _UNIT.sub("", value).replace("\u2212", "-")
    # Accountants write a negative amount in brackets, or with the minus at its end.
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", value)


def _are_dates(values: Sequence[str], date_format: str) -> bool:
    try:
        return all(time.strptime(value, date_format).tm_year > 999 for value in values)
    except ValueError:
        return False


@cache
def _number(decimal: str, thousands: str) -> re.Pattern[str]:
    # Indian amounts have groups of two digits before the last three.
    mark = re.escape(thousands)
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{mark}\d\d)*(?:{mark}\d{{3}})+)" if thousands else r"\d+"
    point = re.escape(decimal)
    return re.compile(rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?", re.ASCII)
