"""Tell from a column's cells whether it holds numbers, dates or text, and how they are written."""

import itertools
import re
import time
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from freehold.reader.parsers.summary import KNOWN_BLANKS, one_of_each_shape

#: What people write among numbers or dates where there is no value.
BLANKS = KNOWN_BLANKS | {"-", "--", "\u2013", "\u2014", "?", "n.a.", "na", "#DIV/0!"}

_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y"),
    *("%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%Y.%m.%d", "%Y年%m月%d日"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", "T%H:%M", "T%H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_UNIT = re.compile(r"^[A-Z]{3}\s|\s[A-Z]{3}$|\s?[$€£¥₹%]\s?")
_CODE = re.compile(r"0\d+|\d{16,}|\+\d{8,}|\d+E\d+")
FULL_WIDTH = re.compile("[\uff01-\uff5e\uffe0-\uffe6]")
_CHECKED, _MAX_STRAYS = 2000, 5


@dataclass(frozen=True)
class Notation:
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
    #: The distinct cells that are not blank. In a text column, a word such as NA is not blank.
    values: list[str]
    #: The cells that stand for a missing value, as they are written.
    blanks: Sequence[str] = ()
    #: For numbers, each notation that reads them all.
    notations: Sequence[Notation] = ()
    #: Whether its cells have a currency, a per cent sign, an unusual minus or full-width digits.
    decorated: bool = False
    date_format: str = ""
    #: Whether it has dates in which the day and the month cannot be told apart.
    unclear_dates: bool = False
    #: Whether it has digits that are not amounts, such as postcodes with a leading zero.
    codes: bool = False
    #: The few cells that are not numbers, where all the others are.
    strays: Sequence[str] = ()
    #: Whether some of its texts have space around them.
    padded: bool = False
    #: The column's index in the file's rows.
    at: int = 0


def column_of(name: str, cells: Sequence[str], at: int = 0) -> Column:
    cells = list(dict.fromkeys(cells))
    texts = list(filter(None, dict.fromkeys(map(str.strip, cells))))
    values = [text for text in texts if text not in BLANKS]
    blanks = [cell for cell in cells if cell.strip() in BLANKS]
    sample = [*values[:: len(values) // _CHECKED + 1], *one_of_each_shape(values).values()]
    sample = list(dict.fromkeys(sample))
    padded = any(cell != cell.strip() for cell in cells if cell.strip())
    codes = {value for value in sample if _CODE.fullmatch(value)}
    empty = [cell for cell in blanks if not cell.strip()]
    text = Column(name, "text", texts, empty, codes=bool(codes), padded=padded, at=at)
    if not sample or (codes and all(v in codes or v.lstrip("+").isdigit() for v in sample)):
        return text
    bare = [_undecorated(value) for value in sample]
    if notations := [n for n in (*POINT, *COMMA) if all(map(n.reads, bare))]:
        return Column(name, "number", values, blanks, notations, decorated=bare != sample, at=at)
    days = list(map(_narrow, sample))
    formats = _date_formats(days)
    if len(formats) == 1 or len({tuple(time.strptime(d, f) for d in days) for f in formats}) == 1:
        is_odd = padded or days != sample
        return Column(name, "date", values, blanks, (), is_odd, formats[0], at=at)
    return replace(text, unclear_dates=bool(formats), strays=[] if codes else _strays(sample))


def _date_formats(values: Sequence[str]) -> list[str]:
    if not re.search(r"\d\d", values[0]):
        return []
    return [day + time for day in _DAYS for time in _TIMES if _are_dates(values, day + time)]


def _strays(values: Sequence[str]) -> list[str]:
    def is_number(value: str) -> bool:
        return any(notation.reads(_undecorated(value)) for notation in (*POINT, *COMMA))

    strays = list(itertools.islice(itertools.filterfalse(is_number, values), _MAX_STRAYS + 1))
    return strays if len(strays) <= min(_MAX_STRAYS, len(values) / 3) else []


def _undecorated(value: str) -> str:
    value = _UNIT.sub("", _narrow(value)).replace("\u2212", "-")
    # Accountants write a negative amount in brackets, or with the minus at its end.
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", value)


def _narrow(value: str) -> str:
    """Convert the full-width digits and signs that Japanese and Chinese keyboards type."""
    return unicodedata.normalize("NFKC", value) if FULL_WIDTH.search(value) else value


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
