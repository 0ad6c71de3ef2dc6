"""Decode images, to check that they are images and to remove their metadata."""

import asyncio
import base64
import hashlib
import io
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from freehold.errors import Invalid, TooLarge

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_BYTES = 32 << 20
MAX_PIXELS = 64_000_000

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_DAMAGED = (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error)
_THUMBNAIL = 320
# A decoded image takes up to four bytes a pixel.
_decoding = threading.Semaphore(2)
#: Pillow's names for what only says how to show the pixels.
_HARMLESS = {
    *("adobe", "adobe_transform", "aspect", "background", "chromaticity", "dpi", "duration"),
    *("gamma", "icc_profile", "interlace", "jfif", "jfif_density", "jfif_unit", "jfif_version"),
    *("loop", "progression", "progressive", "srgb", "timestamp", "transparency", "version"),
}
_KEPT = ("icc_profile", "transparency")
_QUALITY = 95


@dataclass(frozen=True)
class Picture:
    content: bytes = field(repr=False)
    #: `png`, `jpeg`, `webp` or `gif`.
    format: str
    width: int
    height: int
    frames: int = 1

    @property
    def media_type(self) -> str:
        return f"image/{self.format}"

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def stream(self) -> io.BytesIO:
        return io.BytesIO(self.content)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.content).decode()

    @property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True)
class PictureHeader:
    #: The longest side, in pixels.
    side: int
    #: Whether it has EXIF or XMP data, which may give its location or its orientation.
    has_metadata: bool
    is_jpeg: bool


def header_of(content: bytes) -> PictureHeader | None:
    """Return None unless it starts as a PNG, JPEG, WebP or GIF. No pixel is decoded."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            has_metadata = not image.info.keys().isdisjoint(("exif", "xmp"))
            return PictureHeader(max(image.size), has_metadata, image.format in ("JPEG", "MPO"))
    except (*_DAMAGED, Image.DecompressionBombError):
        return None


def require_small(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"{name} is over the limit of {limit >> 20} MiB for an image.")


async def verified(name: str, content: bytes) -> Picture:
    require_small(name, len(content), MAX_BYTES)
    return await asyncio.to_thread(_decode, name, content)


def _decode(name: str, content: bytes) -> Picture:
    from PIL import Image, UnidentifiedImageError

    from freehold.reader.parsers.pictures_decoding import orientation_of

    too_many = TooLarge(f"{name} is over the limit of {MAX_PIXELS // 10**6} million pixels.")
    try:
        with _decoding, Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            # Phones write a JPEG with more images after it, which Pillow calls MPO.
            kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
            width, height = image.size
            frames = 1 if kind == "jpeg" else getattr(image, "n_frames", 1)
            if width * height * frames > MAX_PIXELS:
                raise too_many
            image.draft(None, (1, 1))
            image.load()
            turned = orientation_of(image) in (5, 6, 7, 8)
    except Image.DecompressionBombError as error:
        raise too_many from error
    except UnidentifiedImageError as error:
        raise Invalid(f"{name} is not a PNG, JPEG, WebP or GIF image.") from error
    except _DAMAGED as error:
        raise Invalid(f"{name} is a damaged image, or was cut short.") from error
    return Picture(content, kind, *((height, width) if turned else (width, height)), frames)


@contextmanager
def decoded(picture: Picture) -> Iterator["Image"]:
    from PIL import Image

    with _decoding, Image.open(picture.stream, formats=_FORMATS) as image:
        yield image


def side_by_side(pictures: Sequence[Picture]) -> Picture:
    from PIL import Image

    from freehold.reader.parsers.pictures_decoding import upright

    sheet = Image.new("RGB", (_THUMBNAIL * len(pictures), _THUMBNAIL), "white")
    for place, picture in enumerate(pictures):
        with decoded(picture) as image:
            # Pillow cannot shrink 16-bit grey, and would clip it to white.
            small = image.point(lambda v: v / 256).convert("L") if image.mode == "I;16" else image
            small.thumbnail((_THUMBNAIL - 8, _THUMBNAIL - 8))
            small = upright(small.convert("RGBA"), image)
        left, top = ((_THUMBNAIL - side) // 2 for side in small.size)
        sheet.paste(small, (place * _THUMBNAIL + left, top), small)
    sheet.save(saved := io.BytesIO(), "JPEG")
    return Picture(saved.getvalue(), "jpeg", *sheet.size)


def without_metadata(picture: Picture) -> Picture:
    """Return the picture upright and encoded again, or unchanged if it has no metadata."""
    from PIL import ImageSequence

    with decoded(picture) as image:
        image.load()  # A PNG can have text after its pixels.
        if image.info.keys() <= _HARMLESS:
            return picture
        options: dict[str, Any] = {"quality": _QUALITY}
        if picture.frames > 1:
            frames = [frame.convert("RGBA") for frame in ImageSequence.Iterator(image)]
            durations = [frame.info.get("duration", 100) for frame in frames]
            first, *rest = map(_bare, frames)
            options |= {"save_all": True, "append_images": rest, "duration": durations, "loop": 0}
        else:
            first = _bare(image)
        options |= {key: first.info[key] for key in _KEPT if key in first.info}
        first.save(saved := io.BytesIO(), picture.format, **options)
    return Picture(saved.getvalue(), picture.format, *first.size, picture.frames)


def _bare(image: "Image") -> "Image":
    from freehold.reader.parsers.pictures_decoding import upright

    turned = upright(image.copy(), image)
    turned.info = {key: image.info[key] for key in _KEPT if key in image.info}
    return turned
