"""The lines of text in a picture, with their places.

RapidOCR finds the lines, and reads those in Latin script, Chinese and Japanese. It gives spaces and
stray letters for other scripts, so such lines go to Tesseract or are reported as unread.
"""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean, median
from typing import Any

from PIL import Image

from ..pagetext import bidi
from ..pagetext.words import Box, Word, rotate_xy
from ..parts import Unreadable, needs_extra
from . import columns, tesseract
from .languages import WHERE_TO_ADD, installed_packs, packs_for
from .tesseract import Recognition

_DETECTION_SIDE = 1280
_SAMPLE = 4
_NOTHING = Recognition("", 0)
#: The model has a few letters of Greek and Vietnamese, and leaves the others out.
_PARTLY_KNOWN_SCRIPT = re.compile("[\u0370-\u03ff]{2}.*[\u0370-\u03ff]{2}|[ươƯƠ]")
_OTHER_SCRIPT = re.compile("[\u0370-\u1fff\uac00-\ud7af]")
_VIETNAMESE = re.compile("[\u1ea0-\u1ef9ươƯƠ]")
#: Icons and patterns are read as a lone Chinese character, or as a few marks.
_STRAY = re.compile("[\u2e80-\uffef]|[*.,'`~_ ]+")
_WIDE = re.compile("[\u2e80-\uffef]")


def lines_in(picture: Image.Image, languages: Sequence[str]) -> tuple[list[Word], str | None]:
    """Return the lines, placed in pixels, and why any text is unread, to follow "because"."""
    picture = picture.convert("RGB")
    directions = _by_direction(_detect_lines(picture))
    for group in directions:
        _read(group, languages)
        group += _lone_digits(picture, group)
    lines = [line for group in directions for line in group]
    lost = sum(line.width for line in lines if line.is_long and not line.is_legible)
    # Among many such lines, a short word that looks like Latin is of the other script too.
    is_foreign = lost > 0.3 * sum(line.width for line in lines)
    words = []
    for group in directions:
        angle = _common_angle(group)
        kept = [line for line in group if (line.is_confident if is_foreign else line.is_legible)]
        words += [line.as_word(angle) for line in kept]
    if sum(len(_WIDE.findall(word.text)) for word in words if len(word.text) > 1) < 2:
        words = [word for word in words if not _STRAY.fullmatch(word.text)]
    return words, _unread_reason(languages) if lost else None


@dataclass
class _Line:
    picture: Image.Image
    centre: tuple[float, float]
    width: float
    height: float
    #: The direction in which it is taken to run, in degrees clockwise.
    angle: float
    #: How sure the model is that this is text at all.
    detection_score: float
    reading: Recognition = _NOTHING
    is_by_tesseract: bool = False

    @property
    def is_long(self) -> bool:
        """Whether it is a real line. Leaves and bricks may pass for a word, but seldom a line."""
        return self.width > 4 * self.height and self.detection_score > 0.7

    @property
    def is_legible(self) -> bool:
        text, score = self.reading
        filled = len(text.replace(" ", "")) + len(_WIDE.findall(text))
        is_whole = filled >= max(1, 0.9 * (self.width / self.height - 2))
        # A line with dots or a blank to fill in is read rightly, though it has few letters.
        is_whole = is_whole or (score > 0.95 and filled > 3 and "  " not in text)
        return self.is_by_tesseract or (
            score > 0.75 and is_whole and not _PARTLY_KNOWN_SCRIPT.search(text)
        )

    @property
    def is_confident(self) -> bool:
        return self.is_by_tesseract or (self.is_legible and self.reading.score > 0.93)

    def rotate(self, degrees: int) -> None:
        self.picture, self.angle = self.picture.rotate(degrees, expand=True), self.angle + degrees
        if degrees % 180:
            self.width, self.height = self.height, self.width

    def box(self, angle: float) -> Box:
        """Return the line's box once the page is rotated so that text at this angle is upright."""
        (x, y), across, down = rotate_xy(*self.centre, angle), self.width / 2, self.height / 2
        return Box(x - across, y - down, x + across, y + down)

    def as_word(self, angle: float) -> Word:
        x, y = rotate_xy(*self.centre, angle)
        # The model draws its boxes with a margin around the letters.
        across = max(self.width / 2 - 0.35 * self.height, 0.2 * self.height)
        down = 0.35 * self.height
        text = bidi.reordered(" ".join(self.reading.text.split()))
        return Word(text, Box(x - across, y - down, x + across, y + down), angle)


