"""A child process that holds a model. It starts at the first request, and ends when it is idle."""

import asyncio
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from freehold.errors import Invalid, ModelError, TooLarge
from freehold.ledger.events import Json
from freehold.processes.child import Child, Parent

#: The errors that pass from the child to its caller, by their key in a reply.
_ERRORS = {"invalid": Invalid, "too_large": TooLarge, "failed": ModelError}
#: One job can be several requests, with a pause of up to this length between them.
_PAUSE_SECONDS = 2


@dataclass(eq=False)
class OnDemandProcess:
    """The parent's side. `module` is run as the child, and must call `serve`."""

    module: str
    #: What error messages call it.
    title: str
    log: Path
    #: With None, it stays up until it is closed.
    idle_seconds: float | None
    orders: Json = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    #: For this long after a failed start, requests fail at once with the same message.
    retry_seconds: float = 0

    def __post_init__(self) -> None:
        self._child: Child | None = None
        self._lock = asyncio.Lock()
        self._task: asyncio.Task[Json] | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._failure, self._retry_at = "", 0.0
        self._busy_until = 0.0

    @property
    def is_busy(self) -> bool:
        return self._lock.locked() or time.monotonic() < self._busy_until

    async def ask(self, **request: object) -> Json:
        """Send one request, after any that came before it, and return the reply.

        Cancelling neither stops a download nor leaves the reply for the next caller to read.
        """
        await self._lock.acquire()
        self._task = asyncio.create_task(self._exchange(request))
        self._task.add_done_callback(self._release)
        return await asyncio.shield(self._task)

    async def close(self) -> None:
        while self._task and self._task.cancel():
            await asyncio.wait([self._task])
        child, self._child = self._child, None
        if child:
            await child.stop()

    async def _exchange(self, request: Json) -> Json:
        if self._idle:
            self._idle.cancel()
        child = self._child if self._child and self._child.is_alive else await self._start()
        try:
            reply = await child.ask(orjson.dumps(request, default=list))
        except ValueError:
            # The reply is too long or not JSON, and its rest would reach the next caller.
            reply = None
        if reply is None:
            await child.stop()
            raise ModelError(f"{self.title} stopped. See models/{self.log.name}.")
        for key, error in _ERRORS.items():
            if key in reply:
                raise error(reply[key])
        return reply

    async def _start(self) -> Child:
        if time.monotonic() >= self._retry_at:
            self._child = child = await self._spawn()
            if "ready" in (first := await child.ask(None) or {}):
                return child
            await child.stop()
            reason = first.get("failed", f"see models/{self.log.name}")
            self._failure = f"{self.title} cannot be loaded: {reason}"
            self._retry_at = time.monotonic() + self.retry_seconds
        raise ModelError(self._failure)

    async def _spawn(self) -> Child:
        return await Child.start(self.module, self.orders, self.environment, self.log)

    def _release(self, task: asyncio.Task[Json]) -> None:
        if not task.cancelled():
            task.exception()  # If its caller has gone, asyncio would log it as never retrieved.
        if self.idle_seconds is not None:
            self._idle = asyncio.get_running_loop().call_later(self.idle_seconds, self._unload)
        self._busy_until = time.monotonic() + _PAUSE_SECONDS
        self._lock.release()

    def _unload(self) -> None:
        child, self._child = self._child, None
        if child and child.process.stdin:
            child.process.stdin.close()


def serve(parent: Parent, answer: Callable[[Json], Json]) -> None:
    """Answer the parent's requests, in the child, until the parent closes its input."""
    parent.report(ready=True)
    for line in sys.stdin:
        try:
            parent.report(**answer(orjson.loads(line)))
        except (Invalid, TooLarge, ModelError) as error:
            key = next(key for key, kind in _ERRORS.items() if isinstance(error, kind))
            parent.report(**{key: str(error)})
