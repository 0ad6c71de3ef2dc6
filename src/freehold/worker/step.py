"""One step of an agent's run: make the prompt fit the window, and ask the model."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from freehold.context import compaction
from freehold.context.compaction import Oversized, Room
from freehold.context.count import count
from freehold.context.prompt import following, tool_names
from freehold.errors import FreeholdError, ModelError
from freehold.ledger.events import Json, MessageFiled, ModelReplied, PicturesRead
from freehold.models import tokens
from freehold.models.apis.refusals import NoImages, Overflow
from freehold.models.apis.request import Request, has_images, without_images
from freehold.models.endpoint import Endpoint
from freehold.tools.builtin.history import History
from freehold.tools.builtin.read_file import ReadFile
from freehold.tools.builtin.shell import Shell
from freehold.worker.guidance.guide import Guide
from freehold.worker.guidance.limits import Limit
from freehold.worker.model_caller import ModelCaller
from freehold.workspace.files import Workspace

_MAX_OVERFLOWS = 4
_MAX_ROUNDS = 6
_LEAST_ROOM = 500
_SQUEEZE = 0.6
_FAILURES_BEFORE_THINKING = 2
#: A small model's call that goes on for longer than this has lost its way.
_CALL_TOKENS = 1024
_FACTUAL_TEMPERATURE = 0.2


@dataclass
class Step:
    asker: ModelCaller
    workspace: Workspace
    #: As they stand today. A compaction is the moment to put them in the prompt.
    instructions: str
    tools: list[Json]
    place_files: Callable[[], Awaitable[None]]
    read_pictures: Callable[[], Awaitable[PicturesRead]]
    #: The model's threshold as it is now, and as it was when the tools were chosen.
    threshold: Callable[[], Awaitable[float]]
    planned_for: float
    #: Set for a small model.
    guide: Guide | None = None
    #: A threshold below the budget's, once the server has refused a prompt that seemed to fit.
    ceiling: float = math.inf
    _base: float = 0
    _size: int = 0

    async def take(self) -> None:
        """It returns undone if it learns of a smaller window, which fewer tools may fit."""
        for _ in range(_MAX_OVERFLOWS):
            try:
                return await self.asker.with_retries(self._ask)
            except Overflow as overflow:
                if await self.threshold() < self.planned_for:
                    return None
                self._squeeze(overflow)
            except ModelError as error:
                if not await self._drop_images(error):
                    raise
        return await self.asker.with_retries(self._ask)

    async def _drop_images(self, error: ModelError) -> bool:
        """An image that the server cannot take would fail every later request of the chat."""
        claim = self.asker.claim
        refused = isinstance(error, NoImages) or "image" in str(error).lower()
        if (
            not refused
            or claim.state.started.images
            or not any(map(has_images, claim.prompt.history))
        ):
            return False
        texts = [await self.read_pictures()] if claim.prompt.picture_names else []
        messages = [without_images(message) for message in claim.prompt.history]
        built = claim.prompt.built(
            self.instructions, self.tools, messages=messages, reason="images refused"
        )
        await claim.record_if_current(built, *texts)
        return True

    async def _ask(self, endpoint: Endpoint) -> None:
        prompt = self.asker.claim.prompt
        if self.asker.claim.state.started.images and not endpoint.dialect.images:
            raise ModelError(
                f"The model {endpoint.name} cannot see images. Send text, or use one that can."
            )
        if prompt.picture_names and not endpoint.dialect.images:
            # The step begins again, since a message may have arrived while they were read.
            await self.asker.claim.record(await self.read_pictures())
            return None
        limit = Limit()
        if self.guide:
            await self.place_files()
            if await self.guide.prepare(endpoint):
                return None
            limit = await self.guide.limit(endpoint)
        budget = endpoint.budget
        threshold = min(budget.threshold if budget else math.inf, self.ceiling)
        for round_ in range(_MAX_ROUNDS):
            await self.place_files()
            request = self._request(endpoint, prompt.messages)
            self._size = await count(endpoint, prompt, request, threshold)
            room = self._room(endpoint, request, threshold, rounds=round_)
            if self._size <= threshold:
                part = room.part if room.free < math.inf else None
                request = self._limited(endpoint, request, limit) if self.guide else request
                return await self.asker.ask(
                    endpoint, request, self._size, part, is_code=limit.is_code
                )
            outdated = (prompt.system, prompt.tools) != (self.instructions, self.tools)
            if outdated and not compaction.cut_point(prompt, room):
                # There is nothing to summarise, but the old instructions and tools can give way.
                rebuilt = prompt.built(self.instructions, self.tools, reason="compaction")
                await self.asker.claim.record_if_current(rebuilt)
            elif room.free < _LEAST_ROOM / 2:
                break
            elif too_large := compaction.oversized(prompt, room):
                await self._file(too_large)
            else:
                await self._compact(endpoint, room)
        raise ModelError(
            f"The prompt needs {self._size} tokens and cannot be made smaller, but {endpoint.name} "
            f"has room for {threshold:.0f}. Shorten the instructions, or give it a larger window."
        )

    def _request(self, endpoint: Endpoint, messages: list[Json], **more: Any) -> Request:
        state = self.asker.claim.state
        options = state.started.options | more
        if budget := endpoint.budget:
            options["max_tokens"] = min(budget.output, options.get("max_tokens", budget.output))
        latest = [call.status for call in state.calls.finished[-_FAILURES_BEFORE_THINKING:]]
        has_failed = latest.count("error") == _FAILURES_BEFORE_THINKING
        think = endpoint.wants_thinking(state.started.thinking, after_failure=has_failed)
        options.setdefault("think", think)
        return self.asker.request(endpoint, messages, self.asker.claim.prompt.tools, **options)

    def _limited(self, endpoint: Endpoint, request: Request, limit: Limit) -> Request:
        """Only calls that Freehold writes out itself can be begun or held to a grammar."""
        dialect, started = request.dialect, self.asker.claim.state.started
        if not (limit.grammar and dialect.grammar and dialect.wording != "plain"):
            return request
        # A model that thinks is left free, unless this step is a call that has not failed yet.
        if "response_format" in started.options or (
            request.thinks and (limit.is_retry or not limit.prefill)
        ):
            return request
        options: Json = {"think": False, "grammar": limit.grammar}
        if limit.is_factual and "temperature" not in started.options:
            options["temperature"] = _FACTUAL_TEMPERATURE
        if limit.prefill:
            options["max_tokens"] = _CALL_TOKENS
            options |= {} if limit.is_retry else {"temperature": 0}
        request = self._request(endpoint, self.asker.claim.prompt.messages, **options)
        return replace(request, prefill=limit.prefill)

    def _room(self, endpoint: Endpoint, request: Request, threshold: float, rounds: int) -> Room:
        """Plans are in estimates, scaled by how this prompt's estimate compares to its count."""
        density = max(0.6, self._size / request.estimate)
        base = self.asker.request(
            endpoint, [{"role": "system", "content": self.instructions}], self.tools
        )
        self._base = base.estimate * min(density, 1)
        # Filing and then compacting is normal. More rounds mean that the text is unevenly dense.
        free = (threshold - self._base) / density * 0.8 ** max(0, rounds - 1)
        return Room(free, with_reasoning=request.dialect.reasoning_field is not None)

    def _squeeze(self, overflow: Overflow) -> None:
        if overflow.window is None or overflow.window > self._size or self.ceiling < math.inf:
            smaller = (min(self._size, self.ceiling) - self._base) * _SQUEEZE
            self.ceiling = self._base + max(smaller, _LEAST_ROOM)

    async def _file(self, messages: list[Oversized]) -> None:
        filed = [
            MessageFiled(position=m.position, text=compaction.stand_in(m, await self._keep(m.text)))
            for m in messages
        ]
        recorded = await self.asker.claim.record_if_current(*filed)
        if (
            recorded
            and messages[0].position is None
            and not self._offers(ReadFile.name, History.name, Shell.name)
        ):
            raise ModelError(
                "The message is too large for the model's window, and this agent has no tool "
                "with which to read it in parts. Send less, or use another agent."
            )

    async def _keep(self, text: str) -> str:
        content = text.encode()
        path = f".freehold/messages/{hashlib.sha256(content).hexdigest()[:8]}.txt"
        try:
            await asyncio.to_thread(self.workspace.write, path, content)
        except FreeholdError as error:
            return f"It could not be saved ({error}) The history tool has it."
        if self._offers(ReadFile.name):
            return f"Read it in parts with read_file, in {path}"
        return (
            "Read it in parts with the history tool."
            if self._offers(History.name)
            else f"It is in {path}"
        )

    async def _compact(self, endpoint: Endpoint, room: Room) -> None:
        claim = self.asker.claim
        prompt = claim.prompt
        if not (cut := compaction.cut_point(prompt, room)):
            return
        summary = await self._summary_in_place(endpoint, room, cut)
        summary = summary or await self._summary_in_pieces(endpoint, room, cut)
        hint = History.name in tool_names(self.tools)
        while True:  # A message that arrives meanwhile joins the new prompt.
            messages = compaction.checkpointed(prompt, cut, summary, room, hint=hint)
            built = prompt.built(
                self.instructions, self.tools, messages=messages, reason="compaction"
            )
            if await claim.record_if_current(built):
                return

    async def _summary_in_place(self, endpoint: Endpoint, room: Room, cut: int) -> str:
        """Ask at the end of what the server has cached, so that it reads nothing twice."""
        prompt, budget = self.asker.claim.prompt, endpoint.budget
        if budget is None or self.ceiling < math.inf:
            return ""
        shared = max(cut, prompt.answered)
        question = following(prompt.history[:shared], compaction.summary_question(room))
        request = self._request(endpoint, prompt.beside(shared, question)[0])
        size = await count(endpoint, prompt, request, budget.threshold)
        output = min(budget.output, budget.window - size - budget.headroom // 4)
        if output < min(room.summary, budget.output):
            return ""
        reply = await self.asker.aside(endpoint, "summary", shared, question, output)
        return _usable(reply, room)

    async def _summary_in_pieces(self, endpoint: Endpoint, room: Room, cut: int) -> str:
        summary, budget = "", endpoint.budget
        for piece in compaction.pieces(self.asker.claim.prompt.history[:cut], room):
            question = [compaction.piece_question(summary, piece, room)]
            reply = await self.asker.aside(
                endpoint, "summary", None, question, budget.output if budget else None, think=False
            )
            # A model that gives no summary must not end the chat. Excerpts are better than nothing.
            summary = _usable(reply, room) or tokens.ends(f"{summary}\n{piece}", room.summary)
        return summary

    def _offers(self, *names: str) -> bool:
        return not tool_names(self.asker.claim.prompt.tools).isdisjoint(names)


def _usable(reply: ModelReplied, room: Room) -> str:
    """A model that spent its allowance on thinking leaves only the first words of a summary."""
    stump = reply.truncated and tokens.estimate(reply.text) < room.summary / 2
    return "" if reply.calls or stump else reply.text.strip()
