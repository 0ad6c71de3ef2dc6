"""Routes for the files and the terminal of a chat's workspace."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import Query, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, ValidationError

from freehold.accounts import people
from freehold.app import App
from freehold.chats.queries import get_chat
from freehold.cluster.background import cancel_and_wait
from freehold.errors import FreeholdError
from freehold.library import filetypes
from freehold.library.filetypes import FileType
from freehold.library.records import File
from freehold.machines.terminals import RemoteTerminal
from freehold.reader.preview import Part, Preview, ranges_of
from freehold.runs.decisions import Principal
from freehold.server.api.chats import labels_of_chat
from freehold.server.api.library.files import Offset, transcriber
from freehold.server.downloads import send_file
from freehold.server.inputs import Id, Input
from freehold.server.requests import AppDep, Caller, identify, new_router, refuse_other_sites
from freehold.store.schema import Page
from freehold.workspace.files import Entry, Workspace
from freehold.workspace.terminal import Terminal

router = new_router("/api/chats/{id}", "chats")

_RECHECK_SECONDS = 5

InnerPath = Annotated[str, Query(min_length=1, max_length=1024, pattern=r"^[^\x00]+$")]


class Publication(Input):
    path: str = Field(max_length=1024, pattern=r"^[^\x00]+$")


class TerminalSize(BaseModel):
    rows: int = Field(ge=1, le=1000)
    columns: int = Field(ge=1, le=1000)


async def workspace_of(app: App, person: Principal, chat_id: str) -> Workspace:
    """Return a chat's workspace for reading, as it is now, whichever machine last changed it."""
    name, account_name = await _names_of(app, person, chat_id)
    await app.holds.refresh(name)
    return app.workspaces.of(name, account_name)


async def _names_of(app: App, person: Principal, chat_id: str) -> tuple[str, str]:
    """Return the names of a chat's workspace, and of the account that it belongs to."""
    chat = await app.database.read(get_chat, person.account.id, chat_id)
    person.account.require("workspace")
    account = await app.database.read(people.get, chat.account_id or person.account.id)
    return chat.workspace_id, account.name


@router.get("/workspace")
async def list_workspace(id: Id, person: Caller, app: AppDep, path: InnerPath = ".") -> Page[Entry]:
    workspace = await workspace_of(app, person, id)
    return Page(items=await asyncio.to_thread(lambda: workspace.entries(workspace.resolve(path))))


@router.delete("/workspace", status_code=204)
async def delete_from_workspace(id: Id, path: InnerPath, person: Caller, app: AppDep) -> None:
    """Delete a file, a link or a whole folder. The path `.` empties the workspace."""
    await app.holds.remove_path(*await _names_of(app, person, id), path)


@router.get("/workspace/content", response_class=StreamingResponse)
async def download_working_copy(
    id: Id, path: InnerPath, request: Request, person: Caller, app: AppDep, download: bool = False
) -> StreamingResponse:
    workspace = await workspace_of(app, person, id)
    real, name = await asyncio.to_thread(workspace.resolve, path), PurePosixPath(path).name
    with workspace.reading(real) as file:
        size = file.seek(0, 2)
        found = await filetypes.identify(name, file)

    async def chunks(start: int, end: int) -> AsyncIterator[bytes]:
        with workspace.reading(real) as file:
            file.seek(start)
            while chunk := await asyncio.to_thread(file.read, min(end - file.tell(), 1 << 20)):
                yield chunk

    async def read(start: int, end: int) -> AsyncIterator[bytes]:
        return chunks(start, end)

    name = filetypes.with_suffix(name, found.suffix)
    return await send_file(request, name, found.media_type, size, read, download=download)


@router.get("/workspace/type")
async def identify_working_copy(id: Id, path: InnerPath, person: Caller, app: AppDep) -> FileType:
    workspace = await workspace_of(app, person, id)
    with workspace.reading(await asyncio.to_thread(workspace.resolve, path)) as file:
        return await filetypes.identify(PurePosixPath(path).name, file)


@router.get("/workspace/text")
async def read_working_copy(
    id: Id,
    path: InnerPath,
    person: Caller,
    app: AppDep,
    offset: Offset = 0,
    transcribe: bool = False,
) -> Part:
    """Return a part of the file's text, as a model would read it."""
    workspace, transcribe_audio = await workspace_of(app, person, id), None
    if transcribe:
        labels = await app.database.read(labels_of_chat, app, person, id)
        transcribe_audio = transcriber(app, person, labels.data_class)
    real = await asyncio.to_thread(workspace.resolve, path)
    with workspace.reading(real) as file:
        size, read = file.seek(0, 2), ranges_of(file)
        return await Preview(app.reader, real, size, read, transcribe_audio, workspace).part(offset)


@router.post("/workspace/publish")
async def publish(id: Id, given: Publication, person: Caller, app: AppDep) -> File:
    """Copy a file into one's own library, with the chat's labels."""
    workspace = await workspace_of(app, person, id)
    labels = await app.database.read(labels_of_chat, app, person, id)
    with workspace.reading(await asyncio.to_thread(workspace.resolve, given.path)) as source:
        name = PurePosixPath(given.path).name
        return await app.library.add(person.account, name, source, "private", labels)


@router.websocket("/terminal")
async def terminal(id: Id, socket: WebSocket) -> None:
    app: App = socket.app.state.app

    async def authorize() -> tuple[str, str]:
        refuse_other_sites(socket)
        person = await identify(socket, "chats")
        name, account_name = await _names_of(app, person, id)
        labels = await app.database.write(app.chats.share_labels, person, id)
        if labels.data_class == "local-only":
            await app.commands.take_offline(app.workspaces.of(name))
        return name, account_name

    async def current_grants() -> list[str]:
        return [*(await identify(socket, "chats")).account.grants]

    async def recheck_access(grants: list[str]) -> None:
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            await authorize()
            if {*grants} - {*await current_grants()}:  # The shell may have a brand pack mounted.
                raise FreeholdError("Your grants have changed. Open the terminal again.")

    await socket.accept()
    with suppress(WebSocketDisconnect, RuntimeError):  # Starlette raises either on a disconnect.
        try:
            names, grants = await authorize(), await current_grants()
            async with app.terminals.open(*names, grants) as shell:
                work = [
                    asyncio.create_task(_send_output(shell, socket)),
                    asyncio.create_task(_receive_input(socket, shell)),
                    asyncio.create_task(recheck_access(grants)),
                ]
                try:
                    done, _ = await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
                    done.pop().result()
                finally:
                    await cancel_and_wait(work)
        except FreeholdError as error:
            await socket.send_bytes(f"\r\n{error}\r\n".encode())
        await socket.close()


async def _send_output(shell: Terminal | RemoteTerminal, socket: WebSocket) -> None:
    while data := await shell.read():
        await socket.send_bytes(data)
        await asyncio.sleep(0)  # A command that never stops printing must not hold the loop.


async def _receive_input(socket: WebSocket, shell: Terminal | RemoteTerminal) -> None:
    with suppress(OSError):
        while (message := await socket.receive())["type"] == "websocket.receive":
            await shell.write(message.get("bytes") or b"")
            with suppress(ValidationError):
                size = TerminalSize.model_validate_json(message.get("text") or "")
                shell.resize(size.rows, size.columns)