@cache
def _engine() -> Any:
    try:
        from rapidocr import RapidOCR
    except ModuleNotFoundError:
        raise Unreadable(f"it takes OCR to read, which {needs_extra('documents')}") from None
    threads = max(1, min(4, (os.cpu_count() or 1) // 2))
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_cls": False,
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Det.limit_type": "min",
            "Det.limit_side_len": 32,
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        }
    )


def _detect_lines(picture: Image.Image) -> list[_Line]:
    engine = _engine()
    # A long receipt keeps its width, as the limit is on the area.
    scale = min(2, _DETECTION_SIDE * 0.85 / math.sqrt(picture.width * picture.height))
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    # Letters that touch the edge are missed without a margin.
    margin, small = 16, picture.resize(size, Image.Resampling.BICUBIC)
    framed = Image.new("RGB", (size[0] + 2 * margin, size[1] + 2 * margin), small.getpixel((0, 0)))
    framed.paste(small, (margin, margin))
    found = engine(framed, use_det=True, use_rec=False)
    if getattr(found, "boxes", None) is None:
        return []
    return [
        _crop_line(picture, ((corners - margin) / scale).tolist(), detection_score)
        for corners, detection_score in zip(found.boxes, found.scores, strict=True)
    ]


def _crop_line(picture: Image.Image, corners: list[list[float]], detection_score: float) -> _Line:
    """Crop a line out of the picture. The corners go clockwise from the top left."""
    first, second, third, fourth = corners
    width, height = max(math.dist(first, second), 1), max(math.dist(first, fourth), 1)
    size, quad = (round(width), round(height)), (*first, *fourth, *third, *second)
    line = picture.transform(
        size, Image.Transform.QUAD, quad, Image.Resampling.BICUBIC, fillcolor="white"
    )
    centre = (first[0] + third[0]) / 2, (first[1] + third[1]) / 2
    angle = math.degrees(math.atan2(second[1] - first[1], second[0] - first[0]))
    return _Line(line, centre, width, height, angle, float(detection_score))


def _by_direction(lines: list[_Line]) -> list[list[_Line]]:
    """Separate horizontal lines from vertical ones. Short ones go with the majority."""
    across = [line for line in lines if line.width > 2 * line.height]
    down = [line for line in lines if line.height > 2 * line.width]
    is_sideways = sum(line.height for line in down) > sum(line.width for line in across)
    short = [line for line in lines if 0.5 <= line.width / line.height <= 2]
    majority = down if is_sideways else across
    majority.extend(short)
    for line in down:
        line.rotate(90)
    return [_by_column(group) for group in (across, down) if group]


def _by_column(lines: list[_Line]) -> list[_Line]:
    angle = _common_angle(lines)
    cuts = columns.cuts([line.picture for line in lines], [line.box(angle) for line in lines])
    parts = [part for line, gaps in zip(lines, cuts, strict=True) for part in _split(line, gaps)]
    boxes = [part.box(angle) for part in parts]
    return [part for part in parts if not columns.is_sliver(part.box(angle), boxes)]


def _split(line: _Line, gaps: Sequence[columns.Span]) -> list[_Line]:
    if not gaps:
        return [line]
    width, height = line.picture.size
    margin = height // 4
    starts = [0, *(int(end) - margin for _, end in gaps)]
    ends = [*(int(start) + margin for start, _ in gaps), width]
    parts = []
    for start, end in zip(starts, ends, strict=True):
        x, y = rotate_xy((start + end - width) / 2, 0, -line.angle)
        picture = line.picture.crop((start, 0, end, height))
        centre = line.centre[0] + x, line.centre[1] + y
        parts.append(replace(line, picture=picture, centre=centre, width=end - start))
    return parts


