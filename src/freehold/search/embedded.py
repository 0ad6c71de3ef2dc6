"""A small model in a process of its own, which starts when it is first needed."""

import asyncio
import base64
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import orjson

from freehold.errors import ModelError
from freehold.models.local.download import HUB_ENVIRONMENT
from freehold.processes.child import Child
from freehold.search.profiles import Profile

IDLE_SECONDS = 1800

_RETRY_SECONDS = 60
_MAX_CHARACTERS = 8000

log = logging.getLogger(__name__)


class Embedded:
    def __init__(self, home: Path, profile: Profile) -> None:
        self.profile = profile
        self._folder = home / "models" / f"{profile.name}-{profile.revision[:8]}"
        self._log = home / "models" / f"{profile.name}.log"
        self._child: Child | None = None
        self._turn = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None
        self._failure: tuple[float, str] | None = None
        self._tasks: set[asyncio.Task[bytes]] = set()

    @property
    def is_fetched(self) -> bool:
        return self._folder.exists()

    async def encode(self, inputs: Sequence[str | tuple[str, str]]) -> bytes:
        """A row of 32-bit floats for each. A caller that gives up does not stop a download."""
        cut = [
            i[:_MAX_CHARACTERS] if isinstance(i, str) else [t[:_MAX_CHARACTERS] for t in i]
            for i in inputs
        ]
        self._tasks.add(task := asyncio.create_task(self._encode(orjson.dumps(cut))))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        child, self._child = self._child, None
        if child:
            await child.stop()

    async def _encode(self, line: bytes) -> bytes:
        async with self._turn:
            if self._idle:
                self._idle.cancel()
            if self._child is None or self._child.process.returncode is not None:
                await self._start()
            assert self._child
            if (reply := await self._child.ask(line)) is None:
                raise ModelError(f"{self.profile.name} stopped. See models/{self._log.name}.")
            if not self.profile.stays:
                self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._rest)
            return base64.b64decode(reply["rows"])

    async def _start(self) -> None:
        if self._failure and time.monotonic() < self._failure[0]:
            raise ModelError(self._failure[1])
        if not self.is_fetched:
            log.info("Downloading %s from the model hub, for search.", self.profile.repository)
        orders = vars(self.profile) | {"folder": str(self._folder)}
        self._child = await Child.start(
            "freehold.search.encoder_process",
            orders,
            HUB_ENVIRONMENT,
            self._log,
        )
        if "ready" not in (first := await self._child.ask(None) or {}):
            await self._child.stop()
            reason = first.get("failed", f"see models/{self._log.name}")
            self._failure = (
                time.monotonic() + _RETRY_SECONDS,
                f"{self.profile.name} cannot be loaded: {reason}",
            )
            raise ModelError(self._failure[1])

    def _rest(self) -> None:
        child, self._child = self._child, None
        if child and child.process.stdin:
            child.process.stdin.close()
