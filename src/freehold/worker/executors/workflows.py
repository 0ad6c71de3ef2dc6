"""The executor for PostgreSQL, where every job is a DBOS workflow in one of DBOS's queues.

DBOS does the ordering and the limits. This module adds what it lacks: waking the queues of other
processes, and recovering the workflows of a process that has gone.
"""

import asyncio
import contextvars
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from freehold.cluster import nodes
from freehold.cluster.node import Node
from freehold.errors import Unavailable
from freehold.runs import status
from freehold.runs.journal import Journal
from freehold.store.database import after_commit
from freehold.worker.executors.base import Advance, Executor, Job, fair_rank

_APPLICATION, _WORKFLOW = "freehold", "advance"
#: DBOS's default is a hash of the code, which would strand queued runs at every upgrade.
_VERSION = "1"
_INTERACTIVE, _BACKGROUND = "runs", "background"
#: Each process also has a queue of its own, for the runs that need its browser or its command.
_OF_NODE = "node-"
_TIDY_SECONDS, _DELETED_AT_ONCE = 30, 200
#: A workflow that has returned is of use only to an operator who looks into a fault.
_KEPT = timedelta(hours=1)

#: The columns of DBOS's documented status table that its API cannot aggregate.
_workflows = sa.table(
    "workflow_status",
    *map(sa.column, ("workflow_uuid", "status", "queue_name", "executor_id", "authenticated_user")),
    sa.column("priority", sa.Integer),
    schema="dbos",
).c
# The statuses are written into the SQL, so that PostgreSQL can use DBOS's partial index.
_IS_ACTIVE = sa.text("status IN ('ENQUEUED', 'PENDING')")
_IS_PENDING = _workflows.status == "PENDING"


