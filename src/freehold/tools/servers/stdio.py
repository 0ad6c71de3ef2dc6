"""An MCP server that is a program: started in the sandbox, and spoken to line by line."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from freehold.cluster.background import cancel_and_wait
from freehold.errors import FreeholdError, TooLarge, Unanswered
from freehold.services import Services
from freehold.tools.servers.web import MAX_REPLY_BYTES, OVERSIZED, replace_lone_surrogates
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Launch, kill, read_tail

Fail = Callable[[Exception], object]

_STDERR_CHARACTERS = 600


@asynccontextmanager
async def transport(
    services: Services, folder: Workspace, launch: Launch, fail: Fail
) -> AsyncIterator[Any]:
    """Start the server. The SDK's transport would leak our environment and take endless lines."""
    process = await services.sandbox.start(folder, launch)
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    errors = asyncio.create_task(_stderr_tail(process))
    reading = asyncio.create_task(_read(process, received, errors, fail))
    tasks = [errors, reading, asyncio.create_task(_write(process, to_send))]
    try:
        with received, incoming, outgoing, to_send:
            yield incoming, outgoing
    finally:
        kill(process)
        if launch.proxy:
            launch.proxy.close()
        await cancel_and_wait(tasks)
        await process.communicate()


async def _read(
    process: asyncio.subprocess.Process,
    received: MemoryObjectSendStream[SessionMessage | Exception],
    errors: asyncio.Task[str],
    fail: Fail,
) -> None:
    assert process.stdout
    pending, since_a_message = bytearray(), 0
    while chunk := await process.stdout.read(1 << 16):
        pending += chunk
        since_a_message += len(chunk)
        if since_a_message > MAX_REPLY_BYTES:
            fail(TooLarge(OVERSIZED))
            return
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        # Many servers print a greeting, or a stray line of their own, between messages.
        for line in (line for line in lines if b'"jsonrpc"' in line and line.lstrip()[:1] == b"{"):
            try:
                mended = replace_lone_surrogates(bytes(line))
                message = jsonrpc_message_adapter.validate_json(mended, by_name=False)
            except ValueError:
                fail(FreeholdError("it sent something that is not MCP"))
                return
            since_a_message = len(pending)
            await received.send(SessionMessage(message))
    await asyncio.wait([errors], timeout=1)
    said = errors.result() if errors.done() else ""
    fail(Unanswered(f"its program ended, saying: {said}" if said else "its program ended"))


async def _write(
    process: asyncio.subprocess.Process, to_send: MemoryObjectReceiveStream[SessionMessage]
) -> None:
    assert process.stdin
    async for said in to_send:
        with suppress(OSError):  # The reader reports its end.
            line = said.message.model_dump_json(by_alias=True, exclude_unset=True)
            process.stdin.write(f"{line}\n".encode())
            await process.stdin.drain()


async def _stderr_tail(process: asyncio.subprocess.Process) -> str:
    kept = await read_tail(process.stderr, 4 * _STDERR_CHARACTERS)
    # Keep only whole lines, since a secret that was cut in two could not be masked.
    first = 1 if len(kept) == 4 * _STDERR_CHARACTERS else 0
    lines = kept.decode(errors="replace").splitlines()[first:]
    return " ".join(" ".join(lines[-3:]).split())
