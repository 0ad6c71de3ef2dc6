"""Find each run a worker: a process that has room now, or else DBOS's queue."""

import asyncio
import contextvars
import logging
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from freehold.cluster import current
from freehold.cluster.node import Node
from freehold.cluster.nodes import alive
from freehold.errors import Unavailable
from freehold.runs import holds, status
from freehold.runs.holds import Hold
from freehold.store.database import after_commit

Advance = Callable[[str, int], Coroutine[None, None, None]]

_NAME = "freehold"
#: By whether it is background work, which has workers of its own and so never takes the last one.
_QUEUES = {False: "runs", True: "background"}
_WORKFLOW = "advance"
# DBOS's default is a hash of the code, which would strand queued runs at every upgrade.
_VERSION = "1"
_BROKEN_SECONDS = 600
_TIDY_SECONDS, _TIDIED_AT_ONCE = 600, 200

log = logging.getLogger(__name__)


class Dispatch:
    def __init__(self, node: Node, concurrency: int) -> None:
        self._node, self._database = node, node.database
        self._concurrency = concurrency
        self._client = DBOSClient(
            system_database_engine=self._database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_NAME,
            lazy=True,
        )
        self._loop = asyncio.get_running_loop()
        self._advance: Advance | None = None
        #: Runs wait for this, so that whatever watches them misses none.
        self.ready = asyncio.Event()
        self._room = {background: asyncio.Semaphore(concurrency) for background in _QUEUES}
        self._tasks: dict[Hold, asyncio.Task[None]] = {}
        self._load: Counter[bool] = Counter()
        #: Trying these again at once would only fill the log.
        self._broken: set[Hold] = set()
        self._closing = False

    async def start(self, advance: Advance) -> None:
        """Begin to take runs, among them those that a crash left behind."""
        DBOS(
            config={
                "name": _NAME,
                "application_version": _VERSION,
                "executor_id": self._node.id,
                "system_database_engine": self._database.engine,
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
        async def workflow(run_id: str, ticket: int, background: bool = False) -> None:
            if task := self._begin(Hold(run_id, ticket, background)):
                await asyncio.wait([task])
                # DBOS frees the slot only once the workflow has returned.
                self._loop.call_later(0.02, self._wake, background)
            if self._node.draining:
                await asyncio.Future()  # Stay pending, for whoever tidies up after this process.

        DBOS.launch()
        for background, queue in _QUEUES.items():
            await DBOS.register_queue_async(
                queue,
                worker_concurrency=self._concurrency,
                polling_interval_sec=5 if background else 1,
            )
        self._advance = advance
        self._node.bus.on("take", lambda *hold: bool(self._begin(Hold(*hold))))
        self._node.bus.on("queued", self._wake)
        self._node.on_beat.append(self._take_mine)
        self._node.on_loss.append(self._take_over)
        await self._take_over()

    def enqueue(self, tx: sa.Connection, run_id: str, ticket: int) -> None:
        if hold := holds.wanted(tx, run_id, ticket):
            holds.add(tx, hold, self._send(tx, hold))

    def rested(self, tx: sa.Connection, run_id: str) -> None:
        holds.drop(tx, run_id)

    def erased(self, tx: sa.Connection, chat_id: str) -> None:
        holds.drop_erased(tx)

    def pass_on(self, tx: sa.Connection, run_id: str, node_id: str | None) -> None:
        """To that process, or to any other."""
        hold = holds.of_run(tx, run_id)
        holds.move(tx, hold, self._send(tx, hold, node_id))

    def interrupt(self, run_ids: Collection[str]) -> list[asyncio.Task[None]]:
        return [t for hold, t in self._tasks.items() if hold.run_id in run_ids and t.cancel()]

    async def drained(self) -> None:
        """Once the node is draining, each run lets go at the end of its step."""
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def keep_tidy(self) -> None:
        """A workflow that has returned is of no more use."""

        def delete_some() -> bool:
            over = self._workflows("SUCCESS", limit=_TIDIED_AT_ONCE)
            DBOS.delete_workflows([*over])
            return len(over) == _TIDIED_AT_ONCE

        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            with suppress(sa.exc.DBAPIError):
                while await asyncio.to_thread(delete_some):
                    pass

    async def stop(self) -> None:
        self._node.begin_draining()
        self._closing = True
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        # It joins threads that may be waiting on this event loop, so it cannot run on it.
        with ThreadPoolExecutor(1) as thread:
            await asyncio.wrap_future(thread.submit(DBOS.destroy, destroy_registry=True))

    def _send(self, tx: sa.Connection, hold: Hold, node_id: str | None = None) -> str | None:
        """Return the process that it goes to, or None for the queue."""
        node, details = self._node, (hold.run_id, hold.ticket, hold.background)
        if (node_id := node_id or self._with_room(tx, hold.background)) == node.id:
            after_commit(tx, partial(self._loop.call_soon_threadsafe, self._begin, hold))
        elif node_id:
            after_commit(tx, partial(node.bus.tell, "take", *details, to=node_id))
        else:
            self._client.enqueue_in_transaction(
                tx,
                {
                    "workflow_name": _WORKFLOW,
                    "queue_name": _QUEUES[hold.background],
                    # One person's hundredth run comes after another's first.
                    "priority": 1 + status.place_in_line(tx, hold.run_id),
                    "workflow_id": f"{hold.run_id}.{hold.ticket}.{secrets.token_hex(4)}",
                    "app_version": _VERSION,
                },
                *details,
            )
            after_commit(tx, partial(self._wake, hold.background))
            after_commit(tx, partial(node.bus.tell, "queued", hold.background))
        return node_id

    def _with_room(self, tx: sa.Connection, background: bool) -> str | None:
        node = self._node
        if not node.bus.peers:
            has_room = self._load[background] < self._concurrency and not node.draining
            return node.id if has_room else None
        return self._least_busy(tx, background)

    def _least_busy(self, tx: sa.Connection, background: bool) -> str | None:
        loads = holds.loads(tx, background=background)
        roomy = [one for one in self._node.takers if loads.get(one.id, 0) < self._concurrency]
        # Of equals a worker comes first, since a server has requests to answer too.
        roomy.sort(
            key=lambda one: (one.role == "command", loads.get(one.id, 0), one.role != "worker")
        )
        return roomy[0].id if roomy else None

    def _begin(self, hold: Hold) -> asyncio.Task[None] | None:
        """A run may be delivered any number of times. Its claim shows whose it is."""
        if self._node.draining or hold in self._tasks or hold in self._broken:
            return None
        # Its own task can be cancelled for Stop. Its own context keeps it out of the workflow's
        # body, where DBOS would refuse a transactional enqueue.
        task = asyncio.create_task(self._run(hold), context=contextvars.Context())
        self._tasks[hold] = task
        self._load[hold.background] += 1
        task.add_done_callback(partial(self._finish, hold))
        return task

    async def _run(self, hold: Hold) -> None:
        current.run_id.set(hold.run_id)
        await self.ready.wait()
        async with self._room[hold.background]:
            if self._advance and not self._node.draining:
                await self._advance(hold.run_id, hold.ticket)

    def _finish(self, hold: Hold, task: asyncio.Task[None]) -> None:
        del self._tasks[hold]
        self._load[hold.background] -= 1
        if not task.cancelled() and (error := task.exception()):
            self._broken.add(hold)
            self._loop.call_later(_BROKEN_SECONDS, self._broken.discard, hold)
            log.error("Run %s cannot go on: %s", hold.run_id, error, exc_info=error)

    async def _take_mine(self) -> None:
        """The message that told of one may have been lost."""

        def pass_on(tx: sa.Connection) -> None:
            for hold in holds.of_node(tx, self._node.id, lock=True):
                if hold not in self._tasks and (taker := self._least_busy(tx, hold.background)):
                    holds.move(tx, hold, self._send(tx, hold, taker))

        if self._node.draining:
            return await self._database.write(pass_on)
        for hold in await self._database.read(holds.of_node, self._node.id):
            self._begin(hold)
        return None

    def _fill_room(self, tx: sa.Connection) -> None:
        """The queue may have delivered a run to a process that is full, stopping or in trouble."""
        for background in _QUEUES:
            for hold in holds.queued(tx, self._concurrency, background=background):
                if (taker := self._least_busy(tx, background)) is None:
                    break
                holds.give_if_queued(tx, hold, self._send(tx, hold, taker))

    async def _take_over(self) -> None:
        def share_out(tx: sa.Connection) -> None:
            for hold in holds.orphaned(tx):
                holds.move(tx, hold, self._send(tx, hold))
            self._fill_room(tx)

        def requeue() -> None:
            """Those that a process took from the queue, and did not get to claim."""
            takers = {*self._workflows("PENDING").values()}
            with self._database.reading() as tx:
                gone = takers - {member.id for member in alive(tx)}
            if gone:
                DBOS.recover_workflows([*gone])
                for background in _QUEUES:
                    self._wake(background)

        await self._database.write(share_out)
        if self._closing:  # DBOS is being shut down, and the loop's threads are its own.
            return
        try:
            await asyncio.to_thread(requeue)
        except sa.exc.DBAPIError as error:
            raise Unavailable("Cannot use the database's queue.") from error

    def _workflows(self, state: str, limit: int | None = None) -> dict[str, str]:
        """The process that took each."""
        found = DBOS.list_workflows(status=state, limit=limit, load_input=False, load_output=False)
        return {one.workflow_id: one.executor_id or "" for one in found}

    def _wake(self, background: bool) -> None:
        if self._advance and not self._closing:
            DBOS.wake_queue(_QUEUES[background])