def _common_angle(lines: Sequence[_Line]) -> float:
    longest = sorted(lines, key=lambda line: -line.width)[: len(lines) // 3 + 1]
    angle = median(line.angle for line in longest)
    square = round(angle / 90) * 90
    return (square if abs(angle - square) < 0.3 else angle) % 360


def _read(lines: list[_Line], languages: Sequence[str]) -> None:
    sample = _sample(lines)
    upright, inverted = (
        sum(_recognise(piece.rotate(degrees)).score for piece in sample) for degrees in (0, 180)
    )
    for line in lines:
        if inverted > upright + 0.02 * len(sample):
            line.rotate(180)
        line.reading = _recognise(line.picture)
    unsure = [line for line in lines if not line.is_confident and line.width > 2 * line.height]
    has_illegible = any(line.is_long and not line.is_legible for line in lines)
    if has_illegible or (unsure and packs_for(languages)):
        _read_other_script(lines, unsure, languages)


def _lone_digits(picture: Image.Image, lines: Sequence[_Line]) -> list[_Line]:
    angle, found = _common_angle(lines), []

    def cut(box: Box) -> _Line:
        left, top, right, bottom = box
        corners = (left, top), (right, top), (right, bottom), (left, bottom)
        return _crop_line(picture, [list(rotate_xy(x, y, -angle)) for x, y in corners], 0)

    for hole in columns.holes([line.box(angle) for line in lines]):
        for start, end in columns.lone_marks(cut(hole).picture):
            margin = hole.height / 4
            mark = hole._replace(left=hole.left + start - margin, right=hole.left + end + margin)
            line = cut(mark)
            line.reading = _recognise(line.picture)
            if line.reading.text.isdecimal() and line.is_confident:
                found.append(line)
    return found


def _sample(lines: Sequence[_Line]) -> list[Image.Image]:
    """Return the starts of the longest lines, which are enough to tell which way is up."""
    longest = sorted(lines, key=lambda line: -line.width)[:_SAMPLE]
    return [
        line.picture.crop((0, 0, min(line.width, 14 * line.height), line.height))
        for line in longest
    ]


def _recognise(line: Image.Image) -> Recognition:
    found = _engine()(line, use_det=False, use_rec=True)
    return Recognition(found.txts[0], found.scores[0]) if getattr(found, "txts", None) else _NOTHING


def _read_other_script(lines: list[_Line], unsure: list[_Line], languages: Sequence[str]) -> None:
    if not (choice := _packs_that_fit(_sample(unsure), languages)):
        return
    packs, is_inverted = choice
    if is_inverted:
        for line in lines:
            line.rotate(180)
            line.reading = _recognise(line.picture)
    readings = tesseract.read([line.picture for line in lines], packs)
    for line, reading in zip(lines, readings, strict=True):
        is_other = _is_other_script(reading.text)
        if (is_other and reading.score > 0.8) or (not line.is_confident and reading.score > 0.5):
            line.reading, line.is_by_tesseract = reading, True


def _packs_that_fit(sample: list[Image.Image], languages: Sequence[str]) -> tuple[str, bool] | None:
    """Return the packs that read the sample well, and whether it is upside down."""
    both_ways = [*sample, *(piece.rotate(180) for piece in sample)]
    for least, candidates in zip((0.6, 0.75), tesseract.choices(languages), strict=True):
        trials = []
        for packs in candidates:
            readings = tesseract.read(both_ways, packs)
            for is_inverted, half in enumerate((readings[: len(sample)], readings[len(sample) :])):
                if _is_other_script("".join(reading.text for reading in half)):
                    trials.append((fmean(one.score for one in half), packs, bool(is_inverted)))
        if trials and (best := max(trials))[0] > least:
            return best[1:]
    return None


def _is_other_script(text: str) -> bool:
    """Return whether a text is largely not Latin. Tesseract mistakes a few Latin letters."""
    others = len(_OTHER_SCRIPT.findall(text))
    return others > 0.4 * sum(map(str.isalpha, text)) or bool(_VIETNAMESE.search(text))


def _unread_reason(languages: Sequence[str]) -> str:
    cause = "it is in a script that cannot be read here yet, or is handwritten or blurred"
    if set(packs_for(languages)) - installed_packs():
        return f"{cause}. An admin can see what to install {WHERE_TO_ADD}"
    return f"{cause}. An admin can add languages {WHERE_TO_ADD}"
