"""Excel's number formats, which say how a stored number is shown."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Literal

from xlfmt import format_value

ISO_DATE, ISO_MOMENT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm"
#: A number that is filled with zeros to fewer digits is still an amount, such as 05 minutes.
LEAST_CODE_DIGITS = 3

#: A file refers to these by number alone. Those that follow the reader's country are neutral here.
_BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00"},
    **{12: "# ?/?", 13: "# ??/??", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM"},
    **{19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss", 22: ISO_MOMENT, 32: "h:mm", 33: "h:mm:ss"},
    **{45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "##0.0E+0"},
    **dict.fromkeys((14, *range(27, 32), *range(34, 37), *range(50, 59)), ISO_DATE),
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
}
#: Other programs save Excel's own short date under these codes.
_SHORT_DATES = {"m/d/yyyy": ISO_DATE, "m/d/yyyy h:mm": ISO_MOMENT}
_LITERAL = r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|am/pm|a/p|e[+-]'
_EPOCH = datetime.fromisoformat("1899-12-30")
_DAYS_TO_1904, _LEAP_DAY_1900 = 1462, 60


@dataclass(frozen=True, eq=False)
class Format:
    #: Empty for Excel's General.
    code: str = ""
    kind: Literal["number", "date", "time"] = "number"
    #: Whole numbers are filled with zeros to this many digits, as postcodes are.
    digits: int = 0
    counts_from_1904: bool = False
    #: A sheet cuts off the seconds that it does not show, where xlfmt would round them.
    hides_seconds: bool = False

    def shown(self, number: float) -> str:
        cut = (number * 86400 + 0.5) // 60 / 1440 if self.hides_seconds else number
        text = self.code and _formatted(self, cut)
        return text or self.plain(number).removesuffix(" 00:00:00")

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
        # Excel takes 1900 for a leap year.
        shift = _DAYS_TO_1904 if self.counts_from_1904 else 0 < days < _LEAP_DAY_1900
        return str(_EPOCH + timedelta(days=shift) + time)


GENERAL = Format()


@cache
def format_of(number: int, code: str | None, counts_from_1904: bool = False) -> Format:
    """Return the format with a number in a workbook, which may give its code."""
    code = code or _BUILT_IN.get(number, "")
    code = _SHORT_DATES.get(code.lower().replace("\\", ""), code)
    if code.lower() in ("", "general", "@"):
        return GENERAL
    signs = re.sub(_LITERAL, "", code.lower()).partition(";")[0]
    if not re.search("[ymdhs]", signs):
        is_code = re.fullmatch(r"[0 /()-]+", signs) and signs.count("0") >= LEAST_CODE_DIGITS
        return Format(code, digits=signs.count("0") if is_code else 0)
    if re.search("[geb]", signs):  # The years of eras, which xlfmt would show without their era.
        code = ISO_DATE
    # xlfmt takes the points of dd.mm.yyyy for decimal points unless they are quoted.
    code = re.sub(rf"({_LITERAL}|s\]?\.0)|\.", lambda found: found[1] or '"."', code, flags=re.I)
    is_date = re.search("[yd]", signs) or not re.search(r"[hs\[]", signs)
    return Format(code, "date" if is_date else "time", 0, counts_from_1904, "s" not in signs)


@lru_cache(maxsize=1 << 14)
def _formatted(format: Format, number: float) -> str:
    """Return "" where the format would hide the number, or cannot be applied to it."""
    try:
        text = format_value(number, format.code, format.counts_from_1904)
    except (ArithmeticError, LookupError, ValueError):
        return ""
    return "" if text.startswith("###") else " ".join(text.split())
