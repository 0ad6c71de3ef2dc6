"""Pass recordings back to Freehold, which transcribes them."""

from collections.abc import Iterator

from .parts import ParseJob, Part, Recording


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    yield Recording(job.name, content)
