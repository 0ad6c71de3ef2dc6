"""Recordings, which are handed back for the speech model."""

from collections.abc import Iterator

from .parts import Job, Part, Recording


def read(content: bytes, job: Job) -> Iterator[Part]:
    yield Recording(job.name, content)
