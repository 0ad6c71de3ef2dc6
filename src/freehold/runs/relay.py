"""Send tokens and progress to the other processes, so that a viewer can connect to any."""

import asyncio
from dataclasses import astuple, dataclass
from typing import Any

from freehold.cluster.node import Node
from freehold.runs.live import Draft, Live, Mirror, Progress

_EVERY_SECONDS = 0.025


@dataclass(frozen=True, slots=True)
class _Sent:
    """How much of a run has been sent to the other processes."""

    turn: int | None = None
    parts: int = 0
    sizes: tuple[int, int] = (0, 0)
    queued: int | None = None
    progress: Progress | None = None


class Relay:
    def __init__(self, node: Node, live: Live) -> None:
        self._node, self._live = node, live
        self._sent: dict[str, _Sent] = {}
        self._recorded: set[str] = set()
        self._has_changes = asyncio.Event()
        self._must_resend = False
        live.changed = self._note_change
        node.bus.on("live", self._receive)
        node.bus.on("live again", self._resend_all)
        node.on_missed_messages.append(self._resynchronise)
        node.bus.notify("live again")  # This process missed what they sent before it joined.

    async def run_forever(self) -> None:
        while await self._has_changes.wait():
            live = self._live
            is_all, self._must_resend = self._must_resend, False
            active = {*live.drafts, *live.progress, *live.queued} if self._node.bus.peers else set()
            updates = [update for run_id in active if (update := self._update_of(run_id))]
            gone = self._sent.keys() - active
            if updates or gone or self._recorded or is_all:
                message = self._node.id, is_all, [*self._recorded], updates, [*gone]
                self._node.bus.notify("live", *message)
            self._recorded.clear()
            for run_id in gone:
                del self._sent[run_id]
            if not active:
                self._has_changes.clear()
            await asyncio.sleep(_EVERY_SECONDS)

    def _note_change(self, run_id: str, recorded: bool) -> None:
        if self._node.bus.peers:
            if recorded:
                self._recorded.add(run_id)
            self._has_changes.set()

    def _update_of(self, run_id: str) -> list[Any] | None:
        live, before = self._live, self._sent.get(run_id, _Sent())
        draft = live.drafts.get(run_id)
        queued, progress = live.queued.get(run_id), live.progress.get(run_id)
        turn, parts = (draft.turn, draft.parts) if draft else (None, [])
        since = before if before.turn == turn else _Sent()
        text, reasoning = ("".join(part[n] for part in parts[since.parts :]) for n in (0, 1))
        sizes = since.sizes[0] + len(text), since.sizes[1] + len(reasoning)
        self._sent[run_id] = now = _Sent(turn, len(parts), sizes, queued, progress)
        if now == before:
            return None
        return [run_id, turn, since.sizes, text, reasoning, queued, progress and astuple(progress)]

    def _receive(
        self, node_id: str, is_all: bool, recorded: list[str], updates: list[Any], gone: list[str]
    ) -> None:
        live = self._live
        for run_id, *update in updates:
            if not self._mirror(node_id, run_id, *update):
                self._node.bus.notify("live again", to=node_id)
            live.wake(run_id)
        if is_all:
            gone = [*live.mirrors.keys() - {update[0] for update in updates}]
        for run_id in gone:
            if (mirror := live.mirrors.get(run_id)) and mirror.node_id == node_id:
                del live.mirrors[run_id]
        for run_id in recorded:
            live.wake(run_id, behind=True)

    def _mirror(
        self,
        node_id: str,
        run_id: str,
        turn: int | None,
        starts: list[int],
        text: str,
        reasoning: str,
        queued: int | None,
        progress: list[Any] | None,
    ) -> bool:
        """Apply another process's update to a run. Return False if earlier text was missed."""
        mirror = self._live.mirrors.get(run_id)
        if not (mirror and mirror.draft and mirror.draft.turn == turn):
            draft = Draft(self._live, run_id, turn) if turn else None
            mirror = self._live.mirrors[run_id] = Mirror(node_id, draft)
        mirror.queued, mirror.progress = queued, Progress(*progress) if progress else None
        known = [size - start for size, start in zip(mirror.sizes, starts, strict=True)]
        if min(known) < 0:
            return False
        text, reasoning = text[known[0] :], reasoning[known[1] :]
        if mirror.draft and (text or reasoning):
            mirror.draft.parts.append((text, reasoning))
            mirror.sizes = mirror.sizes[0] + len(text), mirror.sizes[1] + len(reasoning)
        return True

    def _resend_all(self) -> None:
        self._sent.clear()
        self._must_resend = True
        self._has_changes.set()

    def _resynchronise(self) -> None:
        live, peers = self._live, self._node.bus.peers
        live.mirrors = {run: one for run, one in live.mirrors.items() if one.node_id in peers}
        live.wake_all(behind=True)
        self._resend_all()
