"""Make a prompt fit the model's window: move huge messages to files, and summarise old ones."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from freehold.context import compaction
from freehold.context.compaction import Oversized, Room
from freehold.context.count import count
from freehold.context.prompt import Prompt, following, tool_names
from freehold.errors import FreeholdError, ModelError
from freehold.ledger.events import Json, MessageFiled, ModelReplied
from freehold.models import tokens
from freehold.models.apis.refusals import Overflow
from freehold.models.apis.request import Request
from freehold.models.endpoint import Endpoint
from freehold.tools.builtin.history import History
from freehold.tools.builtin.read_file import ReadFile
from freehold.tools.builtin.shell import Shell
from freehold.worker.model_caller import ChatRequest, ModelCaller
from freehold.workspace.files import Workspace

_MAX_ROUNDS = 6
_LEAST_ROOM = 500
#: After an overflow, the messages may take this share of what they took.
_SHRINK_FACTOR = 0.6
_FAILURES_BEFORE_THINKING = 2


@dataclass
class Overflows:
    """What a run has learnt from the prompts that servers have refused since its last reply."""

    refusals: int = 0
    #: By the model's name, a size below its threshold that the next prompt must keep to.
    ceilings: dict[str, float] = field(default_factory=dict)


@dataclass
class Fitter:
    caller: ModelCaller
    endpoint: Endpoint
    workspace: Workspace
    save_workspace: Callable[[], Awaitable[None]]
    #: Today's instructions and tools. A compaction is the moment to put them in the prompt.
    instructions: str
    tools: list[Json]
    overflows: Overflows
    _rounds: int = 0
    #: The tokens of the latest prompt, and of its instructions and tools alone.
    _size: int = 0
    _fixed_size: float = 0

    async def fit(self) -> ChatRequest | None:
        """Return the request if the prompt fits. If not, shrink the prompt and return None."""
        prompt, budget = self._prompt, self.endpoint.budget
        threshold = min(budget.threshold if budget else math.inf, self._ceiling)
        request = self.request(prompt.messages)
        self._size = await count(self.endpoint, prompt, request, threshold)
        room = self._room(request, threshold)
        if self._size <= threshold:
            return ChatRequest(request, self._size, room.part if room.free < math.inf else None)
        self._rounds += 1
        is_outdated = (prompt.system, prompt.tools) != (self.instructions, self.tools)
        if self._rounds < _MAX_ROUNDS and is_outdated and not compaction.cut_point(prompt, room):
            # There is nothing to summarise, but the old instructions and tools can give way.
            rebuilt = prompt.built(self.instructions, self.tools, reason="compaction")
            await self.caller.claim.record_if_current(rebuilt)
        elif self._rounds >= _MAX_ROUNDS or room.free < _LEAST_ROOM / 2:
            raise ModelError(
                f"The prompt needs {self._size} tokens and cannot be made smaller, but "
                f"{self.endpoint.name} has room for {threshold:.0f}. Shorten the instructions, or "
                "give it a larger window."
            )
        elif too_large := compaction.oversized(prompt, room):
            await self._move_to_files(too_large)
        else:
            await self._compact(room)
        return None

    def request(self, messages: list[Json], **more: Any) -> Request:
        """Build a request with the run's own tools and options."""
        state, endpoint = self.caller.claim.state, self.endpoint
        options = state.started.options | more
        if budget := endpoint.budget:
            options["max_tokens"] = min(budget.output, options.get("max_tokens", budget.output))
        latest = [call.status for call in state.calls.finished[-_FAILURES_BEFORE_THINKING:]]
        has_failed = latest.count("error") == _FAILURES_BEFORE_THINKING
        think = endpoint.wants_thinking(state.started.thinking, after_failure=has_failed)
        options.setdefault("think", think)
        return self.caller.request(endpoint, messages, self._prompt.tools, **options)

    def lower_ceiling(self, overflow: Overflow) -> None:
        """Ask for a smaller prompt, after the server has refused one that seemed to fit."""
        self.overflows.refusals += 1
        if overflow.window is None or overflow.window > self._size or self._ceiling < math.inf:
            smaller = (min(self._size, self._ceiling) - self._fixed_size) * _SHRINK_FACTOR
            ceiling = self._fixed_size + max(smaller, _LEAST_ROOM)
            self.overflows.ceilings[self.endpoint.name] = ceiling

    @property
    def _prompt(self) -> Prompt:
        return self.caller.claim.prompt

    @property
    def _ceiling(self) -> float:
        return self.overflows.ceilings.get(self.endpoint.name, math.inf)

    def _room(self, request: Request, threshold: float) -> Room:
        """Return the room for messages. It is in estimated tokens, so it is scaled by the count."""
        density = max(0.6, self._size / request.estimate)
        system = [{"role": "system", "content": self.instructions}]
        fixed = self.caller.request(self.endpoint, system, self.tools)
        self._fixed_size = fixed.estimate * min(density, 1)
        # Filing and then compacting is normal. More rounds mean that the text is unevenly dense.
        free = (threshold - self._fixed_size) / density * 0.8 ** max(0, self._rounds - 1)
        return Room(free, with_reasoning=request.dialect.reasoning_field is not None)

    async def _move_to_files(self, messages: list[Oversized]) -> None:
        events = []
        for message in messages:
            placeholder = compaction.placeholder(message, await self._save(message.text))
            events.append(MessageFiled(position=message.position, text=placeholder))
        is_recorded = await self.caller.claim.record_if_current(*events)
        can_read_it = self._offers(ReadFile.name, History.name, Shell.name)
        if is_recorded and messages[0].position is None and not can_read_it:
            raise ModelError(
                "The message is too large for the model's window, and this agent has no tool "
                "with which to read it in parts. Send less, or use another agent."
            )

    async def _save(self, text: str) -> str:
        """Write a message to the workspace, and return how the model can read it."""
        content = text.encode()
        path = f".freehold/messages/{hashlib.sha256(content).hexdigest()[:8]}.txt"
        try:
            await asyncio.to_thread(self.workspace.write, path, content)
            await self.save_workspace()
        except FreeholdError as error:
            return f"It could not be saved ({error}) The history tool has it."
        if self._offers(ReadFile.name):
            return f"Read it in parts with read_file, in {path}"
        if self._offers(History.name):
            return "Read it in parts with the history tool."
        return f"It is in {path}"

    async def _compact(self, room: Room) -> None:
        prompt = self._prompt
        if not (cut := compaction.cut_point(prompt, room)):
            return
        summary = await self._summary_in_place(room, cut)
        if not summary:
            summary = await self._summary_in_pieces(room, cut)
        hint = History.name in tool_names(self.tools)
        while True:  # A message that arrives meanwhile joins the new prompt.
            messages = compaction.compacted_history(prompt, cut, summary, room, hint=hint)
            built = prompt.built(
                self.instructions, self.tools, messages=messages, reason="compaction"
            )
            if await self.caller.claim.record_if_current(built):
                return

    async def _summary_in_place(self, room: Room, cut: int) -> str:
        """Ask for a summary after the cached messages, so that the server reads nothing twice."""
        prompt, budget = self._prompt, self.endpoint.budget
        if budget is None or self._ceiling < math.inf:
            return ""
        shared = max(cut, prompt.answered)
        question = following(prompt.history[:shared], compaction.summary_question(room))
        request = self.request(prompt.side_request(shared, question)[0])
        size = await count(self.endpoint, prompt, request, budget.threshold)
        output = min(budget.output, budget.window - size - budget.headroom // 4)
        if output < min(room.summary, budget.output):
            return ""
        reply = await self.caller.ask_aside(self.endpoint, "summary", shared, question, output)
        return _summary_in(reply, room)

    async def _summary_in_pieces(self, room: Room, cut: int) -> str:
        summary, budget = "", self.endpoint.budget
        output = budget.output if budget else None
        for piece in compaction.pieces(self._prompt.history[:cut], room):
            question = [compaction.piece_question(summary, piece, room)]
            reply = await self.caller.ask_aside(
                self.endpoint, "summary", None, question, output, think=False
            )
            # A model that gives no summary must not end the chat. Excerpts are better than nothing.
            summary = _summary_in(reply, room) or tokens.ends(f"{summary}\n{piece}", room.summary)
        return summary

    def _offers(self, *names: str) -> bool:
        return not tool_names(self._prompt.tools).isdisjoint(names)


def _summary_in(reply: ModelReplied, room: Room) -> str:
    """Return the reply's text, unless the model called a tool or spent its allowance thinking."""
    is_cut_early = reply.truncated and tokens.estimate(reply.text) < room.summary / 2
    return "" if reply.calls or is_cut_early else reply.text.strip()
