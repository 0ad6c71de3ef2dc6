"""Decide which pages of a PDF need OCR, and put its lines among the page's own words."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from .parts import Unreadable
from .pdf_graphics import Graphics
from .pdf_text import PageText
from .pdf_words import Box, Word, turn

#: A picture that covers less of its page than this is taken for a logo.
_LARGE = 0.06
_DOTS_PER_POINT, _LONG_SIDE = 4, 2800


def completed(
    page: Any, text: PageText, graphics: Graphics, languages: Sequence[str]
) -> tuple[list[Word], list[str]]:
    """Return the page's words with those from OCR, and what is left unread, with {} for where."""
    words = text.words
    pictures = _unread_pictures(text, graphics)
    share = sum(box.area for box in pictures) / max(graphics.page.area, 1)
    written = sum(word.box.area for word in words) / max(graphics.page.area, 1)
    garbled = sum(word.is_garbled for word in words)
    is_garbled = garbled >= 5 or garbled > 0.3 * len(words)
    # Some printers' drivers draw every letter as a shape.
    is_drawn = len(graphics.curves) > max(15, 10 * len(words))
    if not (is_garbled or is_drawn or share >= 0.5 or share >= max(_LARGE, 3 * written)):
        return words, ["a picture {}"] * (share >= _LARGE)
    if not is_garbled:
        graphics.hide_text()
    what = "text in a faulty font {}" if is_garbled else "a scan or picture {}"
    try:
        lines, cause = _recognised(page, graphics.page, languages)
    except Unreadable as error:
        return [word for word in words if not word.is_garbled], [f"{what}, because {error}"]
    words = _with_garbled_replaced(words, lines) if is_garbled else words + _new(lines, words)
    if cause:
        return words, [f"some text {{}}, because {cause}"]
    if is_garbled and not lines:
        return words, [what]
    inked = sum(line.box.area for line in lines) / max(graphics.page.area, 1)
    if share >= _LARGE and not lines:
        return words, ["a picture {}, in which no text was found"]
    is_figure = _LARGE <= share < 0.8 and inked < 0.1 * share
    return words, ["a picture {}, apart from the text in it"] * is_figure


def _unread_pictures(text: PageText, graphics: Graphics) -> list[Box]:
    """Leave out icons, backgrounds, and a scan that has its text already."""
    area, words = graphics.page.area, text.words
    # Scanners may store a page as many thin strips.
    pictures = [b for b in graphics.pictures if b.area > 0.02 * area or b.width**2 > 0.3 * area]
    if not pictures:
        return []
    over = [word for word in words if any(box.holds(word.place.centre) for box in pictures)]
    covered = sum(word.box.area for word in over) / max(sum(box.area for box in pictures), 1)
    if covered > 0.12 or sum(map(text.is_invisible, over)) >= 15:
        return []
    return pictures


def _recognised(page: Any, box: Box, languages: Sequence[str]) -> tuple[list[Word], str | None]:
    from . import ocr

    scale = min(_DOTS_PER_POINT, _LONG_SIDE / max(box.width, box.height, 1))
    picture = page.render(scale, draw_annots=False, may_draw_forms=False).to_pil()
    found = ocr.lines_in(picture, languages)
    shown = -page.get_rotation()
    corner = box.turned(shown)
    lines = []
    for line in found.lines:
        x, y = turn(corner.left, corner.top, line.angle)
        left, top, right, bottom = (edge / scale for edge in line.box)
        place = Box(x + left, y + top, x + right, y + bottom)
        lines.append(replace(line, box=place, angle=(line.angle + shown) % 360))
    return lines, found.unread


def _under(line: Word, words: Sequence[Word]) -> list[Word]:
    return [word for word in words if line.box.holds(turn(*word.place.centre, line.angle))]


def _new(lines: Sequence[Word], words: Sequence[Word]) -> list[Word]:
    """Leave out the lines that the page has as text in the same place, or word for word."""
    known = "".join(word.text for word in words)

    def is_known(line: Word) -> bool:
        seen, there = line.text.replace(" ", ""), "".join(w.text for w in _under(line, words))
        return (len(seen) > 12 and seen in known) or SequenceMatcher(None, seen, there).ratio() > 0.6

    return [line for line in lines if not is_known(line)]


def _with_garbled_replaced(words: Sequence[Word], lines: Sequence[Word]) -> list[Word]:
    replaced: set[int] = set()
    taken = []
    for line in lines:
        under = _under(line, words)
        if not under or any(word.is_garbled for word in under):
            taken.append(line)
            replaced.update(map(id, under))
    return [word for word in words if not (word.is_garbled or id(word) in replaced)] + taken
