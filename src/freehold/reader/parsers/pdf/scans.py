"""Decide which pages of a PDF need OCR, and put its lines among the page's own words."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from ..pagetext import layout
from ..pagetext.words import Box, Word, phrases_in, rotate_xy
from ..parts import Unreadable
from .graphics import Graphics
from .text import PageText

#: A picture that covers less of its page than this is taken for a logo.
_LARGE = 0.06
#: With fewer words than this, a page is there for its picture, such as a receipt pasted into it.
_FEW_WORDS = 60
_DOTS_PER_POINT, _LONG_SIDE = 4, 2800

#: The lines that OCR read, and why it could not read others.
_Lines = tuple[list[Word], str | None]


class Scans:
    def __init__(self, languages: Sequence[str]) -> None:
        self._languages = languages
        #: What OCR gave, by what was drawn, so that a background on every page is read once.
        self._known: dict[object, _Lines] = {}

    def completed(
        self, page: Any, text: PageText, graphics: Graphics
    ) -> tuple[list[Word], list[str]]:
        """Return the words with those from OCR, and what is left unread, with {} for the page."""
        words, area = text.words, max(graphics.page.area, 1)
        share = sum(box.area for box in _unread_pictures(text, graphics)) / area
        garbled = sum(word.is_garbled for word in words)
        if garbled >= 5 or garbled > 0.3 * len(words):
            lines, cause = _recognised(page, graphics.page, self._languages)
            what = "text in a faulty font {}" + (f", because {cause}" if cause else "")
            return _with_garbled_replaced(words, lines), [what] if cause or not lines else []
        # Some printers' drivers draw every letter as a shape.
        is_drawn = len(graphics.curves) > max(15, 10 * len(words))
        if not (is_drawn or share >= 0.5 or (share >= _LARGE and len(words) < _FEW_WORDS)):
            return words, ["a picture {}"] if share >= _LARGE else []
        graphics.hide_text()
        if (key := (graphics.fingerprint(), page.get_rotation())) not in self._known:
            self._known[key] = _recognised(page, graphics.page, self._languages)
        lines, cause = self._known[key]
        words = _together(words, _new(lines, words))
        if cause:
            return words, [f"{'some text' if lines else 'a scan or picture'} {{}}, because {cause}"]
        if not lines:
            return words, ["a picture {}, in which no text was found"] if share >= _LARGE else []
        inked = sum(line.box.area for line in lines) / area
        is_figure = _LARGE <= share < 0.8 and inked < 0.1 * share
        return words, ["a picture {}, apart from the text in it"] if is_figure else []


def _unread_pictures(text: PageText, graphics: Graphics) -> list[Box]:
    """Return the pictures other than icons, backgrounds and scans that already have text."""
    area, words = graphics.page.area, text.words
    # Scanners may store a page as many thin strips.
    pictures = [b for b in graphics.pictures if b.area > 0.02 * area or b.width**2 > 0.3 * area]
    if not pictures:
        return []
    over = [word for word in words if any(box.contains(word.place.centre) for box in pictures)]
    covered = sum(word.box.area for word in over) / max(sum(box.area for box in pictures), 1)
    if covered > 0.12 or sum(map(text.is_invisible, over)) >= 15:
        return []
    return pictures


def _recognised(page: Any, box: Box, languages: Sequence[str]) -> _Lines:
    from ..ocr.lines import lines_in

    scale = min(_DOTS_PER_POINT, _LONG_SIDE / max(box.width, box.height, 1))
    picture = page.render(scale, draw_annots=False, may_draw_forms=False).to_pil()
    try:
        found, unread = lines_in(picture, languages)
    except Unreadable as error:
        return [], str(error)
    shown = -page.get_rotation()
    corner = box.rotated(shown)
    lines = []
    for line in found:
        x, y = rotate_xy(corner.left, corner.top, line.angle)
        left, top, right, bottom = (edge / scale for edge in line.box)
        place = Box(x + left, y + top, x + right, y + bottom)
        lines.append(replace(line, box=place, angle=(line.angle + shown) % 360))
    return lines, unread


def _under(line: Word, words: Sequence[Word]) -> list[Word]:
    return [word for word in words if line.box.contains(rotate_xy(*word.place.centre, line.angle))]


def _new(lines: Sequence[Word], words: Sequence[Word]) -> list[Word]:
    """Leave out the lines that the page has as text in the same place, or word for word."""
    known = "".join(word.text for word in words)

    def is_known(line: Word) -> bool:
        seen, there = line.text.replace(" ", ""), "".join(w.text for w in _under(line, words))
        is_repeated = len(seen) > 12 and seen in known
        return is_repeated or SequenceMatcher(None, seen, there).ratio() > 0.6

    return [line for line in lines if not is_known(line)]


def _together(words: list[Word], lines: list[Word]) -> list[Word]:
    """Tilt what was typed onto a crooked scan as the scan is tilted, so that both share lines."""
    angle = layout.main_angle(lines) if lines else 0
    square = round(angle / 90) * 90 % 360
    if angle == square:
        return words + lines
    tilted = []
    for phrase in phrases_in(word for word in words if word.angle == square):
        x, y = rotate_xy(*phrase.place.centre, angle)
        across, down = phrase.box.width / 2, phrase.box.height / 2
        box = Box(x - across, y - down, x + across, y + down)
        tilted.append(replace(phrase, box=box, angle=angle))
    return [word for word in words if word.angle != square] + tilted + lines


def _with_garbled_replaced(words: Sequence[Word], lines: Sequence[Word]) -> list[Word]:
    replaced: set[int] = set()
    taken = []
    for line in lines:
        under = _under(line, words)
        if not under or any(word.is_garbled for word in under):
            taken.append(line)
            replaced.update(map(id, under))
    return [word for word in words if not (word.is_garbled or id(word) in replaced)] + taken
