"""Read the text in pictures, and make copies of them that models and browsers can show."""

import base64
import io
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from .dispatch import cause_of
from .ocr.languages import PARTLY_READ
from .parts import Omission, Page, ParseJob, Part
from .pictures_decoding import flattened, is_animation, is_long, opened, pages_of, render, strips_of

_OCR_SIDE, _LONGEST_SIDE = 3500, 60_000
_QUALITY = 88
#: A screenshot or a drawing stays lossless up to this size.
_MAX_PNG_BYTES = _MAX_BARE_BYTES = 1 << 20
#: What a PNG may hold besides its pixels, and still be passed on as it is.
_HARMLESS = {"aspect", "dpi", "srgb"}


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    image = opened(content)
    frames, found = pages_of(image), []
    for number, frame in enumerate(frames, 1):
        if len(frames) > 1:
            yield Page(number, len(frames))
        image.seek(frame)
        if text := _text_in(image, job):
            found.append(text)
            yield f"{text}\n"
    yield Omission(_omission_for("".join(found)))


def texts(content: bytes, job: ParseJob, sizes: Sequence[int]) -> Iterator[dict[str, Any]]:
    """Read several pictures that are joined end to end, so that OCR has to start only once."""
    joined = io.BytesIO(content)
    for size in sizes:
        try:
            text = _text_in(opened(joined.read(size)), job)
        except Exception as error:  # noqa: BLE001 (A decoder can raise anything at a damaged file.)
            yield {"text": "", "omission": f"the picture, because {cause_of(error)}"}
        else:
            yield {"text": text, "omission": _omission_for(text)}


def thumbnail(content: bytes, job: ParseJob, side: int) -> Iterator[dict[str, Any]]:
    yield _encoded(flattened(render(opened(content), side)), may_be_png=False)


def copy(
    content: bytes, job: ParseJob, side: int, keeps_transparency: bool
) -> Iterator[dict[str, Any]]:
    """Yield the main picture, whole."""
    image = opened(content)
    image.seek(pages_of(image)[0])
    pixels = render(image, side)
    if keeps_transparency and pixels.mode == "RGBA":
        yield _message(_saved(pixels, "png"), "png", pixels)
    else:
        yield _encoded(flattened(pixels), may_be_png=_is_lossless(image))


def views(
    content: bytes, job: ParseJob, side: int, first: int, count: int
) -> Iterator[dict[str, Any]]:
    """Yield how many pages or strips there are, and then `count` of them, from `first` on."""
    image = opened(content)
    frames, wanted = pages_of(image), slice(first, first + count)
    image.seek(frames[0])
    omissions = ["all but the first frame of the animation"] if is_animation(image) else []
    if len(frames) == 1 and is_long(image):
        strips = list(_strips(image))
        yield {"total": len(strips), "omissions": omissions}
        for strip in strips[wanted]:
            strip.thumbnail((side, side), Image.Resampling.LANCZOS)
            yield _encoded(strip, may_be_png=_is_lossless(image))
        return
    yield {"total": len(frames), "omissions": omissions}
    for frame in frames[wanted]:
        image.seek(frame)
        fits = max(image.size) <= side
        pixels = flattened(render(image, side))
        if fits and _is_bare(image, content):
            yield _message(content, str(image.format).lower(), pixels)
        else:
            yield _encoded(pixels, may_be_png=_is_lossless(image))


def _text_in(image: Image.Image, job: ParseJob) -> str:
    from . import ocr

    pieces = _strips(image) if is_long(image) else [flattened(render(image, _OCR_SIDE))]
    return "\n".join(ocr.text_in(piece, job.languages).strip() for piece in pieces).strip()


def _omission_for(text: str) -> str:
    if not text:
        return "the picture itself (no text was found in it)"
    # OCR leaves this mark where it has found writing that it cannot read.
    share = PARTLY_READ if "[Not read:" in text else "only its text was read"
    return f"the picture itself ({share})"


def _strips(image: Image.Image) -> Iterator[Image.Image]:
    return strips_of(flattened(render(image, _LONGEST_SIDE)))


def _is_lossless(image: Image.Image) -> bool:
    return image.format in ("PNG", "GIF", "BMP", "TIFF")


def _is_bare(image: Image.Image, content: bytes) -> bool:
    """Return whether the file holds nothing but plain pixels, and so can go on as it is."""
    if image.mode not in ("RGB", "L", "P", "1") or len(content) > _MAX_BARE_BYTES:
        return False
    if image.format == "JPEG":
        has_only_jfif = [name for name, _ in getattr(image, "applist", [])] == ["APP0"]
        # A motion photo has its video after the picture's end.
        return has_only_jfif and content.find(b"\xff\xd9") == len(content) - 2
    is_plain = image.info.keys() <= _HARMLESS and not getattr(image, "private_chunks", None)
    return image.format == "PNG" and is_plain and content[-8:-4] == b"IEND"


def _encoded(pixels: Image.Image, *, may_be_png: bool) -> dict[str, Any]:
    """Encode a picture as PNG or JPEG, which every model's server accepts."""
    if may_be_png and len(content := _saved(pixels, "png")) <= _MAX_PNG_BYTES:
        return _message(content, "png", pixels)
    return _message(_saved(pixels, "jpeg"), "jpeg", pixels)


def _saved(pixels: Image.Image, kind: str) -> bytes:
    pixels.save(saved := io.BytesIO(), kind, quality=_QUALITY)
    return saved.getvalue()


def _message(content: bytes, kind: str, pixels: Image.Image) -> dict[str, Any]:
    encoded = base64.b64encode(content).decode()
    return {"content": encoded, "format": kind, "width": pixels.width, "height": pixels.height}
