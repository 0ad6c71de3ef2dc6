"""One trace for each run, with its subagents, made from the ledger once the run has ended.

Only then are its labels final: a run can turn local-only with its last call.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

import sqlalchemy as sa
from opentelemetry.proto.trace.v1 import trace_pb2

from freehold.cluster.background import in_background
from freehold.errors import FreeholdError, Unanswered, Unavailable
from freehold.labels import higher
from freehold.ledger import chain
from freehold.ledger.events import Event, RunEnded
from freehold.monitoring.collector import Collector, encoded
from freehold.monitoring.spans import RunSpans, content_attributes
from freehold.notifications.channels.base import RetryLater
from freehold.runs import family
from freehold.runs.journal import Journal
from freehold.runs.tables import chats
from freehold.settings.monitoring import TraceSettings
from freehold.vault import Vault

MAX_WAITING = 10_000

_BATCH_BYTES, _BATCH_RUNS = 1 << 20, 50
_GATHER_SECONDS, _LONGEST_PAUSE, _SHUTDOWN_SECONDS = 0.5, 60, 5

log = logging.getLogger(__name__)


class Traces:
    def __init__(self, settings: TraceSettings, vault: Vault) -> None:
        self._readable = settings.readable
        self._vault = vault
        self._collector = Collector(settings, vault)
        #: Only ids wait, so an outage costs little memory, and a deleted chat is not sent after it.
        self._ended: deque[str] = deque(maxlen=MAX_WAITING)
        self._batch: list[str] = []
        self._has_work = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    @asynccontextmanager
    async def following(self, journal: Journal) -> AsyncIterator[None]:
        journal.observers.append(self._on_events)
        try:
            async with in_background(self._send_forever()):
                yield
        finally:
            journal.observers.remove(self._on_events)
            with suppress(TimeoutError, FreeholdError):
                await asyncio.wait_for(self._send_all(), _SHUTDOWN_SECONDS)

    def _on_events(self, events: list[Event]) -> None:
        if any(type(event.body) is RunEnded for event in events):
            self._ended.append(events[0].run_id)
            self._loop.call_soon_threadsafe(self._has_work.set)

    async def _send_forever(self) -> None:
        pause = _GATHER_SECONDS
        while await self._has_work.wait():
            await asyncio.sleep(pause)
            self._has_work.clear()
            try:
                await self._send_all()
            except (RetryLater, Unanswered, Unavailable) as error:
                if pause == _GATHER_SECONDS:
                    log.warning("Traces wait for their collector. %s", error)
            except FreeholdError as error:
                log.warning("Traces were refused, and are lost. %s Run: freehold doctor", error)
                self._batch.clear()
            except Exception:
                log.exception("A trace met an internal error; see freehold.log.")
                self._batch.clear()
            else:
                pause = _GATHER_SECONDS
                continue
            pause = min(2 * pause, _LONGEST_PAUSE)
            if self._batch or self._ended:
                self._has_work.set()

    async def _send_all(self) -> None:
        while self._batch or self._ended:
            while self._ended and len(self._batch) < _BATCH_RUNS:
                self._batch.append(self._ended.popleft())
            batch, size = list[trace_pb2.Span](), 0
            for run_id in [*self._batch]:
                for span in await self._vault.database.read(self._trace, run_id):
                    if size > _BATCH_BYTES:
                        await self._collector.send(batch)
                        batch, size = [], 0
                        del self._batch[: self._batch.index(run_id)]
                    batch.append(span)
                    size += span.ByteSize()
            if batch:
                await self._collector.send(batch)
            self._batch.clear()

    def _trace(self, tx: sa.Connection, run_id: str) -> list[trace_pb2.Span]:
        """Return a run's spans. A subagent's are sent with those of its top-level run."""
        try:
            return [] if family.root_of(tx, run_id) else [*self._spans(tx, run_id)]
        except sa.exc.SQLAlchemyError:
            raise
        except Exception:
            # It must not take the rest of its batch with it.
            log.exception("A trace could not be made; see freehold.log.", extra={"run_id": run_id})
            return []

    def _spans(self, tx: sa.Connection, root_id: str) -> Iterator[trace_pb2.Span]:
        waiting, mask, shared = [(root_id, b"")], None, {}
        while waiting:
            run_id, parent = waiting.pop()
            if not (events := chain.read(tx, run_id)):
                continue
            run = RunSpans(events, parent)
            waiting += run.children.items()
            if not parent:
                started = run.started
                # Its owner may have raised the chat's class while the trace waited.
                of_chat = tx.scalar(sa.select(chats.c.data_class).filter_by(id=started.chat))
                data_class = higher(family.read(tx, root_id).labels.data_class, of_chat or "public")
                if data_class in self._readable:
                    mask = self._vault.masker(tx, {started.owner, started.account or ""})
                # Langfuse filters by these only where every span has them.
                shared = {
                    "user.id": started.owner,
                    "session.id": started.chat,
                    "gen_ai.conversation.id": started.chat,
                    "langfuse.trace.name": run.spans[0].name,
                    "freehold.data_class": data_class,
                }
            for span in run.spans:
                content = content_attributes(span, mask) if mask else {}
                yield encoded(root_id, span, shared | {"freehold.run_id": run_id} | content)
