"""Read a part of a file, wherever the file is kept."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import BinaryIO

#: Returns a file's bytes from a start up to an end.
ReadRange = Callable[[int, int], Awaitable[bytes]]


def ranges_of(file: BinaryIO) -> ReadRange:
    def read(start: int, end: int) -> bytes:
        file.seek(start)
        return file.read(end - start)

    return lambda start, end: asyncio.to_thread(read, start, end)
