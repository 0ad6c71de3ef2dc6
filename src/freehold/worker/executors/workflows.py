"""The executor for PostgreSQL, where every job is a DBOS workflow in one of DBOS's queues.

DBOS does the ordering and the limits. This module adds what it lacks: waking the queues of other
processes, and recovering the workflows of a process that has gone.
"""

import asyncio
import contextvars
import logging
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

import psycopg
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
_CLEANUP_SECONDS, _DELETED_AT_ONCE = 30, 200
#: A finished workflow is kept this long, for an operator who looks into a fault.
_KEPT = timedelta(hours=1)
_RETRY_SECONDS = 0.25
_UNUSABLE = "Cannot use the database's queue."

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


class _WaitingPool(sa.NullPool):
    """Lends DBOS the database's connections, and waits while none can or should be had.

    After a failed connection DBOS would sleep for up to 90 seconds, and its queues would stand
    still long after an outage. A process whose lease has lapsed must take no workflows either.
    """

    def __init__(self, node: Node, may_wait: Callable[[], bool]) -> None:
        super().__init__(node.database.engine.raw_connection)
        self._node, self._may_wait = node, may_wait

    def connect(self) -> sa.PoolProxiedConnection:
        while True:
            try:
                if self._node.has_lease or not self._may_wait():
                    return self._node.database.engine.raw_connection()
            except (psycopg.OperationalError, sa.exc.TimeoutError) as error:
                if not self._may_wait():
                    raise Unavailable(_UNUSABLE) from error  # DBOS retries only the driver's.
            time.sleep(_RETRY_SECONDS)


