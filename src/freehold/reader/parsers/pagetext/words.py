"""Words with their places on a page, and the lines and phrases that they make up.

Places are measured with y growing downwards, after turning the page so that the word is upright.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from . import bidi

#: A gap of this many times the text's height separates two phrases, such as two cells.
PHRASE_GAP = 0.8
SOFT_HYPHEN = "\xad"
#: This marker goes on both sides of text that is struck out.
STRUCK = "~~"

_MARKER = re.compile(
    r"[^\w\s]{1,2}|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})[.)]|\[(?:[x ]|(?:not )?ticked)\]"
)
_THOUSANDS = re.compile(r"^\W?\d{1,3} \d{3}\b")
_PLACEHOLDERS = ("-", "\N{EN DASH}", "\N{EM DASH}")


class Box(NamedTuple):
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

    def contains(self, point: tuple[float, float]) -> bool:
        return self.left <= point[0] <= self.right and self.top <= point[1] <= self.bottom

    def clip(self, other: "Box") -> "Box":
        """Return the part that lies in the other box. Its area is 0 if there is none."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Box(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def rotated(self, angle: float) -> "Box":
        """Return the box as it lies once text that runs at this angle is upright."""
        if not angle:
            return self
        corners = [rotate_xy(x, y, angle) for x in self[::2] for y in self[1::2]]
        return around(Box(x, y, x, y) for x, y in corners)


def rotate_xy(x: float, y: float, angle: float) -> tuple[float, float]:
    if not angle:
        return x, y
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return x * cos + y * sin, y * cos - x * sin


def around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


@dataclass(slots=True)
class Word:
    #: The characters from left to right, even in a script that is read from the right.
    text: str
    box: Box
    #: The direction of the writing, in degrees clockwise.
    angle: float = 0
    #: Its position in the file's own order, which a scan and a form's values do not have.
    order: int | None = None
    is_value: bool = False
    is_garbled: bool = False

    @property
    def place(self) -> Box:
        """The word's box on the page as it is stored, before any rotation."""
        return self.box.rotated(-self.angle)


Line = list[Word]


def box_of(words: Iterable[Word]) -> Box:
    return around(word.box for word in words)


def lines_of(words: Iterable[Word]) -> list[Line]:
    """Return the lines from the top down, each from left to right."""
    lines: list[Line] = []
    middle = height = 0.0
    for word in sorted(words, key=lambda word: word.box.top + word.box.bottom):
        _, top, _, bottom = word.box
        if not lines or (top + bottom) / 2 - middle > 0.45 * min(height, bottom - top):
            lines.append([])
            middle, height = (top + bottom) / 2, bottom - top
        lines[-1].append(word)
    return [sorted(line, key=lambda word: (word.box.left, -word.box.right)) for line in lines]


def phrases_in(words: Iterable[Word]) -> list[Word]:
    """Group words into phrases. Neighbouring rows supply the cell edges of a tight table."""
    lines = lines_of(words)
    phrased = [phrases_of(line) for line in lines]
    for order in (range(len(lines)), range(len(lines) - 1, -1, -1)):
        for known, at in pairwise(order):
            box, other = phrased[at][0].box, phrased[known][0].box
            if len(phrased[known]) > 1 and abs(box.top - other.top) < 3 * box.height:
                cells = phrased[known][1:] + phrased[at][1:]
                phrased[at] = phrases_of(lines[at], [cell.box.left for cell in cells])
    return [phrase for line in phrased for phrase in line]


def phrases_of(line: Line, edges: Sequence[float] = ()) -> Line:
    """Join the words that are only a space apart, and a bullet or a checkbox to its text."""
    layers = _layers(_without_copies(line))
    phrases = [phrase for layer in layers for phrase in _phrases(layer, edges)]
    return sorted(phrases, key=lambda phrase: phrase.box.left)


def _without_copies(line: Line) -> Line:
    """Drop pieces of a line that are drawn again. A lone repeat is more likely another cell."""
    once = [line[0], *(word for last, word in pairwise(line) if not _is_copy(word, last))]
    wholes = [once[0]]
    for word in once[1:]:
        if word.box.right > wholes[-1].box.right + 1 or word.text not in wholes[-1].text:
            wholes.append(word)
    return wholes if len(once) - len(wholes) >= 3 else once


def _is_copy(word: Word, last: Word) -> bool:
    """Return whether a word repeats the last one, as is done for a shadow or for bold."""
    reach = min(0.3 * word.box.height, 0.7 * word.box.width)
    return word.text == last.text and word.box.left - last.box.left < reach


def _layers(line: Line) -> list[Line]:
    """Separate text that overflows into the next cell from that cell's own text."""
    if not any(_collides(*pair) for pair in pairwise(line)):
        return [line]
    layers: list[Line] = []
    for word in sorted(line, key=lambda word: word.order or 0):
        if not layers or word.box.left < layers[-1][-1].box.right - 0.25 * word.box.height:
            layers.append([])
        layers[-1].append(word)
    return layers


def _collides(last: Word, word: Word) -> bool:
    return (
        word.box.left < last.box.right - 0.25 * word.box.height
        and abs(word.box.bottom - last.box.bottom) < 0.1 * word.box.height
        and all(one.order is not None and any(map(str.isalnum, one.text)) for one in (last, word))
    )


def _phrases(line: Line, edges: Sequence[float]) -> Line:
    groups = [[line[0]]]
    for word in line[1:]:
        last = groups[-1][-1]
        # OCR gives whole phrases, so any gap parts them.
        reach = 0 if word.order is last.order is None and not word.is_value else PHRASE_GAP
        if len(groups[-1]) == 1 and _MARKER.fullmatch(last.text):
            reach = PHRASE_GAP if len(groups) > 1 and last.text in _PLACEHOLDERS else 3
            reach = 5 if last.text == "•" else reach
        gap = (word.box.left - last.box.right) / max(word.box.height, last.box.height)
        # Digits are all of one width, so the groups of a number line up without being cells.
        may_part = reach == PHRASE_GAP and not _THOUSANDS.search(f"{last.text} {word.text}")
        if gap > reach or (may_part and any(abs(word.box.left - x) < 0.2 for x in edges)):
            groups.append([])
        groups[-1].append(word)
    return [_joined(group) for group in groups]


def _joined(words: Sequence[Word]) -> Word:
    first = words[0]
    # One large symbol must not make the whole phrase as tall as itself.
    longest = max(words, key=lambda word: len(word.text)).box
    box = Box(first.box.left, longest.top, max(word.box.right for word in words), longest.bottom)
    text = _spaced(words)
    return Word(text, box, first.angle, first.order, any(word.is_value for word in words))


def text_of(line: Line, from_right: bool) -> str:
    return bidi.reordered(_spaced(line), from_right)


def _spaced(words: Sequence[Word]) -> str:
    return " ".join(word.text for word in words).replace(f"{STRUCK} {STRUCK}", " ")
