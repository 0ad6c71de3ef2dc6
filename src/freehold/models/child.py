"""Child processes that keep heavy libraries out of the server, and never outlive it.

A child reads one line of JSON, reports lines of JSON, and exits when its input closes.
"""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path

import orjson

from freehold.ledger.events import Json


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process

    @classmethod
    async def start(
        cls, module: str, orders: Json, environment: Mapping[str, str], log: Path
    ) -> "Child":
        log.parent.mkdir(exist_ok=True)
        with log.open("wb") as errors:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                limit=16 << 20,
                env=os.environ | environment,
                # Ctrl+C is for the parent, which ends its children in order.
                start_new_session=True,
            )
        assert process.stdin
        # Orders can hold a key, which a command line would show to every user of the machine.
        process.stdin.write(orjson.dumps(orders) + b"\n")
        return cls(process)

    async def reports(self) -> AsyncIterator[Json]:
        assert self.process.stdout
        async for line in self.process.stdout:
            yield orjson.loads(line)

    async def ask(self, line: bytes | None) -> Json | None:
        """For a child that converses: send a line, and take one report, or None if it has ended."""
        assert self.process.stdin
        assert self.process.stdout
        if line is not None:
            self.process.stdin.write(line + b"\n")
        reply = await self.process.stdout.readline()
        return dict(orjson.loads(reply)) if reply.endswith(b"\n") else None

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.communicate()


class Parent:
    """The child's side."""

    def __init__(self, *, converses: bool = False) -> None:
        """One that converses reads its input itself, and so sees it close."""
        self.orders: Json = orjson.loads(sys.stdin.readline())
        # Libraries print to standard output, which must carry only reports.
        self._reports = os.dup(1)
        os.dup2(2, 1)
        self.lifeline = threading.Thread(target=_exit_with_parent, daemon=True)
        if not converses:
            self.lifeline.start()

    def report(self, **fields: object) -> None:
        with open(self._reports, "wb", closefd=False) as reports:
            reports.write(orjson.dumps(fields) + b"\n")


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)
