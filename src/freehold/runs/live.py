"""Tokens in flight, and the viewers who wait for them. None of this is stored."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from freehold.ledger.events import Event

_MAX_IDLE_WAIT_SECONDS = 20
_MAX_UNREAD = 16


@dataclass(frozen=True, slots=True)
class Progress:
    text: str
    #: How much of it is done, from 0 to 1, where that is known.
    share: float | None


class Viewer:
    def __init__(self) -> None:
        self.woken = asyncio.Event()
        #: The ledger may hold events that this viewer has not read.
        self.behind = True
        self._unread: list[Event] = []

    def deliver(self, events: Sequence[Event]) -> None:
        """Pass on new events. With none, or too many unread, the viewer must read the ledger."""
        self._unread += events
        if not events or len(self._unread) > _MAX_UNREAD:
            self._unread, self.behind = [], True
        self.woken.set()

    def events_after(self, seq: int) -> list[Event] | None:
        """Return the events after `seq`, or None if they must be read from the ledger."""
        events = [event for event in self._unread if event.seq > seq]
        whole = all(event.seq == due for due, event in enumerate(events, seq + 1))
        found = events if whole and not self.behind else None
        self._unread, self.behind = [], False
        return found


class Draft:
    """The reply that a model is writing."""

    def __init__(self, live: "Live", run_id: str, turn: int) -> None:
        #: The `seq` of the request.
        self.turn = turn
        self.parts: list[tuple[str, str]] = []
        self._live = live
        self._run_id = run_id

    def add(self, text: str, reasoning: str) -> None:
        if not self.parts:
            for observe in self._live.first_tokens:
                observe(self._run_id)
        self.parts.append((text, reasoning))
        self._live.wake(self._run_id)


@dataclass
class Mirror:
    """What another process has sent of a run that it works on."""

    node_id: str
    draft: Draft | None = None
    #: The characters of text and of reasoning that the draft holds.
    sizes: tuple[int, int] = (0, 0)
    queued: int | None = None
    progress: Progress | None = None


class Live:
    def __init__(self) -> None:
        self.drafts: dict[str, Draft] = {}
        #: The runs that wait for a model's slot, each with the time at which it began to wait.
        self.queued: dict[str, int] = {}
        self.progress: dict[str, Progress] = {}
        #: These are called with the run's id as each reply begins.
        self.first_tokens: list[Callable[[str], None]] = []
        self.mirrors: dict[str, Mirror] = {}
        #: This is called with each run that changes here, and whether its ledger has changed.
        self.changed: Callable[[str, bool], None] = lambda run_id, recorded: None
        self.closed = False
        self._viewers: dict[str, set[Viewer]] = {}
        self._loop = asyncio.get_running_loop()

    def begin_draft(self, run_id: str, turn: int) -> Draft:
        self.drafts[run_id] = Draft(self, run_id, turn)
        self.changed(run_id, False)
        return self.drafts[run_id]

    def draft_of(self, run_id: str) -> Draft | None:
        mirror = self.mirrors.get(run_id)
        return self.drafts.get(run_id) or (mirror.draft if mirror else None)

    def progress_of(self, run_id: str) -> Progress | None:
        mirror = self.mirrors.get(run_id)
        return self.progress.get(run_id) or (mirror.progress if mirror else None)

    def queued_since(self, run_id: str) -> int | None:
        mirror = self.mirrors.get(run_id)
        return self.queued.get(run_id) or (mirror.queued if mirror else None)

    def report(self, run_id: str, text: str, share: float | None) -> None:
        # A viewer that is woken for nothing starts its wait again, and so sends no heartbeat.
        if self.progress.get(run_id) == (progress := Progress(text, share)):
            return
        if text:
            self.progress[run_id] = progress
        else:
            self.progress.pop(run_id, None)
        self.changed(run_id, False)
        self.wake(run_id)

    async def wait_for_first_tokens(self) -> None:
        """Wait, but not for ever, until no request is waiting for its first token."""
        until = self._loop.time() + _MAX_IDLE_WAIT_SECONDS
        while self._loop.time() < until and any(not d.parts for d in self.drafts.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def partial(self, run_id: str) -> str:
        draft = self.draft_of(run_id)
        return "".join(text for text, _ in draft.parts) if draft else ""

    @contextmanager
    def watch(self, run_id: str) -> Iterator[Viewer]:
        viewer = Viewer()
        self._viewers.setdefault(run_id, set()).add(viewer)
        try:
            yield viewer
        finally:
            self._viewers[run_id].remove(viewer)
            if not self._viewers[run_id]:
                del self._viewers[run_id]

    def recorded(self, run_id: str, events: Sequence[Event] = ()) -> None:
        """Say, from any thread, that the run's ledger has changed."""
        self._loop.call_soon_threadsafe(self._recorded, run_id, events)

    def _recorded(self, run_id: str, events: Sequence[Event]) -> None:
        for viewer in self._viewers.get(run_id, ()):
            viewer.deliver(events)
        self.changed(run_id, True)

    def wake_all(self, behind: bool = False) -> None:
        for run_id in self._viewers:
            self.wake(run_id, behind)

    def wake(self, run_id: str, behind: bool = False) -> None:
        for viewer in self._viewers.get(run_id, ()):
            viewer.behind |= behind
            viewer.woken.set()

    def close(self) -> None:
        self.closed = True
        self.wake_all()
