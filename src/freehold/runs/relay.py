"""Show the other processes what is live here, so that a viewer can be connected to any."""

import asyncio
from dataclasses import astuple, dataclass
from typing import Any

from freehold.cluster.node import Node
from freehold.runs.live import Draft, Live, Mirror, Progress

_EVERY_SECONDS = 0.025


@dataclass(frozen=True, slots=True)
class _Told:
    """How much of a run the others have been told."""

    turn: int | None = None
    parts: int = 0
    sizes: tuple[int, int] = (0, 0)
    queued: int | None = None
    progress: Progress | None = None


class Relay:
    def __init__(self, node: Node, live: Live) -> None:
        self._node, self._live = node, live
        self._told: dict[str, _Told] = {}
        self._recorded: set[str] = set()
        self._stirred = asyncio.Event()
        self._afresh = False
        live.changed = self._note
        node.bus.on("live", self._hear)
        node.bus.on("live again", self._start_again)
        node.on_doubt.append(self._doubt)
        node.bus.tell("live again")  # What they said as this process joined, nobody here heard.

    async def run_forever(self) -> None:
        while await self._stirred.wait():
            live, afresh, self._afresh = self._live, self._afresh, False
            active = {*live.drafts, *live.progress, *live.queued} if self._node.bus.peers else set()
            news = [new for run_id in active if (new := self._news_of(run_id))]
            over = self._told.keys() - active
            if news or over or self._recorded or afresh:
                told = self._node.id, afresh, [*self._recorded], news, [*over]
                self._node.bus.tell("live", *told)
            self._recorded.clear()
            for run_id in over:
                del self._told[run_id]
            if not active:
                self._stirred.clear()
            await asyncio.sleep(_EVERY_SECONDS)

    def _note(self, run_id: str, recorded: bool) -> None:
        if self._node.bus.peers:
            self._recorded |= {run_id} if recorded else set()
            self._stirred.set()

    def _news_of(self, run_id: str) -> list[Any] | None:
        live, before = self._live, self._told.get(run_id, _Told())
        draft = live.drafts.get(run_id)
        queued, progress = live.queued.get(run_id), live.progress.get(run_id)
        turn, parts = (draft.turn, draft.parts) if draft else (None, [])
        since = before if before.turn == turn else _Told()
        text, reasoning = ("".join(part[n] for part in parts[since.parts :]) for n in (0, 1))
        sizes = since.sizes[0] + len(text), since.sizes[1] + len(reasoning)
        self._told[run_id] = now = _Told(turn, len(parts), sizes, queued, progress)
        if now == before:
            return None
        return [run_id, turn, since.sizes, text, reasoning, queued, progress and astuple(progress)]

    def _hear(
        self, node_id: str, afresh: bool, recorded: list[str], news: list[Any], over: list[str]
    ) -> None:
        live = self._live
        for run_id, *new in news:
            if not self._mirror(node_id, run_id, *new):
                self._node.bus.tell("live again", to=node_id)
            live.wake(run_id)
        for run_id in live.elsewhere.keys() - {new[0] for new in news} if afresh else over:
            if (mirror := live.elsewhere.get(run_id)) and mirror.node_id == node_id:
                del live.elsewhere[run_id]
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
        """False if some of the text was missed."""
        mirror = self._live.elsewhere.get(run_id)
        if not (mirror and mirror.draft and mirror.draft.turn == turn):
            draft = Draft(self._live, run_id, turn) if turn else None
            mirror = self._live.elsewhere[run_id] = Mirror(node_id, draft)
        mirror.queued, mirror.progress = queued, Progress(*progress) if progress else None
        known = [size - start for size, start in zip(mirror.sizes, starts, strict=True)]
        if min(known) < 0:
            return False
        if mirror.draft and any(part := (text[known[0] :], reasoning[known[1] :])):
            mirror.draft.parts.append(part)
            mirror.sizes = mirror.sizes[0] + len(part[0]), mirror.sizes[1] + len(part[1])
        return True

    def _start_again(self) -> None:
        self._told.clear()
        self._afresh = True
        self._stirred.set()

    def _doubt(self) -> None:
        live, peers = self._live, self._node.bus.peers
        live.elsewhere = {run: one for run, one in live.elsewhere.items() if one.node_id in peers}
        live.doubt()
        self._start_again()
