"""Find the installed fonts, and measure how much room text takes in them."""

import subprocess
from collections.abc import Iterable, Iterator
from functools import cache

from PIL import ImageFont

from .basics import program

#: Each substitute has the same widths as its original, so lines break at the same places.
_SUBSTITUTES = {
    "arial": "liberation sans",
    "helvetica": "liberation sans",
    "times new roman": "liberation serif",
    "courier new": "liberation mono",
    "arial narrow": "liberation sans narrow",
    "calibri": "carlito",
    "cambria": "caladea",
    "symbol": "opensymbol",
    "wingdings": "opensymbol",
}


def _fc_match(*words: str) -> str:
    return subprocess.run([program("fc-match"), *words], capture_output=True, text=True).stdout


@cache
def _installed() -> list[list[str]]:
    listed = _fc_match("--all", "--format=%{family}\t%{charset}\n")
    return [line.split("\t") for line in listed.splitlines()]


@cache
def file_of(family: str, bold: bool = False) -> str:
    name = "".join(f"\\{c}" if c in "\\-:," else c for c in family)
    return _fc_match("--format=%{file}", "--", f"{name}:bold" if bold else name)


@cache
def _face(family: str, bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file_of(family, bold), 100, layout_engine=ImageFont.Layout.BASIC)


@cache
def width(text: str, family: str, size: float, bold: bool = False) -> float:
    wide = sum("\u2e80" <= c <= "\ud7af" for c in text)  # Drawn by another font, an em each.
    rest = "".join(c for c in text if not "\u2e80" <= c <= "\ud7af")
    return (_face(family, bold).getlength(rest) / 100 + wide) * size


def wrap(text: str, family: str, size: float, room: float, bold: bool = False) -> list[str]:
    lines = []
    for paragraph in text.split("\n"):
        lines.append("")
        for word in paragraph.split(" "):
            if lines[-1] and width(f"{lines[-1]} {word}", family, size, bold) > room:
                lines.append("")
            elif lines[-1]:
                lines[-1] += " "
            if width(word, family, size, bold) <= room:
                lines[-1] += word
                continue
            for letter in word:
                if lines[-1] and width(lines[-1] + letter, family, size, bold) > room:
                    lines.append("")
                lines[-1] += letter
    return lines


def problems(families: Iterable[str], text: str) -> Iterator[str]:
    """Report the families that are missing, and the letters of the text that no font has."""
    installed = {name.casefold() for names, _ in _installed() for name in names.split(",")}
    for name in sorted({*families} - {""}):
        if not {name.casefold(), _SUBSTITUTES.get(name.casefold())} & installed:
            yield (
                f"The font {name} is missing, so another is shown and lines may break elsewhere. "
                "Use Arial, or put the font's file in fonts/ or in the brand pack."
            )
    spans = {span for _, charset in _installed() for span in charset.split()}
    ranges = [(int(s.partition("-")[0], 16), int(s.rpartition("-")[2], 16)) for s in spans]
    wanted = sorted(c for c in {*text} if not c.isascii() and c.isprintable())
    if lacking := [c for c in wanted if not any(low <= ord(c) <= high for low, high in ranges)]:
        yield (
            f"No font here has {' '.join(lacking[:8])}, so boxes are shown. "
            "Leave them out, or put a font that has them in fonts/."
        )
