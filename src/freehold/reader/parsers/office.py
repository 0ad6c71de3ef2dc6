"""Documents in the formats of office programs."""

from collections.abc import Iterator

import anydoc

from .parts import Job, Part


def read(content: bytes, job: Job) -> Iterator[Part]:
    yield anydoc.to_markdown_bytes(content)
