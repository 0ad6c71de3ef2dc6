"""Server-sent events."""

from collections.abc import AsyncIterator

import orjson
from fastapi.responses import StreamingResponse

HEARTBEAT = b": waiting\n\n"


def frame(data: object, event: str | None = None, event_id: int | None = None) -> bytes:
    head = (f"id: {event_id}\n" if event_id else "") + (f"event: {event}\n" if event else "")
    return b"%bdata: %b\n\n" % (head.encode(), orjson.dumps(data))


def respond(frames: AsyncIterator[bytes]) -> StreamingResponse:
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(frames, headers=headers, media_type="text/event-stream")
