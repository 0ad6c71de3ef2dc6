"""Excel's number formats, which say how a stored number is shown."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache, lru_cache
from typing import Literal

from xlfmt import format_value

ISO_DATE, ISO_MOMENT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm"
#: A number that is filled with zeros to fewer digits is still an amount, such as 05 minutes.
LEAST_CODE_DIGITS = 3

#: A file refers to these by number alone. Those that follow the reader's country are neutral here.
_BUILT_IN = {
    **dict(enumerate(("0", "0.00", "#,##0", "#,##0.00"), 1)),
    **dict(enumerate(("0%", "0.00%", "0.00E+00", "# ?/?", "# ??/??"), 9)),
    **dict(enumerate(("d-mmm-yy", "d-mmm", "mmm-yy", "h:mm AM/PM", "h:mm:ss AM/PM"), 15)),
    **dict(enumerate(("h:mm", "h:mm:ss", ISO_MOMENT), 20)),
    **dict(enumerate(("h:mm", "h:mm:ss"), 32)),
    **dict(enumerate(("mm:ss", "[h]:mm:ss", "mm:ss.0", "##0.0E+0"), 45)),
    **dict.fromkeys((14, *range(27, 32), *range(34, 37), *range(50, 59)), ISO_DATE),
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
}
#: Other programs save Excel's own short date under these codes.
_SHORT_DATES = {"m/d/yyyy": ISO_DATE, "m/d/yyyy h:mm": ISO_MOMENT}
_LITERAL = r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|am/pm|a/p|e[+-]'
_SIMPLE = re.compile(r"[ $€£¥]*(#,##(?=0\b))?(0+)(?:\.(0+))?[ $€£¥]*(%?)[ $€£¥]*")
_NEGATIVE = re.compile(r"[-\u2212\u2013(▲△]|\b(?:DR|CR)\b", re.IGNORECASE)
_ROUNDING = Context(prec=100, rounding=ROUND_HALF_UP)
_SAMPLE, _MAX_SIMPLE = 1234567.891, 1e15
_EPOCH = datetime.fromisoformat("1899-12-30")
_DAYS_TO_1904, _LEAP_DAY_1900 = 1462, 60


@dataclass(frozen=True, eq=False)
class Format:
    #: The format's code, which is empty for Excel's General.
    code: str = ""
    kind: Literal["number", "date", "time"] = "number"
    #: Whole numbers are filled with zeros to this many digits, as postcodes are.
    digits: int = 0
    counts_from_1904: bool = False
    #: A sheet cuts off the seconds that it does not show, where xlfmt would round them.
    hides_seconds: bool = False

    def shown(self, number: float) -> str:
        if number < 0 and self.kind == "time":
            return f"-{self.shown(-number)}"
        if 0 < number < _MAX_SIMPLE and (simple := _simple_form(self)):
            return simple(number)
        cut = (number * 86400 + 0.5) // 60 / 1440 if self.hides_seconds else number
        text = self.code and _formatted(self, cut)
        return signed(number, text) or self.plain(number).removesuffix(" 00:00:00")

    def plain(self, number: float) -> str:
        if self.kind != "number":
            with suppress(OverflowError, ValueError):
                return self._moment(number)
        # Fifteen digits are all that a sheet keeps. The rest is noise, as in 0.1 + 0.2.
        text = f"{number:.15g}".upper()
        return text.zfill(self.digits) if self.digits and text.isdigit() else text

    def _moment(self, days: float) -> str:
        time = timedelta(seconds=round(days * 86400))
        if self.kind == "time":
            return str(time)
        if self.counts_from_1904:
            time += timedelta(days=_DAYS_TO_1904)
        elif 0 < days < _LEAP_DAY_1900:  # Excel takes 1900 for a leap year.
            time += timedelta(days=1)
        return str(_EPOCH + time)


GENERAL = Format()


def signed(number: float, shown: str) -> str:
    """Add the minus to a negative amount that only its colour marks, since text has no colour."""
    lacks_sign = number < 0 and re.search("[1-9]", shown) and not _NEGATIVE.search(shown)
    return f"-{shown}" if lacks_sign else shown


@cache
def format_of(number: int, code: str | None, counts_from_1904: bool = False) -> Format:
    """Return the format with a number in a workbook, which may give its code."""
    code = code or _BUILT_IN.get(number, "")
    code = _SHORT_DATES.get(code.lower().replace("\\", ""), code)
    if code.lower() in ("", "general", "@"):
        return GENERAL
    signs = _signs_of(code)
    if not re.search("[ymdhs]", signs):
        is_code = re.fullmatch(r"[0 /()-]+", signs) and signs.count("0") >= LEAST_CODE_DIGITS
        return Format(code, digits=signs.count("0") if is_code else 0)
    if re.search("[geb]", signs):  # The years of eras, which xlfmt would show without their era.
        code = ISO_DATE
    # xlfmt takes the points of dd.mm.yyyy for decimal points unless they are quoted.
    code = re.sub(rf"({_LITERAL}|s\]?\.0)|\.", lambda found: found[1] or '"."', code, flags=re.I)
    is_date = re.search("[yd]", signs) or not re.search(r"[hs\[]", signs)
    return Format(code, "date" if is_date else "time", 0, counts_from_1904, "s" not in signs)


def _signs_of(code: str) -> str:
    """Return what a code says of positive numbers, without its colours and its literal text."""
    return re.sub(_LITERAL, "", code.lower()).partition(";")[0]


@cache
def _simple_form(format: Format) -> Callable[[float], str] | None:
    """Return a function that shows a positive number, if the format is a plain amount.

    Most cells of a long sheet are such, and this is ten times as fast as xlfmt. The text around
    the number is taken from what xlfmt makes of a sample.
    """
    found = _SIMPLE.fullmatch(_signs_of(format.code))
    if not found or re.search(r"\[[<>=]", format.code):
        return None
    places, scale = len(found[3] or ""), 100 if found[4] else 1
    step, width = Decimal(10) ** -places, len(found[2]) + places + bool(places)
    spec = ",f" if found[1] else f"0{width}f"

    def digits(number: float) -> str:
        kept = Decimal(f"{number:.15g}") * scale
        return f"{kept.quantize(step, context=_ROUNDING):{spec}}"

    before, is_there, after = _formatted(format, _SAMPLE).partition(digits(_SAMPLE))
    return (lambda number: f"{before}{digits(number)}{after}") if is_there else None


@lru_cache(maxsize=1 << 14)
def _formatted(format: Format, number: float) -> str:
    """Return "" where the format would hide the number, or cannot be applied to it."""
    try:
        text = format_value(float(f"{number:.15g}"), format.code, format.counts_from_1904)
    except (ArithmeticError, LookupError, ValueError):
        return ""
    return "" if text.startswith("###") else " ".join(text.split())
