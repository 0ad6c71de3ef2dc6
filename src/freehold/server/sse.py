"""Server-sent events."""

from collections.abc import AsyncIterator

import orjson
from fastapi.responses import JSONResponse, StreamingResponse

HEARTBEAT = b": waiting\n\n"
HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Documented(JSONResponse):
    """As a route's `response_class`, this makes its `response_model` describe each event's data."""

    media_type = "text/event-stream"


def frame(data: object, event: str | None = None, event_id: int | None = None) -> bytes:
    head = (f"id: {event_id}\n" if event_id else "") + (f"event: {event}\n" if event else "")
    return b"%bdata: %b\n\n" % (head.encode(), orjson.dumps(data))


def respond(frames: AsyncIterator[bytes]) -> StreamingResponse:
    return StreamingResponse(frames, headers=HEADERS, media_type="text/event-stream")
