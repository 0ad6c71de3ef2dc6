"""Write positioned words as Markdown, in the order in which a person reads them.

The words may be a PDF's own text, a form's values or lines from OCR.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median

from . import bidi, tables
from .hyphens import Spelling
from .words import SOFT_HYPHEN, Box, Line, Word, box_of, lines_of, phrases_in, rotate_xy, text_of

_LIST_ITEM = re.compile(r"(?:[a-z]|[ivx]+)[.)] ")
#: A figure that ends in a hyphen is negative, and not split.
_SPLIT_WORD = re.compile(rf"[^\W\d]\S*[-\N{{HYPHEN}}{SOFT_HYPHEN}]$")
_MAX_GUTTERS, _MAX_DEPTH = 40, 12


def markdown(
    words: Sequence[Word], rules: Sequence[Box] = (), spelling: Spelling | None = None
) -> str:
    """Format words as Markdown. Text in a minority direction, such as a margin note, comes last."""
    spelling = spelling or Spelling()
    spelling.learn(words)
    blocks: list[str] = []
    while words:
        layout = _Layout(words, rules, spelling)
        blocks += layout.blocks()
        words = layout.others
    return "".join(f"{block}\n\n" for block in blocks)[:-1].replace(SOFT_HYPHEN, "-")


def main_angle(words: Sequence[Word]) -> float:
    lengths: defaultdict[float, int] = defaultdict(int)
    for word in words:
        lengths[word.angle] += len(word.text)
    return max(lengths, key=lengths.__getitem__)


@dataclass(slots=True)
class _Table(Word):
    """A finished table, which takes its place among the phrases by its top edge."""


class _Layout:
    """Lays out the words that run in the main direction, and leaves the rest in `others`."""

    def __init__(self, words: Sequence[Word], rules: Sequence[Box], spelling: Spelling) -> None:
        self._spelling = spelling
        self._angle = angle = main_angle(words)
        self._words = [word for word in words if word.angle == angle]
        self.others = [word for word in words if word.angle != angle]
        self._rules = [] if angle % 90 else [rule.rotated(angle) for rule in rules]
        self._across = [rule for rule in self._rules if rule.width > 8 * max(rule.height, 1)]
        self._from_right = bidi.is_from_right("".join(word.text for word in self._words))
        self._size = median(word.box.height for word in self._words for _ in word.text[::4])

    def blocks(self) -> Iterator[str]:
        words, finished = self._words, list[Word]()
        for box, rows in tables.ruled(words + self._sideways(), self._rules):
            words = [word for word in words if not box.contains(word.box.centre)]
            self.others = [
                word
                for word in self.others
                if word.angle % 90 or not box.contains(rotate_xy(*word.place.centre, self._angle))
            ]
            text = tables.markdown(rows, self._from_right, self._spelling)
            finished.append(_Table(text, box._replace(bottom=box.top + self._size)))
        return self._region(phrases_in(words) + finished, 0)

    def _sideways(self) -> list[Word]:
        """Return the rotated phrases, since narrow columns often have their headings sideways."""
        return [
            replace(phrase, box=phrase.place.rotated(self._angle))
            for angle in (0, 90, 180, 270)
            for phrase in phrases_in(word for word in self.others if word.angle == angle)
        ]

    def _region(self, phrases: list[Word], depth: int) -> Iterator[str]:
        lines = lines_of(phrases)
        if depth < _MAX_DEPTH and (found := self._columns(lines)):
            start, end, x = found
            beside = [phrase for line in lines[start:end] for phrase in line]
            sides = [p for p in beside if p.box.left < x], [p for p in beside if p.box.left >= x]
            above = [phrase for line in lines[:start] for phrase in line]
            below = [phrase for line in lines[end:] for phrase in line]
            for part in (above, *(sides[::-1] if self._from_right else sides), below):
                yield from self._region(part, depth + 1)
            return
        for has_table, group in groupby(lines, lambda line: _Table in map(type, line)):
            if has_table:
                yield from (self._alone(phrase) for line in group for phrase in line)
            else:
                yield from self._column(list(group))

    def _alone(self, phrase: Word) -> str:
        return phrase.text if isinstance(phrase, _Table) else text_of([phrase], self._from_right)

    def _columns(self, lines: list[Line]) -> tuple[int, int, float] | None:
        """Find the longest run of lines with columns of text, and the x where the second starts."""
        runs: dict[tuple[int, ...], tuple[int, int, float]] = {}
        for x in _gutters(lines):
            clear = [all(not p.box.left < x < p.box.right for p in line) for line in lines]
            for is_clear, group in groupby(range(len(lines)), clear.__getitem__):
                if is_clear and len(run := list(group)) >= 3:
                    on_left = sum(p.box.left < x for at in run for p in lines[at])
                    start, end = _without_margins(lines, run[0], run[-1] + 1)
                    runs[start - end, on_left, start] = start, end, x
        for _, (start, end, x) in sorted(runs.items()):
            if self._are_columns(lines[start:end], x):
                return start, end, x
        return None

    def _are_columns(self, lines: list[Line], x: float) -> bool:
        """Tell columns of text from the columns of a table or a form, which are read across."""
        halves = [
            ([p for p in line if p.box.left < x], [p for p in line if p.box.left >= x])
            for line in lines
        ]
        left, right = ([half for half in side if half] for side in zip(*halves, strict=True))
        if min(len(left), len(right)) < 2:
            return False
        box = box_of(phrase for line in lines for phrase in line)
        crossing = {
            round(rule.top)
            for rule in self._across
            if rule.left < x < rule.right and box.top < rule.top < box.bottom
        }
        if len(crossing) >= max(2, len(lines) / 5):
            return False
        if _is_prose(left) and _is_prose(right):
            return True
        # Programs write a table row by row, and columns one after the other.
        phrases = [phrase for line in lines for phrase in line if not isinstance(phrase, _Table)]
        if any(phrase.order is None for phrase in phrases):
            return False
        sides = [p.box.left < x for p in sorted(phrases, key=lambda phrase: phrase.order or 0)]
        if sum(one != other for one, other in pairwise(sides)) > 1 + len(lines) // 12:
            return False
        level = sum(
            abs(one[0].box.bottom - other[0].box.bottom) < 1.5
            for one, other in halves
            if one and other
        )
        return level < 0.6 * min(len(left), len(right))

    def _column(self, lines: list[Line]) -> Iterator[str]:
        at = start = 0
        while at < len(lines):
            if table := tables.aligned(lines, at, self._across):
                yield from self._paragraphs(lines[start:at])
                rows = tables.rows_of(table, self._across)
                yield tables.markdown(rows, self._from_right, self._spelling)
                start = at = at + len(table)
            else:
                at += 1
        yield from self._paragraphs(lines[start:])

    def _paragraphs(self, lines: list[Line]) -> Iterator[str]:
        boxes = [box_of(line) for line in lines]
        gaps = [below.top - above.bottom for above, below in pairwise(boxes)]
        usual = min(median(gaps or [0]), self._size)
        start, is_justified = 0, _is_justified(lines)
        for end, box in enumerate(boxes, 1):
            if (
                end == len(lines)
                or gaps[end - 1] > max(usual, 0) + 0.35 * box.height
                or not 0.8 < boxes[end].height / box.height < 1.25
            ):
                yield self._paragraph(lines[start:end], boxes[start:end], is_justified)
                start = end

    def _paragraph(self, lines: list[Line], boxes: list[Box], is_justified: bool) -> str:
        """Join lines into a paragraph. One that stops short, as in an address, keeps its break."""
        texts = [text_of(line, self._from_right) for line in lines]
        # The heights of lines from OCR are too uneven to tell a heading by.
        is_typed = lines[0][0].order is not None
        if is_typed and boxes[0].height > 1.18 * self._size and sum(map(len, texts)) < 150:
            return f"## {self._spelling.join_lines(texts)}"
        full = max(box.width for box in boxes)
        runs = [[texts[0]]]
        for above, box, text in zip(lines, boxes, texts[1:], strict=False):
            is_full = box.width > max(0.8 * full, 12 * box.height) and len(above) == 1
            goes_on = text[0].isalpha() and not (text[0].isupper() or _LIST_ITEM.match(text))
            is_split = bool(_SPLIT_WORD.search(runs[-1][-1][-40:])) and text[0].isalnum()
            if (goes_on and (is_full or is_split)) or (is_full and is_split):
                runs[-1].append(text)
            else:
                runs.append([text])
        return "\n".join(self._spelling.join_lines(run, is_justified) for run in runs)


def _is_justified(lines: Sequence[Line]) -> bool:
    """Return whether the long lines end at one edge. Such text is usually hyphenated."""
    boxes = [box_of(line) for line in lines]
    widest = max((box.width for box in boxes), default=0)
    if len(long := [box for box in boxes if box.width > 0.8 * widest]) < 3:
        return False
    edge = median(box.right for box in long)
    # OCR places the end of a line less exactly.
    slack = 0.4 if lines[0][0].order is None else 0.1
    level = sum(abs(box.right - edge) < slack * box.height for box in long)
    return level >= max(3, 0.6 * len(long))


def _gutters(lines: Sequence[Line]) -> list[float]:
    """Return the likeliest places between columns, which are beside edges that lines share."""
    boxes = [phrase.box for line in lines for phrase in line]
    if len(boxes) < 4:
        return []
    first, last = sorted(box.right for box in boxes)[1], sorted(box.left for box in boxes)[-2]
    edges = Counter(round(x) for box in boxes for x in (box.left - 3, box.right + 3))
    shared = [x for x, count in edges.most_common() if first <= x <= last]
    return list(map(float, shared[:_MAX_GUTTERS]))


def _without_margins(lines: Sequence[Line], start: int, end: int) -> tuple[int, int]:
    """Leave out a header or a footer, whose two halves belong to no column."""

    def is_apart(at: int) -> bool:
        above, below = box_of(lines[at - 1]), box_of(lines[at])
        return below.top - above.bottom > 1.8 * max(above.height, below.height)

    if start == 0 and is_apart(1):
        start += 1
    if end == len(lines) and is_apart(end - 1):
        end -= 1
    return start, end


def _is_prose(lines: Sequence[Line]) -> bool:
    def is_long(phrase: Word) -> bool:
        is_wordy = phrase.text.count(" ") >= 3 or not phrase.text.isascii()
        return phrase.box.width > 9 * phrase.box.height and is_wordy and not phrase.is_value

    return sum(all(map(is_long, line)) for line in lines) >= max(3, 0.35 * len(lines))
