"""The text in a picture or a scan."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps, ImageSequence

from . import pages
from .basics import Refusal, existing

MAX_PAGES = 100

_PIXELS = 2200


def text_in(path: Path) -> str:
    from rapidocr import RapidOCR

    reader: Any = None
    texts = []
    for picture in _pictures(existing(path)):
        reader = reader or RapidOCR(params={"Global.log_level": "critical"})
        texts.append("\n".join(reader(picture).txts or ["[no text was found]"]))
    if len(texts) == 1:
        return texts[0]
    return "\n\n".join(f"[page {number}]\n{text}" for number, text in enumerate(texts, 1))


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
