"""An MCP server that is a program: started in the sandbox, and spoken to line by line."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from freehold.errors import FreeholdError, TooLarge, Unanswered
from freehold.home import located
from freehold.network.proxy import Proxy
from freehold.services import Services
from freehold.settings.servers import McpSettings
from freehold.tools.servers.server import MAX_REPLY_BYTES
from freehold.tools.servers.web import OVERSIZED, without_half_characters
from freehold.workspace import mounts
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import PATH, Launch, kill

Fail = Callable[[Exception], object]

_LAST_WORDS = 600
_NOT_MOUNTED = ("/proc", "/dev", "/sys")

log = logging.getLogger(__name__)


def launch_of(
    name: str, settings: McpSettings, environment: dict[str, str], services: Services
) -> Launch:
    """It sees its own program, the paths among its arguments, and those in the settings."""

    def absolute(path: str) -> Path:
        return located(services.home, path)

    async def note(host: str, port: int, addresses: list[str]) -> None:
        log.info(
            "The tool server %s %s %s:%d.",
            name,
            "reached" if addresses else "was refused",
            host,
            port,
        )

    first, *arguments = settings.command or []
    program, readable = mounts.of_program(str(absolute(first)) if "/" in first else first)
    search = [path for path in readable if path.endswith("/bin")]
    for number, word in enumerate(arguments):
        with suppress(OSError, RuntimeError):  # Most arguments are no path at all.
            path = absolute(word)
            named = path.is_file() or (word[:1] in ("/", "~") and path.is_dir() and path.name)
            if named and not any(map(path.is_relative_to, _NOT_MOUNTED)):
                arguments[number] = str(path)
                readable.append(str(path))
    return Launch(
        [program, *arguments],
        proxy=Proxy(services.egress, note) if settings.network == "public" else None,
        host_network=settings.network == "host",
        environment={"PATH": ":".join([*search, PATH])} | environment,
        readable=[*readable, *(str(absolute(path)) for path in settings.mounts)],
        writable=[str(absolute(path)) for path in settings.writable],
        converses=True,
    )


@asynccontextmanager
async def transport(
    services: Services, folder: Workspace, launch: Launch, fail: Fail
) -> AsyncIterator[Any]:
    """The SDK's own passes our environment on, and would take a line of any length."""
    process = await services.sandbox.start(folder, launch)
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_say = anyio.create_memory_object_stream[SessionMessage]()
    errors = asyncio.create_task(_last_words(process))
    tasks = [
        errors,
        *map(asyncio.create_task, (_read(process, heard, errors, fail), _write(process, to_say))),
    ]
    try:
        with heard, incoming, outgoing, to_say:
            yield incoming, outgoing
    finally:
        kill(process)
        if launch.proxy:
            launch.proxy.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await process.communicate()


async def _read(
    process: asyncio.subprocess.Process,
    heard: MemoryObjectSendStream[SessionMessage | Exception],
    errors: asyncio.Task[str],
    fail: Fail,
) -> None:
    assert process.stdout
    pending, since_a_message = bytearray(), 0
    while chunk := await process.stdout.read(1 << 16):
        pending += chunk
        if (since_a_message := since_a_message + len(chunk)) > MAX_REPLY_BYTES:
            fail(TooLarge(OVERSIZED))
            return
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        # Many servers print a greeting, or a stray line of their own, between messages.
        for line in (line for line in lines if b'"jsonrpc"' in line and line.lstrip()[:1] == b"{"):
            try:
                mended = without_half_characters(bytes(line))
                message = jsonrpc_message_adapter.validate_json(mended, by_name=False)
            except ValueError:
                fail(FreeholdError("it sent something that is not MCP"))
                return
            since_a_message = len(pending)
            await heard.send(SessionMessage(message))
    await asyncio.wait([errors], timeout=1)
    said = errors.result() if errors.done() else ""
    fail(Unanswered(f"its program ended{f', saying: {said}' if said else ''}"))


async def _write(
    process: asyncio.subprocess.Process, to_say: MemoryObjectReceiveStream[SessionMessage]
) -> None:
    assert process.stdin
    async for said in to_say:
        with suppress(OSError):  # The reader reports its end.
            line = said.message.model_dump_json(by_alias=True, exclude_unset=True)
            process.stdin.write(f"{line}\n".encode())
            await process.stdin.drain()


async def _last_words(process: asyncio.subprocess.Process) -> str:
    assert process.stderr
    kept = b""
    while chunk := await process.stderr.read(1 << 16):
        kept = (kept + chunk)[-4 * _LAST_WORDS :]
    # Whole lines only, as a secret that was cut in two could not be masked.
    lines = kept.decode(errors="replace").splitlines()[len(kept) == 4 * _LAST_WORDS :]
    return " ".join(" ".join(lines[-3:]).split())
