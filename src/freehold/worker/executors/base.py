"""What both executors share: the asyncio tasks in which this process works on runs."""

import asyncio
import contextvars
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Coroutine
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from freehold.cluster import current
from freehold.cluster.background import cancel_and_wait
from freehold.cluster.node import Node
from freehold.errors import Unavailable
from freehold.runs import status
from freehold.runs.journal import Journal

#: Works on a run, given its id and ticket, until the run ends or must wait.
Advance = Callable[[str, int], Coroutine[None, None, None]]

#: A run that raised an error out of its worker is left alone for this long.
_BROKEN_SECONDS = 600

log = logging.getLogger(__name__)


class Job(NamedTuple):
    run_id: str
    #: The sequence number of the event that put the run in need of a worker.
    ticket: int


def fair_rank(owners_last: int, being_served: int) -> int:
    """Return a new job's place in its queue, where the lowest goes first.

    Each of an owner's jobs ranks one after the last, so one person's hundredth job waits for
    another's first. No job ranks before those being served, so a trickle cannot starve a backlog.
    """
    return max(owners_last + 1, being_served)


class Executor(ABC):
    """Decides when, and in which process, a run that needs a worker gets one.

    Interactive and background runs each have `concurrency` workers in a process, so background
    work never takes the last one. A job may be delivered twice, since only one claim succeeds.
    """

    _advance: Advance
    _journal: Journal

    def __init__(self, node: Node, concurrency: int) -> None:
        #: Runs wait for this, so that whatever observes them misses none.
        self.ready = asyncio.Event()
        self._node, self._database, self._concurrency = node, node.database, concurrency
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[Job, asyncio.Task[None]] = {}
        self._broken: set[Job] = set()

    @abstractmethod
    def enqueue(
        self, tx: sa.Connection, run_id: str, ticket: int, node_id: str | None = None
    ) -> None:
        """Have the run worked on if `tx` commits. With `node_id`, only that process takes it."""

    async def start(self, advance: Advance, journal: Journal) -> None:
        """Begin to take runs, including those that a crash or a restore left unfinished."""
        self._advance, self._journal = advance, journal
        await self._enqueue_missing()

    def interrupt(self, run_ids: Collection[str]) -> list[asyncio.Task[None]]:
        """Cancel this process's work on these runs, and return the tasks that were cancelled."""
        tasks = [task for job, task in self._tasks.items() if job.run_id in run_ids]
        return [task for task in tasks if task.cancel()]

    async def drained(self) -> None:
        """Wait until no run is left here. In a draining process each leaves after its step."""
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def stop(self) -> None:
        self._node.begin_draining()
        await cancel_and_wait(self._tasks.values())

    def _runs_without_a_job(self, tx: sa.Connection) -> list[str]:
        return status.needing_a_worker(tx)

    async def _enqueue_missing(self) -> None:
        for run_id in await self._database.read(self._runs_without_a_job):
            try:
                await self._database.write(self._journal.requeue, run_id)
            except Unavailable:
                raise
            except Exception:
                # One damaged run must not keep the others, or the server, from starting.
                log.exception("Run %s cannot go on; see freehold.log.", run_id)

    def _begin(self, job: Job) -> asyncio.Task[None] | None:
        """Start a task for the job, unless it has one or this process should not take it."""
        if self._node.draining or job in self._tasks or job in self._broken:
            return None
        # The empty context keeps the task out of any workflow, inside which DBOS would refuse a
        # transactional enqueue.
        task = asyncio.create_task(self._run(job), context=contextvars.Context())
        self._tasks[job] = task
        task.add_done_callback(partial(self._forget, job))
        return task

    async def _run(self, job: Job) -> None:
        current.run_id.set(job.run_id)
        await self.ready.wait()
        if not self._node.draining:
            await self._advance(*job)

    def _forget(self, job: Job, task: asyncio.Task[None]) -> None:
        del self._tasks[job]
        if not task.cancelled() and (error := task.exception()):
            self._broken.add(job)
            self._loop.call_later(_BROKEN_SECONDS, self._broken.discard, job)
            log.error("Run %s cannot go on: %s", job.run_id, error, exc_info=error)
