"""Stream a run to a viewer: its events, with the model's text in between."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass

from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.runs import status
from freehold.runs.live import Draft, Live, Progress
from freehold.store.database import Database
from freehold.store.schema import now

_HEARTBEAT_SECONDS = 5
_COALESCE_SECONDS = 0.03
_PROGRESS_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class Tokens:
    turn: int
    text: str
    reasoning: str


@dataclass(frozen=True, slots=True)
class Reset:
    """The request was cut off and will be made again. Drop its text."""

    turn: int


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """The run goes on, with no event or text to show for it."""

    #: How long the run has waited for the first token of a reply, if it is waiting.
    waiting_seconds: int | None
    #: This is set only when the progress has changed.
    progress: Progress | None = None


Update = e.Event | Tokens | Reset | Heartbeat


async def follow(
    database: Database, live: Live, owner_id: str, run_id: str
) -> AsyncGenerator[Update]:
    """Yield the run from its start until it ends, or until Freehold shuts down."""
    text, seq, asked_at = _Text(), 0, None
    progress: Progress | None = None
    with live.watch(run_id) as viewer:
        while not live.closed:
            viewer.woken.clear()
            if (events := viewer.events_after(seq)) is None:
                events = await chain.fetch(database, run_id, seq)
                if not events:  # The run may have been deleted.
                    await database.read_inline(status.require_run, owner_id, run_id)
            for event in events:
                seq = event.seq
                if not isinstance(event.body, e.EXTERNAL_EVENTS):
                    asked_at = event.at if isinstance(event.body, e.Requested) else None
                for update in (*text.before(event), event):
                    yield update
                if isinstance(event.body, e.RunEnded):
                    return
            if tokens := text.new_in(live.draft_of(run_id)):
                asked_at = None
                yield tokens
                await asyncio.sleep(_COALESCE_SECONDS)
            before, progress = progress, live.progress_of(run_id)
            if progress and progress != before:
                yield Heartbeat(None, progress)
                await asyncio.sleep(_PROGRESS_SECONDS)
            try:
                if not viewer.woken.is_set():
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        await viewer.woken.wait()
            except TimeoutError:
                since = asked_at or live.queued_since(run_id)
                yield Heartbeat(since and (now() - since) // 1000)


class _Text:
    """Gives each piece of text once, whether it is first seen live or in the ledger."""

    def __init__(self) -> None:
        self._any_text = False
        self._turn: int | None = None
        self._parts = self._text = self._reasoning = 0

    def before(self, event: e.Event) -> Iterator[Tokens | Reset]:
        body = event.body
        # A reply that Freehold writes itself has a turn too, so that streams carry its text.
        if isinstance(body, e.ModelRequested | e.RunImported | e.RunClaimed | e.RunWaiting):
            if self._turn:
                yield Reset(self._turn)
            self._begin(None if isinstance(body, e.RunClaimed | e.RunWaiting) else event.seq)
        elif isinstance(body, e.ModelReplied):
            yield from self._rest(body.text, body.reasoning)
        elif isinstance(body, e.RunEnded):
            yield from self._rest(body.partial, "")

    def new_in(self, draft: Draft | None) -> Tokens | None:
        if draft is None or draft.turn != self._turn:
            return None
        parts, self._parts = draft.parts[self._parts :], len(draft.parts)
        return self._tokens("".join(part[0] for part in parts), "".join(part[1] for part in parts))

    def _begin(self, turn: int | None) -> None:
        self._turn = turn
        self._parts = self._text = self._reasoning = 0

    def _rest(self, text: str, reasoning: str) -> Iterator[Tokens]:
        if tokens := self._tokens(text[self._text :], reasoning[self._reasoning :]):
            yield tokens
        self._any_text |= bool(text)
        self._begin(None)

    def _tokens(self, text: str, reasoning: str) -> Tokens | None:
        if self._turn is None or not (text or reasoning):
            return None
        gap = "\n\n" if text and self._any_text and not self._text else ""
        self._text += len(text)
        self._reasoning += len(reasoning)
        return Tokens(self._turn, gap + text, reasoning)
