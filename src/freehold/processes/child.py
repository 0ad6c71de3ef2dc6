"""Child processes that keep heavy libraries out of the server, and never outlive it.

A child reads one line of JSON, reports lines of JSON, and exits when its input closes.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import orjson

from freehold.ledger.events import Json

_ENVIRONMENT = {
    # onnxruntime reads this as it is imported, before it could be told in any other way.
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # The hub's Xet client would keep a cache and logs of its own outside the home.
    "HF_HUB_DISABLE_XET": "1",
}
# The shell becomes the program, and leaves behind a watcher that ends the whole group.
_WATCHED = 'exec 3<&0; (read _ <&3; kill -KILL 0) >&- 2>&- & exec "$@" >&2 </dev/null 3<&-'


class Child:
    def __init__(self, process: asyncio.subprocess.Process, *, leads_group: bool) -> None:
        self.process = process
        self._leads_group = leads_group

    @classmethod
    async def start(
        cls, module: str, orders: Json, environment: Mapping[str, str], log: Path
    ) -> "Child":
        process = await _spawn([sys.executable, "-P", "-m", module], environment, log)
        assert process.stdin
        # Orders can hold a key, which a command line would show to every user of the machine.
        process.stdin.write(orjson.dumps(orders) + b"\n")
        return cls(process, leads_group=False)

    @classmethod
    async def start_program(
        cls, command: Sequence[str], environment: Mapping[str, str], log: Path
    ) -> "Child":
        """Start a program that knows nothing of Freehold. It and its children end with us."""
        process = await _spawn(["/bin/sh", "-c", _WATCHED, "sh", *command], environment, log)
        return cls(process, leads_group=True)

    @property
    def is_alive(self) -> bool:
        return self.process.returncode is None

    async def was_killed(self) -> bool:
        """Wait until it has ended, and return whether another process or the kernel ended it."""
        code = await self.process.wait()
        # A script that wraps the real program passes a signal on as 128 and its number.
        return any(code in (-number, 128 + number) for number in (signal.SIGKILL, signal.SIGTERM))

    async def reports(self) -> AsyncIterator[Json]:
        assert self.process.stdout
        async for line in self.process.stdout:
            yield orjson.loads(line)

    async def ask(self, line: bytes | None) -> Json | None:
        """Send a line, if given. Return the next report, or None if the child has ended."""
        assert self.process.stdin
        assert self.process.stdout
        if line is not None:
            self.process.stdin.write(line + b"\n")
        reply = await self.process.stdout.readline()
        return dict(orjson.loads(reply)) if reply.endswith(b"\n") else None

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            if self._leads_group:
                os.killpg(self.process.pid, signal.SIGKILL)
            elif self.is_alive:
                # `Process.kill` can reap one that has just ended, which asyncio then complains of.
                os.kill(self.process.pid, signal.SIGKILL)
        await self.process.communicate()


async def _spawn(
    command: Sequence[str], environment: Mapping[str, str], log: Path
) -> asyncio.subprocess.Process:
    log.parent.mkdir(exist_ok=True)
    with log.open("wb") as errors:
        return await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=errors,
            limit=16 << 20,
            env={**os.environ, **_ENVIRONMENT, **environment},
            # Ctrl+C is for the parent, which ends its children in order.
            start_new_session=True,
        )


class Parent:
    """A child's connection to its parent."""

    def __init__(self, *, keeps_stdin_open: bool = False) -> None:
        """With `keeps_stdin_open`, the child reads further lines itself, and ends when they do."""
        self.orders: Json = orjson.loads(sys.stdin.readline())
        # Libraries print to standard output, which must carry only reports.
        self._reports = os.dup(1)
        os.dup2(2, 1)
        self.exit_watcher = threading.Thread(target=_exit_with_parent, daemon=True)
        if not keeps_stdin_open:
            self.exit_watcher.start()

    def report(self, **fields: object) -> None:
        with open(self._reports, "wb", closefd=False) as reports:
            reports.write(orjson.dumps(fields) + b"\n")


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)
