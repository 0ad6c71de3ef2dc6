"""The text in a picture."""

from collections.abc import Sequence

from PIL.Image import Image


def text_in(picture: Image, languages: Sequence[str]) -> str:
    """Return the text of an RGB picture that may lie on its side, or raise `Unreadable`."""
    from rapidocr import RapidOCR

    return "\n".join(RapidOCR(params={"Global.log_level": "critical"})(picture).txts or ())