class WorkflowExecutor(Executor):
    def __init__(self, node: Node, concurrency: int) -> None:
        super().__init__(node, concurrency)
        self._client = DBOSClient(
            system_database_engine=self._database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            lazy=True,
        )
        self._queues = [_INTERACTIVE, _BACKGROUND, _OF_NODE + node.id]
        self._is_launched = False
        self._tidying = AsyncExitStack()

    def enqueue(
        self, tx: sa.Connection, run_id: str, ticket: int, node_id: str | None = None
    ) -> None:
        owner_id, is_background = status.owner_and_urgency(tx, run_id)
        queue = _OF_NODE + node_id if node_id else _shared_queue(is_background)
        self._client.enqueue_in_transaction(
            tx,
            {
                "workflow_name": _WORKFLOW,
                "workflow_id": f"{run_id}.{ticket}.{secrets.token_hex(4)}",
                "app_version": _VERSION,
                "queue_name": queue,
                "priority": _rank(tx, queue, owner_id),
                "authenticated_user": owner_id,
            },
            run_id,
            ticket,
            is_background,
        )
        after_commit(tx, partial(self._announce, queue, node_id))

    async def start(self, advance: Advance, journal: Journal) -> None:
        self._advance = advance
        await self._launch()
        self._node.bus.on("queued", self._wake)
        self._node.on_loss.append(self._recover)
        # This comes before any queue is woken, so that interrupted runs keep their places.
        await self._recover()
        await super().start(advance, journal)
        await self._tidying.enter_async_context(self._node.run_as_leader("queue", self._keep_tidy))

    async def stop(self) -> None:
        self._is_launched = False
        await self._tidying.aclose()
        await super().stop()
        # DBOS joins threads that may be waiting on this event loop, so it cannot be stopped on it.
        with ThreadPoolExecutor(1) as thread:
            await asyncio.wrap_future(thread.submit(DBOS.destroy, destroy_registry=True))

    async def _launch(self) -> None:
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": self._node.id,
                "system_database_engine": self._database.engine,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "max_executor_threads": 32,
                "log_level": "WARNING",
            }
        )
        # Its tracebacks belong in the log file, and not on the operator's terminal.
        logging.getLogger("dbos").handlers.clear()
        logging.getLogger("dbos").propagate = True

        # The ledger counts crashes, and gives up in a way that the owner can see.
        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None)
        async def workflow(run_id: str, ticket: int, is_background: bool) -> None:
            await self._work_on(Job(run_id, ticket), _shared_queue(is_background))

        DBOS.listen_queues(self._queues)
        DBOS.launch()
        for queue in self._queues:
            await DBOS.register_queue_async(queue, worker_concurrency=self._concurrency)
        self._is_launched = True

    async def _work_on(self, job: Job, queue: str) -> None:
        """This is the body of every workflow."""
        if task := self._begin(job):
            await asyncio.wait([task])
        if self._node.draining:
            await self._give_back(queue)
        elif len(self._tasks) + 1 >= self._concurrency:
            # DBOS frees the worker only once it has recorded that the workflow returned.
            for seconds in (0.02, 0.2):
                self._loop.call_later(seconds, self._wake, queue)

    async def _give_back(self, queue: str) -> None:
        """Leave the current workflow to another process. DBOS cannot stop taking new ones."""
        if self._is_launched and self._node.takers:
            workflow_ids = [DBOS.workflow_id or ""]
            resume = partial(self._client.resume_workflows, workflow_ids, queue_name=queue)
            await asyncio.to_thread(contextvars.Context().run, resume)
            self._announce(queue)
        await asyncio.Future()  # Returning would mark it as done.

    def _announce(self, queue: str, node_id: str | None = None) -> None:
        """Wake a queue in one process. The others find the job at their next poll, in a second."""
        if node_id is None:
            takers = self._node.takers
            # A server has requests to answer too, and a command soon ends.
            preferred = (
                [one.id for one in takers if one.role == "worker"]
                or [one.id for one in takers if one.role == "serve" and one.id == self._node.id]
                or [one.id for one in takers if one.role == "serve"]
            )
            node_id = secrets.choice(preferred or [self._node.id])
        if node_id == self._node.id:
            self._wake(queue)
        else:
            self._node.bus.tell("queued", queue, to=node_id)

    def _wake(self, queue: str) -> None:
        if self._is_launched:
            DBOS.wake_queue(queue)

    async def _recover(self) -> None:
        """Put the workflows of processes that have gone back in the shared queues."""

        def recover() -> None:
            with self._database.reading() as tx:
                alive = [member.id for member in nodes.alive(tx)]
                taken = sa.select(_workflows.executor_id).where(_IS_ACTIVE, _IS_PENDING).distinct()
                gone = tx.scalars(taken.where(_workflows.executor_id.not_in(alive))).all()
                stranded = sa.select(_workflows.workflow_uuid).where(
                    _IS_ACTIVE,
                    _workflows.queue_name.startswith(_OF_NODE),
                    _workflows.queue_name.not_in([_OF_NODE + node_id for node_id in alive]),
                )
                stranded_ids = list(tx.scalars(stranded))
            if gone:
                DBOS.recover_workflows(list(gone))
            if stranded_ids:
                DBOS.resume_workflows(stranded_ids, queue_name=_INTERACTIVE)
            for queue in (_INTERACTIVE, _BACKGROUND):
                self._wake(queue)

        await self._in_a_thread(recover)

    def _runs_without_a_job(self, tx: sa.Connection) -> list[str]:
        active = tx.scalars(sa.select(_workflows.workflow_uuid).where(_IS_ACTIVE))
        with_a_job = {workflow_id.partition(".")[0] for workflow_id in active}
        return [run_id for run_id in status.needing_a_worker(tx) if run_id not in with_a_job]

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            # A workflow returns without its run's ending if the worker met an error.
            await self._enqueue_missing()
            await self._in_a_thread(self._delete_unused)

    def _delete_unused(self) -> None:
        """Delete the workflows that returned a while ago, and the queues of processes now gone."""
        before = datetime.now(UTC) - _KEPT
        while finished := DBOS.list_workflows(
            status="SUCCESS",
            end_time=before.isoformat(),
            limit=_DELETED_AT_ONCE,
            load_input=False,
            load_output=False,
        ):
            DBOS.delete_workflows([workflow.workflow_id for workflow in finished])
        names = [queue.name for queue in DBOS.list_queues() if queue.name.startswith(_OF_NODE)]
        with self._database.reading() as tx:
            in_use = {_OF_NODE + member.id for member in nodes.alive(tx)}
        for name in set(names) - in_use:
            DBOS.delete_queue(name)

    async def _in_a_thread(self, work: Callable[[], None]) -> None:
        if not self._is_launched:  # The loop's threads belong to DBOS, and end with it.
            return
        try:
            await asyncio.to_thread(work)
        except sa.exc.DBAPIError as error:
            raise Unavailable("Cannot use the database's queue.") from error


def _shared_queue(is_background: bool) -> str:
    return _BACKGROUND if is_background else _INTERACTIVE


def _rank(tx: sa.Connection, queue: str, owner_id: str) -> int:
    priority = _workflows.priority
    owners_last, last_started, first = tx.execute(
        sa.select(
            sa.func.max(priority).filter(_workflows.authenticated_user == owner_id),
            sa.func.max(priority).filter(_IS_PENDING),
            sa.func.min(priority),
        ).where(_IS_ACTIVE, _workflows.queue_name == queue)
    ).one()
    return fair_rank(owners_last or 0, last_started or first or 0)
