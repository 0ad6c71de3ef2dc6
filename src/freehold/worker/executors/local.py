"""The executor for SQLite, where one process does all the work and keeps its queue in memory."""

import heapq
import itertools
from dataclasses import dataclass, field
from functools import partial

import sqlalchemy as sa

from freehold.cluster.node import Node
from freehold.runs import status
from freehold.store.database import after_commit
from freehold.worker.executors.base import Executor, Job, fair_rank


@dataclass
class _Queue:
    #: A heap of each job's rank, its number in the order of arrival, and the job.
    waiting: list[tuple[int, int, Job]] = field(default_factory=list)
    last_rank_by_owner: dict[str, int] = field(default_factory=dict)
    rank_being_served: int = 0
    running: int = 0


class LocalExecutor(Executor):
    def __init__(self, node: Node, concurrency: int) -> None:
        super().__init__(node, concurrency)
        self._interactive, self._background = _Queue(), _Queue()
        self._arrivals = itertools.count()

    def enqueue(
        self, tx: sa.Connection, run_id: str, ticket: int, node_id: str | None = None
    ) -> None:
        owner_id, is_background = status.owner_and_background(tx, run_id)
        queue = self._background if is_background else self._interactive
        add = partial(self._add, queue, owner_id, Job(run_id, ticket))
        after_commit(tx, partial(self._loop.call_soon_threadsafe, add))

    def _add(self, queue: _Queue, owner_id: str, job: Job) -> None:
        rank = fair_rank(queue.last_rank_by_owner.get(owner_id, 0), queue.rank_being_served)
        queue.last_rank_by_owner[owner_id] = rank
        heapq.heappush(queue.waiting, (rank, next(self._arrivals), job))
        self._fill_workers(queue)

    def _fill_workers(self, queue: _Queue) -> None:
        while queue.waiting and queue.running < self._concurrency:
            queue.rank_being_served, _, job = heapq.heappop(queue.waiting)
            if task := self._begin(job):
                queue.running += 1
                task.add_done_callback(lambda _: self._free_worker(queue))

    def _free_worker(self, queue: _Queue) -> None:
        queue.running -= 1
        self._fill_workers(queue)
