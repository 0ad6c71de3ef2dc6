import asyncio
import io

import pytest
from PIL import Image

from freehold.media.images.pictures import verified, without_metadata
from tests.support.images import BLUE, RED, saved


@pytest.mark.parametrize(
    ("kind", "mode", "frames"),
    [("png", "RGBA", 1), ("png", "P", 1), ("jpeg", "CMYK", 1), ("webp", "RGB", 2), ("gif", "P", 2)],
)
def test_the_pixels_and_frames_stay_and_the_words_go(kind, mode, frames):
    exif = Image.Exif()
    exif[0x010E] = "Elm Street"
    first, second = (Image.new("RGB", (8, 6), colour).convert(mode) for colour in (RED, BLUE))
    more = {"save_all": True, "append_images": [second]} if frames > 1 else {}
    content = saved(first, kind, exif=exif, comment="Elm Street", xmp=b"Elm Street", **more)
    assert b"Elm" in content
    bare = without_metadata(asyncio.run(verified("It", content))).content
    assert b"Elm" not in bare
    with Image.open(io.BytesIO(bare)) as image:
        assert (image.format.lower(), getattr(image, "n_frames", 1)) == (kind, frames)
        assert image.convert("RGB").getpixel((3, 3)) == pytest.approx(RED, abs=8)
