"""A model's process, which starts when it is needed and ends when it is not."""

import asyncio
from importlib.util import find_spec
from pathlib import Path

import orjson

from freehold.errors import Invalid, ModelError, TooLarge, Unavailable
from freehold.ledger.events import Json
from freehold.models.local.download import HUB_ENVIRONMENT
from freehold.processes.child import Child

IDLE_SECONDS = 600

_FAILURES = {"invalid": Invalid, "too_large": TooLarge, "failed": ModelError}
# Threads that spin while they wait take the CPU from the chat model.
_ENVIRONMENT = HUB_ENVIRONMENT | {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}


def require_installed(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise Unavailable(
            "Speech is not installed. Run scripts/run, or in the clone: pip install '.[speech]'"
        )


class Worker:
    def __init__(self, home: Path, name: str) -> None:
        self._name, self._log = name, home / "models" / f"{name}.log"
        self._child: Child | None = None
        self._turn = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[Json]] = set()

    async def ask(self, **request: object) -> Json:
        """Callers take turns. One that gives up does not stop a download, or leave its reply."""
        await self._turn.acquire()
        self._tasks.add(task := asyncio.create_task(self._ask(request)))
        task.add_done_callback(self._done)
        return await asyncio.shield(task)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        child, self._child = self._child, None
        if child:
            await child.stop()

    async def _ask(self, request: Json) -> Json:
        if self._idle:
            self._idle.cancel()
        if self._child is None or not self._child.is_alive:
            module = f"freehold.media.speech.{self._name}_process"
            self._child = await Child.start(module, {}, _ENVIRONMENT, self._log)
        line = orjson.dumps(request, default=list)
        try:
            reply = await self._child.ask(line)
        except ValueError:
            # It is too long or not JSON. The rest of it would be taken for the next caller's.
            reply = None
        if reply is None:
            await self._child.stop()
            raise ModelError(f"{self._name.title()} stopped. See models/{self._log.name}.")
        for key in reply.keys() & _FAILURES:
            raise _FAILURES[key](reply[key])
        return reply

    def _done(self, task: asyncio.Task[Json]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()
        self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._rest)
        self._turn.release()

    def _rest(self) -> None:
        child, self._child = self._child, None
        if child and child.process.stdin:
            child.process.stdin.close()
