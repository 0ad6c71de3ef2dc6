"""What every command needs: errors, reading a source file, finding a program, and rectangles."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

EMU = 12700
#: XML cannot contain these control characters.
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
PROGRAMS = {"soffice": "LibreOffice", "fc-match": "Fontconfig", "dot": "Graphviz"}

_MAX_SOURCE = 200_000


class Refusal(Exception):
    """An expected failure. Its message gives the cause and the remedy in one line."""


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise Refusal(f"{PROGRAMS[name]} is not installed. freehold doctor says how to install it.")


def existing(path: Path) -> Path:
    if not path.is_file():
        raise Refusal(f"There is no file {path}. Write it first, or correct the path.")
    return path


def source_of(path: Path) -> str:
    if existing(path).stat().st_size > _MAX_SOURCE:
        raise Refusal(f"{path} is over the limit of {_MAX_SOURCE:,} bytes. Split it.")
    try:
        if "\0" not in (text := path.read_text("utf-8-sig")):
            return CONTROLS.sub(" ", text)
    except UnicodeDecodeError:
        pass
    raise Refusal(f"{path} is not UTF-8 text. Save it as UTF-8.")


def quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text[:40]}…"' if len(text) > 40 else f'"{text}"'


class Box(NamedTuple):
    """A rectangle, measured in points from the top left of the page."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(self.width, 0) * max(self.height, 0)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def intersection(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def overhang(self, outer: "Box") -> float:
        """Return how far this box sticks out of another."""
        sides = outer.left - self.left, outer.top - self.top
        return max(0, *sides, self.right - outer.right, self.bottom - outer.bottom)


def around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))
