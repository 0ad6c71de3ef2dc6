"""Receive files, only after their sender is known, and never hold them in memory."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from freehold.errors import DiskFull, Invalid, TooLarge
from freehold.library.library import MAX_FILE_BYTES, TOO_LARGE
from freehold.store.disk import Disk

_FORM_BYTES = 256 << 10
#: Starlette keeps a smaller file in memory, and writes a larger one to the home's `tmp/`.
_SPOOLED_BYTES = 1 << 20
_NO_ROOM = (
    "Freehold's disk is too full to take this file. Delete files, or ask an admin to free some "
    "space."
)


def documented(*fields: str, required: tuple[str, ...] = ("file",)) -> dict[str, Any]:
    """Return an upload route's `openapi_extra`. The first required field holds the file.

    A route that has one reads its own body.
    """
    properties = {required[0]: {"type": "string", "format": "binary"}}
    properties |= {field: {"type": "string"} for field in fields}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[tuple[UploadFile, FormData]]:
    async with form_of(request, MAX_FILE_BYTES, TOO_LARGE, files=1, fields=8) as form:
        if not isinstance(file := form.get("file"), UploadFile):
            raise Invalid("Send multipart/form-data, with the file in a field named file.")
        yield file, form


@asynccontextmanager
async def form_of(
    request: Request, max_bytes: int, too_large: str, *, files: int, fields: int
) -> AsyncIterator[FormData]:
    """Parse a multipart form. `max_bytes` limits the size of all its files together."""
    max_bytes += _FORM_BYTES
    if (length := int(request.headers.get("content-length", 0))) > max_bytes:
        raise TooLarge(too_large)
    home, size = request.app.state.app.home, 0

    async def receive_within_limits() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > max_bytes:
            raise TooLarge(too_large)
        # The disk needs room for the rest of the upload, and then for the stored copy.
        whole = max(length, size)
        if whole > _SPOOLED_BYTES and 2 * whole - size > Disk.of(home).spare:
            raise DiskFull(_NO_ROOM)
        return message

    try:
        form = await Request(request.scope, receive_within_limits).form(
            max_files=files, max_fields=fields
        )
    except ValueError as error:
        raise Invalid(f"The form is malformed: {error}.") from error
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise DiskFull(_NO_ROOM) from error
    try:
        yield form
    finally:
        await form.close()
