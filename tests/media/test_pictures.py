"""Images as cameras and editors save them."""

import asyncio
import struct

import pytest

from freehold.media.images import pictures
from tests.support.images import opened, picture


def test_an_approval_shows_a_turned_photo_whose_other_tags_have_the_wrong_type():
    turned = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + resolution + bytes(4)
    photo = asyncio.run(pictures.verified("a", picture(size=(400, 100), kind="jpeg", exif=exif)))
    sheet = opened(pictures.side_by_side([photo]).content)
    assert sheet.getpixel((160, 20))[1] < 20 < 240 < sheet.getpixel((20, 160))[1]


@pytest.mark.parametrize("kind", ["png", "webp"])
def test_unreadable_metadata_does_not_make_an_image_damaged(kind):
    whole = asyncio.run(pictures.verified("a", picture(kind=kind, exif=b"Exif\0\0not exif")))
    assert opened(pictures.side_by_side([whole]).content).getpixel((160, 160))[1] < 20
