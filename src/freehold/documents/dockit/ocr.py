"""Read the text in a picture or a scan."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from PIL import Image, ImageOps, ImageSequence

from . import pages
from .basics import Refusal, existing

MAX_PAGES = 100

_PIXELS = 2200


def text_in(path: Path) -> str:
    texts = [_text(picture) for picture in _pictures(existing(path))]
    if len(texts) == 1:
        return texts[0]
    return "\n\n".join(f"[page {number}]\n{text}" for number, text in enumerate(texts, 1))


def _text(picture: Image.Image) -> str:
    # The sandbox has the reader's parsers under this name.
    ocr = import_module("freehold_parsers.ocr")
    try:
        return ocr.text_in(picture, ()) or "[no text was found]"
    except ocr.Unreadable as error:
        return f"[not read, because {error}]"


def _pictures(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() == ".pdf":
        _limit(path, len(pdf := pages.opened(path)))
        yield from (pages.picture(page, _PIXELS) for page in pdf)
        return
    try:
        with Image.open(path) as image:
            _limit(path, getattr(image, "n_frames", 1))
            for frame in ImageSequence.Iterator(image):
                upright = ImageOps.exif_transpose(frame).convert("RGBA")
                paper = Image.new("RGBA", upright.size, "white")
                yield Image.alpha_composite(paper, upright).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise Refusal(f"{path} is not an image or a PDF, or is damaged or huge.") from error


def _limit(path: Path, count: int) -> None:
    if count > MAX_PAGES:
        raise Refusal(f"{path} has {count} pages, and the limit is {MAX_PAGES}. Split it.")
