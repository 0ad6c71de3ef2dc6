"""Small upright copies of pictures, also of those that a browser cannot show."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Response

from freehold.app import App
from freehold.errors import Invalid, TooLarge
from freehold.reader.parsers.kinds import HEAD_BYTES
from freehold.reader.reader import MAX_FILE_BYTES, parser_for
from freehold.runs.decisions import Principal
from freehold.server.api.library.files import get_file
from freehold.server.api.library.workspaces import InnerPath, workspace_of
from freehold.server.inputs import Id
from freehold.server.requests import AppDep, Caller, new_router

library = new_router("/api", "library")
chats = new_router("/api/chats/{id}", "chats")

Side = Annotated[int, Query(ge=1, le=2048, description="The longest side, in pixels")]

_DEFAULT_SIDE = 320
_AS_JPEG: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"image/jpeg": {}}}},
}


@library.get("/files/{id}/thumbnail", **_AS_JPEG)
async def file_thumbnail(
    id: Id, person: Caller, app: AppDep, size: Side = _DEFAULT_SIDE
) -> Response:
    file = await get_file(id, person, app)
    head = await app.library.content(file, 0, min(file.size, HEAD_BYTES))
    _require_picture(file.name, head, file.size)
    return await _thumbnail(app, person, file.name, await app.library.content(file), size)


@chats.get("/workspace/thumbnail", **_AS_JPEG)
async def workspace_thumbnail(
    id: Id, path: InnerPath, person: Caller, app: AppDep, size: Side = _DEFAULT_SIDE
) -> Response:
    workspace = await workspace_of(app, person, id)

    def read() -> bytes:
        with workspace.reading(workspace.resolve(path)) as file:
            head, length = file.read(HEAD_BYTES), file.seek(0, 2)
            _require_picture(path, head, length)
            file.seek(0)
            return file.read(length)

    return await _thumbnail(app, person, path, await asyncio.to_thread(read), size)


def _require_picture(name: str, head: bytes, size: int) -> None:
    if parser_for(name, head) != "pictures":
        raise Invalid(f"{name} is not a picture.")
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")


async def _thumbnail(app: App, person: Principal, name: str, content: bytes, side: int) -> Response:
    picture = await app.photos.thumbnail(person.account.id, name, content, side)
    headers = {"Cross-Origin-Resource-Policy": "same-origin"}
    return Response(picture.content, media_type=picture.media_type, headers=headers)
