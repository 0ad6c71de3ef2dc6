"""The details of picture formats, without a server."""

import base64
import io
import struct

import pytest
from PIL import Image, ImageCms, ImageDraw, ImageOps

from freehold.reader.parsers import pictures
from freehold.reader.parsers.parts import Unreadable
from tests.support.photos import (
    CAMERA,
    on_its_side,
    red_above_blue,
    saved,
    size_if_upright_and_bare,
)


def viewed(content, side=1568, count=10):
    about, *views = pictures.views(content, None, side, 0, count)
    return about, [base64.b64decode(view["content"]) for view in views]


def pixels(content):
    [view] = viewed(content)[1]
    return Image.open(io.BytesIO(view)).convert("RGB")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_each_of_the_eight_orientations_is_undone_once(kind):
    upright = red_above_blue()
    upright.paste("lime", (20, 40, 30, 60))
    for orientation in range(1, 9):
        (turning := upright.copy()).getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
        exif = Image.Exif()
        exif[0x0112] = orientation
        [view] = viewed(saved(ImageOps.exif_transpose(turning), kind, exif=exif))[1]
        assert size_if_upright_and_bare(view) == (64, 128)
        assert Image.open(io.BytesIO(view)).getpixel((25, 50))[1] > 200, "It is mirrored."


def test_unusual_colours_are_shown_as_a_viewer_shows_them():
    photo = red_above_blue()
    for content in (
        saved(photo.convert("CMYK"), "JPEG"),
        saved(photo.convert("CMYK"), "TIFF", compression="tiff_lzw"),
        saved(photo.convert("P"), "BMP"),
        saved(photo.convert("P"), "GIF"),
        saved(photo, "JPEG", exif=b"Exif\0\0not exif", icc_profile=b"not a profile"),
    ):
        assert size_if_upright_and_bare(viewed(content)[1][0]) == (64, 128)
    for mode, kind in (("I;16", "PNG"), ("I;16", "TIFF"), ("I;16B", "TIFF")):
        grey = Image.frombytes(mode, (8, 8), b"\x80\x80" * 64)
        assert pixels(saved(grey, kind)).getpixel((4, 4)) == (128, 128, 128)
    (measured := Image.new("F", (3, 1))).putdata([0.0, 0.25, 1.0])
    assert pixels(saved(measured, "TIFF")).convert("L").tobytes() == bytes([0, 63, 255])


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # With these two primaries exchanged, what is stored as blue is red.
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    [view] = viewed(saved(ImageOps.flip(red_above_blue()), "JPEG", icc_profile=swapped))[1]
    assert size_if_upright_and_bare(view) == (64, 128)
    assert "icc_profile" not in Image.open(io.BytesIO(view)).info


@pytest.mark.parametrize("ink", ["black", "white"])
def test_a_drawing_on_a_transparent_ground_stands_out(ink):
    drawing = Image.new("LA", (20, 20), (0, 0))
    drawing.paste(ink, (5, 5, 15, 15))
    found = pixels(saved(drawing, "PNG"))
    assert abs(found.getpixel((0, 0))[0] - found.getpixel((10, 10))[0]) > 200


def test_only_a_file_of_nothing_but_pixels_keeps_its_bytes():
    for kind in ("JPEG", "PNG"):
        bare = saved(red_above_blue(), kind)
        assert viewed(bare)[1] == [bare]
        assert CAMERA.encode() not in viewed(bare + CAMERA.encode())[1][0]
    assert CAMERA.encode() not in viewed(saved(red_above_blue(), "JPEG", comment=CAMERA))[1][0]


def test_a_fax_has_all_its_pages_in_their_true_shape():
    page = Image.new("1", (200, 140), 1)
    fax = saved(page, "TIFF", save_all=True, append_images=[page] * 2, dpi=(200, 100))
    about, views = viewed(fax)
    assert about["total"] == 3
    assert [Image.open(io.BytesIO(view)).size for view in views] == [(200, 280)] * 3


def test_a_long_screenshot_is_cut_between_its_lines_and_not_shrunk():
    screen = Image.new("RGB", (600, 5000), "white")
    for top in range(10, 4950, 47):
        ImageDraw.Draw(screen).rectangle((50, top, 550, top + 35), "black")
    strips = [Image.open(io.BytesIO(view)) for view in viewed(saved(screen, "PNG"))[1]]
    assert {strip.width for strip in strips} == {600}
    assert sum(strip.height for strip in strips) == 5000
    assert {strip.getpixel((300, 0)) for strip in strips} == {(255, 255, 255)}


def test_the_rest_of_an_animation_is_named_as_not_read():
    first = red_above_blue()
    about, [view] = viewed(saved(first, "GIF", save_all=True, append_images=[ImageOps.flip(first)]))
    assert about["omissions"] == ["all but the first frame of the animation"]
    assert size_if_upright_and_bare(view) == (64, 128)


def test_too_many_pixels_are_refused_before_any_is_decoded():
    small = saved(red_above_blue(), "BMP")
    with pytest.raises(Unreadable, match="more than 250 million pixels"):
        viewed(small[:18] + struct.pack("<ii", 30_000, 30_000) + small[26:])


def test_a_photo_that_is_cut_short_is_not_shown_in_part():
    with pytest.raises(OSError, match="truncated"):
        viewed(on_its_side(red_above_blue((640, 1280)))[:-2000])
