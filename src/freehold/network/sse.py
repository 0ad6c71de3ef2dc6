"""Read server-sent events. Each `data` line is taken as a whole event, as model servers mean it."""

from collections.abc import AsyncIterable, AsyncIterator


class LineBuffer:
    """Collects chunks of bytes, and gives them back as whole lines without their newline."""

    def __init__(self) -> None:
        self.unfinished = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self.unfinished += chunk
        if b"\n" not in chunk:
            return []
        *lines, rest = bytes(self.unfinished).split(b"\n")
        self.unfinished = bytearray(rest)
        return lines


def field_of(line: bytes) -> tuple[bytes, bytes]:
    """Return a line's field name and its value. The name is empty for a comment."""
    name, _, value = line.partition(b":")
    return name, value.strip()


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[tuple[str, bytes]]:
    """Yield each event's name, which may be empty, and its data."""
    lines, event = LineBuffer(), ""
    async for chunk in chunks:
        for name, value in map(field_of, lines.feed(chunk)):
            if name == b"event":
                event = value.decode()
            elif name == b"data":
                yield event, value
                event = ""
