"""Photos as phones and scanners save them. Upright, each is red above blue."""

import base64
import io

from PIL import Image, ImageDraw, ImageFont

from freehold.models.apis.request import images_in

CAMERA = "SecretCam"
#: It is stored on its side, and its EXIF names the camera.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAADMAAgAAAAAB+AABAAAAAAAAADoAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADA"
    "aXBjbwAAAHhodmNDAQNwAAAAAAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAr"
    "QgEBA3AAAAMAkAAAAwAAAwAeoBAgQWW6kkprm4CGgwIAAAMAMgAAAwACEGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAAB"
    "AA0ABoAAAAAUaXNwZQAAAAAAAACAAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEF"
    "gQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAHVtZGF0AAAALygBrwngIzaiP//70X3//tzHof61s5BT/xVQ"
    "sv/+tgx9/qSwf/8gnkYVX//t+ArOAAAABkV4aWYAAE1NACoAAAAIAAIBDwACAAAACgAAACYBEgADAAAAAQAGAAAAAAAA"
    "U2VjcmV0Q2FtAA=="
)
TEN_BIT_HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWl4AAAAAG1pZjFoZWl4bWlhZgAAAVRtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAACJpbG9jAAAAAERAAAEAAQAAAAABeAABAAAAAAAAADAAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABo"
    "dmMxAAAAAA5waXRtAAAAAAABAAAA1GlwcnAAAAC1aXBjbwAAAHZodmNDAQQIAAAAAAAAAAAAHvAA/P36+gAADwNgAAEA"
    "F0ABDAH//wQIAAADAJ24AAADAAAeugJAYQABACpCAQEECAAAAwCduAAAAwAAHqAggIE2W6kkprm4CGgwIAAAAwMgAAAD"
    "ACFiAAEAB0QBwXKwIkAAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAIAAAAAQcGl4aQAAAAADCgoK"
    "AAAAF2lwbWEAAAAAAAAAAQABBIECAwQAAAA4bWRhdAAAACwoAa8J4CE5e8///dtn//+BC3If2QBp0HNyu9D//05vg7/g"
    "mZf/+tf1PMHubA=="
)


def saved(image, kind, **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def red_above_blue(size=(64, 128)):
    image = Image.new("RGB", size, "blue")
    image.paste("red", (0, 0, size[0], size[1] // 2))
    return image


def on_its_side(image, kind="JPEG", **options):
    """Save it as a phone does that was held upright, with its make and its place."""
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, CAMERA
    exif.get_ifd(0x8825)[1] = "N"
    return saved(image.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, **options)


def written(text, size=(700, 200)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((30, 60), text, "black", ImageFont.load_default(44))
    return image


def shown_in(request):
    """Return the content of each image in a request to a model."""
    addresses = [address for message in request["messages"] for address in images_in(message)]
    return [base64.b64decode(address.partition(",")[2]) for address in addresses]


def size_if_upright_and_bare(content):
    image = Image.open(io.BytesIO(content))
    assert image.format in ("JPEG", "PNG")
    assert not image.getexif()
    assert CAMERA.encode() not in content
    for share, colour in ((0.1, (255, 0, 0)), (0.9, (0, 0, 255))):
        for across in (0.1, 0.9):
            found = image.getpixel((int(image.width * across), int(image.height * share)))
            assert max(abs(a - b) for a, b in zip(found, colour, strict=True)) < 40, found
    return image.size
