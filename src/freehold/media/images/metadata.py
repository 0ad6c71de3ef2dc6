"""Remove what an image file says besides its pixels, such as a photo's place or a prompt."""

import io
from typing import TYPE_CHECKING, Any

from freehold.media.images.pictures import Picture, decoded

if TYPE_CHECKING:
    from PIL.Image import Image

#: Pillow's names for what only says how to show the pixels.
_HARMLESS = {
    *("adobe", "adobe_transform", "aspect", "background", "chromaticity", "dpi", "duration"),
    *("gamma", "icc_profile", "interlace", "jfif", "jfif_density", "jfif_unit", "jfif_version"),
    *("loop", "progression", "progressive", "srgb", "timestamp", "transparency", "version"),
}
_KEPT = ("icc_profile", "transparency")
_QUALITY = 95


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
