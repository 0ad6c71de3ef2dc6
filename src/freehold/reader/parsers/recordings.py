"""Pass recordings back to Freehold, which transcribes them."""

from collections.abc import Iterator

from .parts import Job, Part, Recording


def read(content: bytes, job: Job) -> Iterator[Part]:
    yield Recording(job.name, content)
