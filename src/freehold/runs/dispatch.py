"""The execution engine. DBOS knows that a run needs a worker, and nothing else about it."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from freehold.runs import status
from freehold.store.database import Database, after_commit

Advance = Callable[[str, int], Coroutine[None, None, None]]

_NAME = "freehold"
#: Background runs have workers of their own, so that they never take the last one.
_QUEUE, _BACKGROUND = "runs", "background"
_WORKFLOW = "advance"
# DBOS's default is a hash of the code, which would strand queued runs at every upgrade.
_VERSION = "1"

log = logging.getLogger(__name__)


class Dispatch:
    def __init__(self, database: Database, concurrency: int) -> None:
        self._engine = database.engine
        self._concurrency = concurrency
        self._client = DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_NAME,
            lazy=True,
        )
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._closing = False

    async def start(self, advance: Advance) -> None:
        """Begin to take runs, among them those that a crash left behind."""
        DBOS(
            config={
                "name": _NAME,
                "application_version": _VERSION,
                "executor_id": "local",
                "system_database_engine": self._engine,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "max_executor_threads": 32,
                "notification_listener_polling_interval_sec": 0.5,
                "log_level": "WARNING",
            }
        )
        # Its tracebacks belong in the log file, not on the operator's terminal.
        logging.getLogger("dbos").handlers.clear()
        logging.getLogger("dbos").propagate = True

        # The ledger counts crashes, and gives up in a way that the owner can see.
        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None)
        async def workflow(run_id: str, ticket: int) -> None:
            if not self._closing:
                await self._run(advance, run_id, ticket)
            if self._closing:
                await asyncio.Future()  # Stay pending, to be recovered at the next start.

        DBOS.launch()
        for queue, seconds in ((_QUEUE, 1), (_BACKGROUND, 5)):
            await DBOS.register_queue_async(
                queue, worker_concurrency=self._concurrency, polling_interval_sec=seconds
            )

    def enqueue(self, tx: sa.Connection, run_id: str, ticket: int) -> None:
        background, others = status.place_in_line(tx, run_id)
        queue = _BACKGROUND if background else _QUEUE
        self._client.enqueue_in_transaction(
            tx,
            {
                "workflow_name": _WORKFLOW,
                "queue_name": queue,
                # One person's hundredth run comes after another's first.
                "priority": 1 + others,
                "workflow_id": f"{run_id}.{ticket}",
                "app_version": _VERSION,
            },
            run_id,
            ticket,
        )
        after_commit(tx, lambda: self._wake(queue))

    def interrupt(self, run_id: str) -> None:
        for task, working_on in self._tasks.items():
            if working_on == run_id:
                task.cancel()

    async def stop(self) -> None:
        self._closing = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        # It joins threads that may be waiting on this event loop, so it cannot run on it.
        with ThreadPoolExecutor(1) as thread:
            await asyncio.wrap_future(thread.submit(DBOS.destroy, destroy_registry=True))

    async def _run(self, advance: Advance, run_id: str, ticket: int) -> None:
        # Its own task can be cancelled for Stop. Its own context keeps it out of the workflow's
        # body, where DBOS would refuse a transactional enqueue.
        task = asyncio.create_task(advance(run_id, ticket), context=contextvars.Context())
        self._tasks[task] = run_id
        await asyncio.wait([task])
        if len(self._tasks) >= self._concurrency:
            # DBOS frees the slot only once the workflow has returned.
            asyncio.get_running_loop().call_later(0.02, self._wake, _QUEUE, _BACKGROUND)
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("Run %s cannot go on: %s", run_id, error, exc_info=error)

    def _wake(self, *queues: str) -> None:
        for queue in () if self._closing else queues:
            DBOS.wake_queue(queue)
