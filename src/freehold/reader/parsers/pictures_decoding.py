"""Decode a picture as a viewer shows it: upright, in sRGB, and with eight bits a channel."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import cast

from PIL import Image, ImageCms, ImageStat, UnidentifiedImageError

from .parts import Unreadable, needs_extra

#: The largest photos that phones take have 200 million.
MAX_PIXELS = 250_000_000
MAX_PAGES = 2000

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "AVIF", "TIFF", "BMP")
_ORIENTATION_TAG, _SUBFILE_TYPE, _IS_PREVIEW = 0x0112, 254, 1
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_NEARLY_WHITE = 235


def opened(content: bytes) -> Image.Image:
    """Read the picture's header. Its pixels are decoded when they are first needed."""
    Image.MAX_IMAGE_PIXELS = None  # `render` has a limit of its own, with a clear message.
    formats = list(_FORMATS)
    if content[4:8] == b"ftyp" and content[8:11] != b"avi":
        if find_spec("pillow_heif") is None:
            raise Unreadable(f"it is a HEIC photo, which {needs_extra('photos')}")
        from pillow_heif.as_plugin import register_heif_opener

        register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
        formats.append("HEIF")
    try:
        return Image.open(io.BytesIO(content), formats=formats)
    except UnidentifiedImageError:
        raise Unreadable("it is not a picture, or it is damaged") from None


def pages_of(image: Image.Image) -> list[int]:
    """Return the frames that are pictures of their own, with the main one first."""
    main, count = image.tell(), getattr(image, "n_frames", 1)
    if image.format not in ("TIFF", "HEIF"):
        return [main]
    if count > MAX_PAGES:
        raise Unreadable(f"it has more than {MAX_PAGES:,} pages")
    frames = [main, *(frame for frame in range(count) if frame != main)]
    return [frame for frame in frames if not _is_preview(image, frame)] or [main]


def is_animation(image: Image.Image) -> bool:
    return image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)


def is_long(image: Image.Image) -> bool:
    """Return whether it is like a scrolled screenshot, which is illegible if it is shrunk whole."""
    width, height = image.size
    if orientation_of(image) in (5, 6, 7, 8):
        width, height = height, width
    return height > max(3 * width, 3000)


def render(image: Image.Image, side: int) -> Image.Image:
    """Return the current frame in RGB or RGBA, without metadata, and no longer than `side`."""
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(f"it has more than {MAX_PIXELS // 10**6} million pixels")
    width, height = _true_size(image)
    scale = min(1, side / max(width, height))
    # A JPEG can be decoded at a half, a quarter or an eighth of its size, which is far quicker.
    image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
    # Loading a TIFF turns it, so its size and orientation are asked for afterwards.
    image.load()
    width, height = _true_size(image)
    scale = min(1, side / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    pixels = _with_eight_bits(image).resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    pixels = upright(_in_srgb(pixels, image.info.get("icc_profile")), image)
    pixels.info = {}
    return pixels


def upright(pixels: Image.Image, original: Image.Image) -> Image.Image:
    """Turn pixels as the original's EXIF says. `exif_transpose` fails on a tag of a wrong type."""
    orientation = orientation_of(original)
    return pixels.transpose(_TURNS[orientation]) if orientation in _TURNS else pixels


def flattened(pixels: Image.Image) -> Image.Image:
    """Remove transparency, on white or, for a white drawing that would vanish, on dark grey."""
    if pixels.mode != "RGBA":
        return pixels
    visible = ImageStat.Stat(pixels.convert("L"), pixels.getchannel("A"))
    is_white = visible.count[0] > 0 and visible.mean[0] > _NEARLY_WHITE
    ground = Image.new("RGB", pixels.size, "#333333" if is_white else "white")
    ground.paste(pixels, mask=pixels)
    return ground


def strips_of(pixels: Image.Image) -> Iterator[Image.Image]:
    """Cut a long picture at its plainest rows, so that no line of text is cut through."""
    import numpy

    top, tallest = 0, max(2 * pixels.width, 1500)
    while pixels.height - top > tallest:
        earliest = top + tallest * 4 // 5
        band = pixels.crop((0, earliest, pixels.width, top + tallest)).convert("L")
        bottom = top + tallest - 1 - int(numpy.asarray(band).std(axis=1)[::-1].argmin())
        yield pixels.crop((0, top, pixels.width, bottom))
        top = bottom
    yield pixels.crop((0, top, pixels.width, pixels.height))


def _is_preview(image: Image.Image, frame: int) -> bool:
    if image.format != "TIFF":
        return False
    image.seek(frame)
    return bool(image.getexif().get(_SUBFILE_TYPE, 0) & _IS_PREVIEW)


def orientation_of(image: Image.Image) -> int:
    """Return the EXIF orientation. As in viewers, unreadable EXIF means no rotation."""
    with suppress(SyntaxError, ValueError, struct.error):
        if isinstance(found := image.getexif().get(_ORIENTATION_TAG), int):
            return found
    return 1


def _true_size(image: Image.Image) -> tuple[float, float]:
    """Return the size with square pixels. A fax has half as many rows to the inch as columns."""
    across, down = map(float, image.info.get("dpi", (1, 1)) if image.format == "TIFF" else (1, 1))
    is_squashed = down > 0 and 1.5 < across / down < 2.5
    return image.width, image.height * (across / down if is_squashed else 1)


def _with_eight_bits(image: Image.Image) -> Image.Image:
    """Return it in L, RGB, RGBA or CMYK. Pillow's own conversion clips deep grey to white."""
    if image.mode.startswith("I;16"):
        return image.convert("I").point(lambda value: value / 257).convert("L")
    if image.mode in ("I", "F"):
        numbers = image.convert("F")
        least, most = cast("tuple[float, float]", numbers.getextrema())
        factor = 255 / (most - least or 1)
        return numbers.point(lambda value: (value - least) * factor).convert("L")
    if image.has_transparency_data:
        return image.convert("RGBA")
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _in_srgb(pixels: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert to sRGB, since models ignore colour profiles. A damaged profile is ignored."""
    mode = "RGBA" if pixels.mode == "RGBA" else "RGB"
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            source = io.BytesIO(profile)
            if found := ImageCms.profileToProfile(pixels, source, srgb, outputMode=mode):
                return found
    return pixels.convert(mode)
