"""Photos and other pictures."""

import io
from collections.abc import Iterator

from PIL import Image

from . import ocr
from .parts import Job, Part


def read(content: bytes, job: Job) -> Iterator[Part]:
    yield ocr.text_in(Image.open(io.BytesIO(content)).convert("RGB"), job.languages) + "\n"
