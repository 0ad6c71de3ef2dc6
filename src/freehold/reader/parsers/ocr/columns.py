"""Correct the mistakes that the line detector makes in tables.

It draws one box across the narrow gap between two columns, and overlooks a cell with a lone digit.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

import numpy
from PIL import Image

from ..pagetext.words import Box, Line, Word, box_of, lines_of

#: A start and an end, in pixels.
Span = tuple[float, float]

#: Gaps in line heights: one that is surely no space, and one that other rows must confirm.
_WIDE, _NARROW = 0.7, 0.6
_ROWS_EACH_WAY = 3


def cuts(pictures: Sequence[Image.Image], boxes: Sequence[Box]) -> list[list[Span]]:
    """Return each line's gaps between columns, from its left edge. `boxes` are straightened."""
    inks = [_ink(picture) for picture in pictures]
    rows = lines_of(Word("", box, order=at) for at, box in enumerate(boxes))
    row_inks = [_ink_of_row(row, inks) for row in rows]
    found: list[list[Span]] = [[] for _ in boxes]
    for number, row in enumerate(rows):
        around = range(max(number - _ROWS_EACH_WAY, 0), min(number + _ROWS_EACH_WAY + 1, len(rows)))
        others = [row_inks[other] for other in around if other != number]
        for word in row:
            at = word.order or 0
            found[at] = _cuts_in(word.box, inks[at], others)
    return found


def is_sliver(box: Box, boxes: Sequence[Box]) -> bool:
    """Return whether a box covers only the first letter of a cell that another box covers."""
    return box.width < box.height and any(
        other.width > box.width
        and other.height < 1.5 * box.height
        and box.clip(other).area > 0.55 * box.area
        for other in boxes
    )


def holes(boxes: Sequence[Box]) -> Iterator[Box]:
    """Yield the places without text in each row that has several cells."""
    rows = [row for row in lines_of(Word("", box) for box in boxes) if len(row) > 1]
    if len(rows) < 2:
        return
    left, _, right, _ = box_of(word for row in rows for word in row)
    for row in rows:
        top = median(word.box.top for word in row)
        bottom = median(word.box.bottom for word in row)
        cells = [(left, left), *(word.box[::2] for word in row), (right, right)]
        for start, end in _blanks(cells):
            hole = Box(start, top, end, bottom)
            # A box that was put in another row may reach into this one.
            is_taken = any(hole.clip(box).area > 0.3 * box.height**2 for box in boxes)
            if hole.width > 0.5 * hole.height and not is_taken:
                yield hole


def lone_marks(picture: Image.Image) -> Iterator[Span]:
    """Yield the ink in a hole that has the size of a digit, unlike a table's lines and specks."""
    pixels, height = numpy.asarray(picture.convert("L")), picture.height
    is_ink = numpy.abs(pixels - numpy.median(pixels)) > 60
    for start, end in _ink(picture):
        tall = is_ink[:, int(start) : int(end) + 1].any(axis=1).mean()
        if 0.15 * height < end - start < height and 0.4 < tall < 0.9:
            yield start, end


def _ink(picture: Image.Image) -> list[Span]:
    """Return the stretches of ink. The small blanks between letters are a part of them."""
    height = picture.height
    band = numpy.asarray(picture.convert("L"))[height // 5 : height - height // 5]
    contrast = numpy.abs(band - numpy.median(band)).max(axis=0)
    inked = numpy.flatnonzero(contrast > 0.4 * contrast.max())
    runs = numpy.split(inked, numpy.flatnonzero(numpy.diff(inked) > 0.15 * height) + 1)
    return [(float(run[0]), float(run[-1])) for run in runs if len(run)]


def _ink_of_row(row: Line, inks: Sequence[list[Span]]) -> list[Span]:
    return sorted(
        (word.box.left + start, word.box.left + end)
        for word in row
        for start, end in inks[word.order or 0]
    )


def _blanks(ink: Sequence[Span]) -> list[Span]:
    return [(end, start) for (_, end), (start, _) in pairwise(ink)]


def _cuts_in(box: Box, ink: list[Span], others: Sequence[list[Span]]) -> list[Span]:
    height, blanks = box.height, _blanks(ink)
    widths = [round(end - start) for start, end in blanks]
    least = _WIDE * height
    # In a long line, a gap that is much wider than its spaces is enough.
    if len(blanks) >= 8:
        # Each blank counts by its width, or those beside narrow letters would pass for spaces.
        space = float(numpy.median(numpy.repeat(widths, widths)))
        least = min(least, max(0.4 * height, 1.7 * space))
    wide = [(start, end) for start, end in blanks if end - start > least]
    edges = [0, *((start + end) / 2 for start, end in wide), box.width]
    # A short piece may be a narrow column, or only a word between two stretched spaces.
    is_sure = all(end - start >= 2.2 * height for start, end in pairwise(edges))
    least = min(least, _NARROW * height)
    shared = [
        (start, end)
        for start, end in blanks
        if end - start > least and _is_gutter((box.left + start, box.left + end), least, others)
    ]
    # A typewriter's spaces are as wide as a gutter, and a few of them line up by chance.
    narrowest = min((end - start for start, end in shared), default=0)
    if 2 * len(shared) < sum(width > 0.7 * narrowest for width in widths):
        shared = []
    return sorted({*shared, *(wide if is_sure else [])})


def _is_gutter(blank: Span, least: float, rows: Sequence[list[Span]]) -> bool:
    """Return whether most of the rows that reach across this place are blank there too."""
    left, right = blank
    reaching = [ink for ink in rows if ink and ink[0][0] < right and left < ink[-1][1]]
    sharing = sum(
        any(
            end - start > least and min(end, right) - max(start, left) > 0.7 * least
            for start, end in _blanks(ink)
        )
        for ink in reaching
    )
    return sharing >= max(2, 0.65 * len(reaching))
