"""Find where a PDF's text was drawn, check it for problems, and make pictures of the pages."""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pypdfium2
from PIL import Image, ImageOps
from pypdfium2 import raw

from .basics import Box, Refusal, around, quoted

_LONG_SIDE, _THUMBNAIL = 1280, 520
_OVERVIEW_COLUMNS, _PER_OVERVIEW = 3, 12
_STANDARD = re.compile("Helvetica|Times|Courier|Symbol|ZapfDingbats|Arial")


def opened(path: Path) -> Any:
    try:
        return pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        raise Refusal(f"{path} is not a PDF, or is damaged or has a password.") from error


def letters(text: str) -> str:
    """Return only the letters and digits, normalised so that layout does not affect matching."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


class PdfPage:
    def __init__(self, page: Any) -> None:
        self._page, self._text = page, page.get_textpage()
        self._left, _, _, self._top = edges = page.get_bbox()
        self.box = self._box(edges)
        self.text: str = self._text.get_text_range()
        codes = (raw.FPDFText_GetUnicode(self._text, n) for n in range(self._text.count_chars()))
        self._places = [(n, c) for n, code in enumerate(codes) for c in letters(chr(code))]
        self._letters = "".join(letter for _, letter in self._places)

    def text_box(self, text: str, near: Box) -> Box | None:
        """Return the box in which this text was drawn, or as much of its start as was drawn."""
        whole, found = letters(text), list[Box]()
        length = len(whole)
        while whole and not found and length >= min(len(whole), 12):
            for match in re.finditer(re.escape(whole[:length]), self._letters):
                places = self._places[match.start() : match.end()]
                found.append(around(self._box(self._text.get_charbox(n)) for n, _ in places))
            length = length * 9 // 10
        return min(found, key=lambda box: box.overhang(near), default=None)

    def problems(self) -> Iterator[str]:
        """Yield the problems that show without knowing what the page was made from."""
        edges = (self._text.get_rect(n) for n in range(min(self._text.count_rects(), 3000)))
        runs = sorted(((self._box(e), e) for e in edges), key=lambda run: run[0].top)
        for at, (box, edge) in enumerate(runs):
            if box.overhang(self.box) > 1 and (text := self._text_within(edge)):
                yield f"{quoted(text)} runs off the page. Wrap it, or narrow its table."
            for other, other_edge in runs[at + 1 :]:
                if other.top >= box.bottom:
                    break
                overlap = box.intersection(other)
                deep = overlap.height > min(box.height, other.height) / 2
                if deep and overlap.width > max(box.height, other.height) and box != other:
                    texts = quoted(self._text_within(edge)), quoted(self._text_within(other_edge))
                    yield f"{texts[0]} overlaps {texts[1]}. Move or shorten one of them."
        for image in self._page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], max_depth=1):
            if self._box(image.get_bounds()).overhang(self.box) > 10:
                yield "a picture runs off the page. Make it smaller."

    def fonts_left_out(self) -> set[str]:
        used = (text.get_font() for text in self._page.get_objects([raw.FPDF_PAGEOBJ_TEXT]))
        names = {font.get_base_name() for font in used if not raw.FPDFFont_GetIsEmbedded(font)}
        return {name for name in names if name and not _STANDARD.match(name)}

    def _text_within(self, edges: tuple[float, ...]) -> str:
        return str(self._text.get_text_bounded(*edges)).strip()

    def _box(self, edges: tuple[float, ...]) -> Box:
        left, bottom, right, top = edges
        return Box(left - self._left, self._top - top, right - self._left, self._top - bottom)


def picture(page: Any, long_side: int = _LONG_SIDE) -> Image.Image:
    image: Image.Image = page.render(scale=long_side / max(page.get_size())).to_pil()
    return image.convert("RGB")


def overviews(pdf: Any, folder: Path) -> Iterator[Path]:
    for number, first in enumerate(range(0, len(pdf), _PER_OVERVIEW), 1):
        shown = range(first, min(first + _PER_OVERVIEW, len(pdf)))
        tiles = [ImageOps.expand(picture(pdf[n], _THUMBNAIL), 6, "gray") for n in shown]
        (width, height), across = tiles[0].size, min(_OVERVIEW_COLUMNS, len(tiles))
        sheet = Image.new("RGB", (width * across, height * math.ceil(len(tiles) / across)), "gray")
        for at, tile in enumerate(tiles):
            sheet.paste(tile, (at % across * width, at // across * height))
        sheet.save(path := folder / f"overview-{number}.png")
        yield path
