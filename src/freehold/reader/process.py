"""Run the parsers on one file, in the sandbox and within the limits on time and memory."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from freehold.errors import Invalid, TooLarge
from freehold.settings.stores import KnowledgeSettings
from freehold.workspace import mounts
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import PATH, Launch, Sandbox, kill, read_tail

Message = dict[str, Any]

_PARSERS = Path(__file__).with_name("parsers")
_MOUNT = Path("/reader")
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
_MAX_MESSAGE_BYTES = 192 << 20
_NO_PASSWORDS = " Do not type it here. Save a copy without one, and add that."


async def messages(
    sandbox: Sandbox, limits: KnowledgeSettings, request: Message, content: bytes
) -> AsyncGenerator[Message]:
    """Yield the parsers' messages. Only time spent waiting for them counts against their limit."""
    memory = min(limits.convert_memory_mib, sandbox.limits.memory_mib) << 20
    with tempfile.TemporaryDirectory() as folder:
        process = await _start(sandbox, Path(folder))
        assert process.stdin
        assert process.stdout
        header = request | {"memory": memory, "size": len(content)}
        process.stdin.write(orjson.dumps(header) + b"\n")
        pipes_done = asyncio.gather(_send(process.stdin, content), read_tail(process.stderr))
        seconds_left = float(limits.convert_seconds)
        try:
            while True:
                began = time.monotonic()
                async with asyncio.timeout(seconds_left):
                    line = await _read_line(process.stdout)
                seconds_left -= time.monotonic() - began
                message = orjson.loads(line)
                if "done" in message:
                    return
                if "failed" in message:
                    remedy = _NO_PASSWORDS if message["failed"] == "it has a password" else ""
                    raise Invalid(f"It cannot be read: {message['failed']}.{remedy}")
                yield message
        except TimeoutError:
            raise TooLarge(f"Reading it took over {limits.convert_seconds} seconds.") from None
        except (asyncio.IncompleteReadError, orjson.JSONDecodeError):
            raise Invalid("It cannot be read: its reader crashed, or ran out of memory.") from None
        finally:
            if process.returncode is None:
                kill(process)
            await asyncio.gather(pipes_done, read_tail(process.stdout), process.wait())


async def _start(sandbox: Sandbox, folder: Path) -> asyncio.subprocess.Process:
    argv = [sys.executable, "-P", "-s", "-m", _PARSERS.name]
    if sandbox.problem is None:
        launch = Launch(
            argv,
            environment=_ENVIRONMENT | {"PYTHONPATH": str(_MOUNT)},
            readable=mounts.of_program(sys.executable)[1],
            binds={str(_MOUNT / _PARSERS.name): str(_PARSERS)},
            keeps_stdin_open=True,
        )
        return await sandbox.start(Workspace(folder), launch)
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    places = {"PYTHONPATH": str(_PARSERS.parent), "PATH": PATH, "TMPDIR": str(folder)}
    return await asyncio.create_subprocess_exec(
        *argv, env=_ENVIRONMENT | places, cwd=folder, start_new_session=True, **pipes
    )


async def _read_line(stream: asyncio.StreamReader) -> bytes:
    """Read a line, which may be far longer than the stream's own buffer."""
    line = bytearray()
    while len(line) < _MAX_MESSAGE_BYTES:
        try:
            return bytes(line + await stream.readuntil(b"\n"))
        except asyncio.LimitOverrunError as error:
            line += await stream.readexactly(error.consumed)
    raise TooLarge(f"A part of it is over the limit of {_MAX_MESSAGE_BYTES >> 20} MiB.")


async def _send(stream: asyncio.StreamWriter, content: bytes) -> None:
    with suppress(OSError):
        for at in range(0, len(content), 1 << 20):
            stream.write(content[at : at + (1 << 20)])
            await stream.drain()
    stream.close()
