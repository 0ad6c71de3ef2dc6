"""Send a stored file so that it can be resumed, and can never run in the app's origin."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import quote

from fastapi import HTTPException, Request
from fastapi.responses import StreamingResponse

Reader = Callable[[int, int], Awaitable[AsyncIterator[bytes]]]

_INLINE = re.compile(r"image/(png|jpeg|gif|webp|avif)|(audio|video)/[\w.-]+|application/pdf")
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")


def disposition(name: str, kind: str = "attachment") -> dict[str, str]:
    return {"Content-Disposition": f"{kind}; filename*=UTF-8''{quote(name, safe='')}"}


async def send_file(
    request: Request, name: str, media_type: str, size: int, read: Reader, *, download: bool
) -> StreamingResponse:
    inline = bool(_INLINE.fullmatch(media_type))
    range_header = "" if "if-range" in request.headers else request.headers.get("range", "")
    wanted = _range(range_header, size)
    start, end = wanted or (0, size)
    headers = disposition(name, "inline" if inline and not download else "attachment") | {
        "Accept-Ranges": "bytes",
        "Content-Length": str(end - start),
        "Cross-Origin-Resource-Policy": "same-origin",
    }
    if media_type != "application/pdf":  # Browsers refuse to show one in a sandbox.
        headers["Content-Security-Policy"] = (
            "sandbox; default-src 'none'; img-src 'self'; media-src 'self'"
        )
    if wanted:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    shown_as = media_type if inline else "application/octet-stream"
    return StreamingResponse(await read(start, end), 206 if wanted else 200, headers, shown_as)


def _range(header: str, size: int) -> tuple[int, int] | None:
    """Return the start and end of one simple range. The standard lets us ignore any other form."""
    asked = _RANGE.fullmatch(header)
    if not asked or not (asked[1] or asked[2]) or not size:
        return None
    start = int(asked[1]) if asked[1] else max(0, size - int(asked[2]))
    end = min(size, int(asked[2]) + 1) if asked[1] and asked[2] else size
    if start >= end:
        headers = {"Content-Range": f"bytes */{size}"}
        raise HTTPException(416, f"The file has {size} bytes.", headers)
    return start, end