class WorkflowExecutor(Executor):
    def __init__(self, node: Node, concurrency: int) -> None:
        super().__init__(node, concurrency)
        shared, pool = self._database.engine, _WaitingPool(node, lambda: self._is_launched)
        self._is_launched = False
        self._engine = sa.Engine(pool, shared.dialect, shared.url, hide_parameters=True)
        self._client = DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            lazy=True,
        )
        self._queues = [_INTERACTIVE, _BACKGROUND, _OF_NODE + node.id]
        self._cleanup = AsyncExitStack()

    def enqueue(
        self, tx: sa.Connection, run_id: str, ticket: int, node_id: str | None = None
    ) -> None:
        owner_id, is_background = status.owner_and_background(tx, run_id)
        shared_queue = _BACKGROUND if is_background else _INTERACTIVE
        queue = _OF_NODE + node_id if node_id else shared_queue
        self._client.enqueue_in_transaction(
            tx,
            {
                "workflow_name": _WORKFLOW,
                "workflow_id": f"{run_id}.{ticket}.{secrets.token_hex(4)}",
                "app_version": _VERSION,
                "queue_name": queue,
                "priority": _rank(tx, queue, owner_id, run_id),
                "authenticated_user": owner_id,
            },
            run_id,
            ticket,
            queue,
        )
        after_commit(tx, partial(self._announce, queue, node_id))

    async def start(self, advance: Advance, journal: Journal) -> None:
        self._advance, self._journal = advance, journal
        await self._launch()
        self._node.bus.on("queued", self._on_queued)
        self._node.on_missed_messages.append(partial(self._wake, *self._queues))
        self._node.on_heartbeat.append(self._recover)
        # This comes before any queue is woken, so that interrupted runs keep their places.
        await self._recover()
        await self._enqueue_missing()
        self._wake(*self._queues)
        await self._cleanup.enter_async_context(
            self._node.run_as_leader("queue", self._clean_up_forever)
        )

    async def stop(self) -> None:
        self._is_launched = False
        await self._cleanup.aclose()
        await super().stop()
        # DBOS has made its own threads the loop's default, and they end with it.
        self._loop.set_default_executor(ThreadPoolExecutor())
        await asyncio.to_thread(DBOS.destroy, destroy_registry=True)

    async def _launch(self) -> None:
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": self._node.id,
                "system_database_engine": self._engine,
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
        async def workflow(run_id: str, ticket: int, queue: str) -> None:
            await self._work_on(Job(run_id, ticket), queue)

        DBOS.listen_queues(self._queues)
        DBOS.launch()
        for queue in self._queues:
            await DBOS.register_queue_async(queue, worker_concurrency=self._concurrency)
        self._is_launched = True

    async def _work_on(self, job: Job, queue: str) -> None:
        if workflow := asyncio.current_task():
            # DBOS frees the worker as this task ends, but would fill it only at its next poll.
            workflow.add_done_callback(lambda _: self._wake(queue))
        if task := self._begin(job):
            await asyncio.wait([task])
        if self._node.draining:
            await self._requeue_workflow(queue)

    async def _requeue_workflow(self, queue: str) -> None:
        """Leave the current workflow to another process. DBOS cannot stop taking new ones.

        A job that needs this very process would only come back, so it waits until this one is gone.
        """
        while self._is_launched and not self._node.available_members:  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_SECONDS)
        if self._is_launched and not queue.startswith(_OF_NODE):
            resume = partial(self._client.resume_workflow, DBOS.workflow_id or "")
            await asyncio.to_thread(contextvars.Context().run, resume)
            self._announce(queue)
        await asyncio.Future()  # Returning would mark it as done.

    def _announce(self, queue: str, node_id: str | None = None) -> None:
        """Wake a queue in one process. The others find the job at their next poll, in a second."""
        if node_id is None:
            available_members = self._node.available_members
            # A server has requests to answer too, and a command soon ends.
            preferred = (
                [one.id for one in available_members if one.role == "worker"]
                or [
                    one.id
                    for one in available_members
                    if one.role == "serve" and one.id == self._node.id
                ]
                or [one.id for one in available_members if one.role == "serve"]
            )
            node_id = secrets.choice(preferred or [self._node.id])
        if node_id == self._node.id:
            self._wake(queue)
        else:
            self._node.bus.notify("queued", queue, to=node_id)

    def _on_queued(self, queue: str) -> None:
        """The sender learns only at its next heartbeat that this process has begun to drain."""
        if self._node.draining and not queue.startswith(_OF_NODE):
            self._announce(queue)
        else:
            self._wake(queue)

    def _wake(self, *queues: str) -> None:
        if self._is_launched and not self._node.draining:
            for queue in queues:
                DBOS.wake_queue(queue)

    async def _recover(self) -> None:
        """Put the work of processes that have gone back in the shared queues."""
        executor_ids, stranded_ids = await self._database.read(_orphaned_work)
        if executor_ids:
            await self._in_a_thread(partial(DBOS.recover_workflows, executor_ids))
            self._announce(_INTERACTIVE)
            self._announce(_BACKGROUND)
        if stranded_ids:
            await self._in_a_thread(partial(DBOS.cancel_workflows, stranded_ids))
            await self._enqueue_missing()

    def _runs_without_a_job(self, tx: sa.Connection) -> list[str]:
        active = tx.scalars(sa.select(_workflows.workflow_uuid).where(_IS_ACTIVE))
        with_a_job = {workflow_id.partition(".")[0] for workflow_id in active}
        return [run_id for run_id in status.needing_a_worker(tx) if run_id not in with_a_job]

    async def _clean_up_forever(self) -> None:
        while True:
            await asyncio.sleep(_CLEANUP_SECONDS)
            # A workflow returns without its run's ending if the worker met an error.
            await self._enqueue_missing()
            await self._in_a_thread(self._delete_unused)

    def _delete_unused(self) -> None:
        """Delete the workflows that finished a while ago, and the queues of processes now gone."""
        while finished := DBOS.list_workflows(
            status=["SUCCESS", "ERROR", "CANCELLED"],
            end_time=(datetime.now(UTC) - _KEPT).isoformat(),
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

    async def _in_a_thread(self, work: Callable[[], object]) -> None:
        try:
            if self._is_launched:
                await asyncio.to_thread(work)
        except sa.exc.DBAPIError as error:
            raise Unavailable(_UNUSABLE) from error


def _orphaned_work(tx: sa.Connection) -> tuple[list[str], list[str]]:
    """Return the gone processes that still have workflows, and the workflows in their queues."""
    executor, queue = _workflows.executor_id, _workflows.queue_name
    has_gone = _IS_PENDING & nodes.is_gone(executor)
    is_stranded = queue.startswith(_OF_NODE) & nodes.is_gone(sa.func.replace(queue, _OF_NODE, ""))
    return (
        list(tx.scalars(sa.select(executor).where(_IS_ACTIVE, has_gone).distinct())),
        list(tx.scalars(sa.select(_workflows.workflow_uuid).where(_IS_ACTIVE, is_stranded))),
    )


def _rank(tx: sa.Connection, queue: str, owner_id: str, run_id: str) -> int:
    """Return a job's fair rank. A run that its worker is handing on keeps the rank that it has."""
    priority = _workflows.priority
    own, owners_last, last_started, first = tx.execute(
        sa.select(
            sa.func.min(priority).filter(_workflows.workflow_uuid.startswith(f"{run_id}.")),
            sa.func.max(priority).filter(_workflows.authenticated_user == owner_id),
            sa.func.max(priority).filter(_IS_PENDING),
            sa.func.min(priority),
        ).where(_IS_ACTIVE, _workflows.queue_name == queue)
    ).one()
    return own or fair_rank(owners_last or 0, last_started or first or 0)
