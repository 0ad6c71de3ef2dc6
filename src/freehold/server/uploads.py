"""Receive one file, only after its sender is known, and never hold it in memory."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from freehold.errors import DiskFull, Invalid, TooLarge
from freehold.library.library import MAX_FILE_BYTES, TOO_LARGE

_MAX_BYTES = MAX_FILE_BYTES + (64 << 10)  # With room for the form around it.


def documented(*fields: str) -> dict[str, Any]:
    """What marks a route as an upload, which reads its own body."""
    properties = {"file": {"type": "string", "format": "binary"}} | {
        f: {"type": "string"} for f in fields
    }
    schema = {"type": "object", "properties": properties, "required": ["file"]}
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[tuple[UploadFile, FormData]]:
    if int(request.headers.get("content-length", 0)) > _MAX_BYTES:
        raise TooLarge(TOO_LARGE)
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > _MAX_BYTES:
            raise TooLarge(TOO_LARGE)
        return message

    try:
        form = await Request(request.scope, counted).form(max_files=1, max_fields=8)
    except ValueError as error:
        raise Invalid(f"The form is malformed: {error}.") from error
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise DiskFull("The home's disk is too full to take this file.") from error
    try:
        if not isinstance(file := form.get("file"), UploadFile):
            raise Invalid("Send multipart/form-data, with the file in a field named file.")
        yield file, form
    finally:
        await form.close()
