"""Send a run's requests to its model. Each is checked against its labels, recorded and billed."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

import orjson
import sqlalchemy as sa

from freehold.context.count import check_not_truncated
from freehold.context.prompt import tool_names
from freehold.errors import ModelError
from freehold.ledger import events as e
from freehold.memory.quotes import fill
from freehold.models.apis.request import Request
from freehold.models.apis.stream import NullListener, new_call_id
from freehold.models.apis.text_calls import CallReader
from freehold.models.billing.spending import Bill, BudgetReserved
from freehold.models.endpoint import Endpoint
from freehold.models.local.prefixes.opening import Thread
from freehold.services import Services
from freehold.settings.models import CloudSettings
from freehold.worker.claim import Claim
from freehold.worker.guidance.primer import as_asked
from freehold.worker.guidance.questions.question import ModelQuestion
from freehold.worker.prompt.openings import opening_of_chat, opening_of_question
from freehold.worker.router import Router

#: How long to wait when other calls in flight have reserved what is left of a spending cap.
_RESERVED_SECONDS = 0.25
_NOTHING = e.Spent(prompt_tokens=0, output_tokens=0)


@dataclass(frozen=True)
class ChatRequest:
    """A request whose reply joins the chat."""

    request: Request
    #: The size of its prompt.
    tokens: int
    #: The most tokens that one tool result may take, if the model's window is known.
    room: float | None = None
    #: The reply is a block of code, which becomes a call to `python`.
    is_code: bool = False


@dataclass
class _Exchange:
    claim: Claim
    bill: Bill
    caps: CloudSettings
    #: The usage to bill if the request is cut short. None bills the most that it could have cost.
    owed: e.Spent | None = _NOTHING
    is_open: bool = False
    is_settled: bool = False

    async def record_request(self, event: e.RequestEvent) -> bool:
        """Record the request and reserve its cost. Return False if a message has just arrived."""

        def reserve(tx: sa.Connection) -> None:
            self.bill.reserve(tx, self.caps, self.claim.state.routing.task_dollars)

        while True:
            try:
                check = reserve if self.bill.model.price else None
                self.is_open = await self.claim.record_if_current(event, check=check)
                self.owed = None if self.is_open else _NOTHING
                return self.is_open
            except BudgetReserved:
                await asyncio.sleep(_RESERVED_SECONDS)

    async def record_outcome(self, event: e.OutcomeEvent) -> None:
        fields: e.Json = {"dollars": self.bill.charge(self.owed).dollars}
        if self.owed and self.owed is not _NOTHING:
            fields = self.owed.spent | fields
        await self.claim.record(
            event.model_copy(update=fields), check=lambda tx: self.bill.settle(tx, self.owed)
        )
        self.is_open, self.is_settled = False, True


class ModelCaller:
    """Builds and sends one run's requests. They must be sent inside `Router.slot`."""

    def __init__(self, claim: Claim, router: Router, services: Services) -> None:
        self.claim = claim
        self._router, self._services = router, services
        #: Summaries by their request's digest, so that a step that gave way need not redo them.
        self._summaries: dict[str, e.ModelReplied] = {}

    def request(
        self,
        endpoint: Endpoint,
        messages: list[e.Json],
        tools: list[e.Json],
        *,
        think: bool | None = None,
        **options: Any,
    ) -> Request:
        """Build a request. By default it thinks as the chat's switch and the settings say."""
        started = self.claim.state.started
        if think is None:
            think = endpoint.wants_thinking(started.thinking, after_failure=False)
        return endpoint.request(
            fill(messages, self.claim.quotes), tools, options, started.owner, think=think
        )

    async def ask(self, endpoint: Endpoint, prepared: ChatRequest) -> None:
        """Stream one reply to the run's viewers, and record it.

        Nothing is sent if a message has arrived since the request was prepared.
        """
        state, request = self.claim.state, prepared.request
        event = e.ModelRequested(
            **_described(endpoint, request),
            bytes=len(request.prompt),
            estimate=request.estimate,
            tokens=prepared.tokens,
            window=endpoint.budget.window if endpoint.budget else None,
            room=int(prepared.room) if prepared.room else None,
        )
        async with self._exchange(request) as exchange:
            if not await exchange.record_request(event):
                return
            draft = self.claim.live.begin_draft(state.id, state.seq)
            # A client that has the model alone gets the reply as its server gave it.
            if request.tools and (state.started.agent or request.prompted):
                names = tool_names(request.tools)
                reader = CallReader(draft, names, request.prefill, code=prepared.is_code)
                reply = reader.finish(await endpoint.reply(request, reader, self._thread(endpoint)))
            else:
                reply = await endpoint.reply(request, draft, self._thread(endpoint))
            exchange.owed = reply
            check_not_truncated(endpoint, self.claim.prompt, request, reply)
            await exchange.record_outcome(_with_unique_ids(reply, state.calls.ids))
        del self.claim.live.drafts[state.id]

    async def ask_aside(
        self,
        endpoint: Endpoint,
        purpose: e.Purpose,
        shared: int | None,
        messages: list[e.Json],
        max_tokens: int | None,
        *,
        think: bool | None = None,
        **options: Any,
    ) -> e.ModelReplied:
        """Ask something that does not join the chat, after the chat's first `shared` messages."""
        whole, tools = self.claim.prompt.side_request(shared, messages)
        if max_tokens:
            options["max_tokens"] = max_tokens
        request = self.request(endpoint, whole, tools, think=think, **options)
        event = e.AsideRequested(
            **_described(endpoint, request), purpose=purpose, shared=shared, messages=messages
        )
        if (reply := self._summaries.get(request.digest)) is None:
            thread = None if shared is None else self._thread(endpoint)
            reply = await self._send_aside(endpoint, request, event, thread)
        if purpose == "summary" and shared is None:
            self._summaries[request.digest] = reply
        return CallReader(NullListener(), tool_names(tools)).finish(reply) if tools else reply

    async def ask_question(self, endpoint: Endpoint, question: ModelQuestion) -> str:
        """Put one of the guidance's questions to a small model, and return its answer."""
        shared, messages, prefill = as_asked(question, self.claim.prompt)
        whole, tools = self.claim.prompt.side_request(shared, messages)
        request = self.request(endpoint, whole, tools, think=False, **question.options)
        request = replace(request, prefill=prefill)
        event = e.AsideRequested(
            **_described(endpoint, request), purpose="guidance", shared=shared, messages=messages
        )
        opening = opening_of_question(endpoint, question)
        thread = Thread(self.claim.state.started.owner, "", False, opening)
        reply = await self._send_aside(endpoint, request, event, thread)
        return reply.text.removeprefix(prefill)  # Some llama-servers repeat it.

    async def _send_aside(
        self, endpoint: Endpoint, request: Request, event: e.AsideRequested, thread: Thread | None
    ) -> e.ModelReplied:
        while True:  # A message that has just arrived may have raised the labels, so check again.
            async with self._exchange(request) as exchange:
                if await exchange.record_request(event):
                    exchange.owed = reply = await endpoint.reply(request, NullListener(), thread)
                    replied = e.AsideReplied(purpose=event.purpose, text=reply.text, **reply.spent)
                    await exchange.record_outcome(replied)
                    return reply

    @asynccontextmanager
    async def _exchange(self, request: Request) -> AsyncIterator[_Exchange]:
        """Wrap the sending of a request, to record any failure and settle the bill."""
        state, model = self.claim.state, self._router.admit()
        bill = Bill(model, request, self._router.owner, state.started.agent or "", state.job)
        exchange = _Exchange(self.claim, bill, self._services.settings.cloud)
        self._services.model_scheduler.yield_to_urgent_work()
        try:
            yield exchange
        except ModelError as error:
            if exchange.is_open:
                known = _NOTHING if error.was_free else getattr(error, "spent", None)
                exchange.owed = exchange.owed or known
                await exchange.record_outcome(e.ModelFailed(error=str(error)))
            raise
        finally:
            if model.price and not exchange.is_settled:
                bill.abandoned = True
                settling = asyncio.create_task(self.claim.write(bill.settle, exchange.owed))
                await asyncio.wait([settling], timeout=2)

    def _thread(self, endpoint: Endpoint) -> Thread:
        """Return which cached prefix the run's requests continue."""
        started, prompt = self.claim.state.started, self.claim.prompt
        opening = None
        # In a prompt of the first format, nothing marks where a person's own text begins.
        if endpoint.slots and prompt.system and started.agent and prompt.format > 1:
            opening = opening_of_chat(endpoint, prompt.system, prompt.tools)
        if started.chat and started.purpose not in (None, "title"):
            # A subagent or a review must not take the place of the chat's own prefix.
            return Thread(started.owner, self.claim.state.id, False, opening)
        if started.chat:
            return Thread(started.owner, started.chat, True, opening)
        # A client's own conversation is known by how it begins.
        first_user = next((n for n, m in enumerate(prompt.history) if m["role"] == "user"), 0)
        beginning = hashlib.sha256(orjson.dumps(prompt.history[: first_user + 1])).hexdigest()
        return Thread(started.owner, beginning, False, opening)


def _described(endpoint: Endpoint, request: Request) -> e.Json:
    return {
        "model": endpoint.name,
        "options": request.options,
        "dialect": request.dialect,
        "digest": request.digest,
        "prefill": request.prefill,
    }


def _with_unique_ids(reply: e.ModelReplied, used: set[str]) -> e.ModelReplied:
    # Some servers count each reply's calls from zero, and the ledger tells calls apart by id.
    calls, used = [], set(used)
    for call in reply.calls:
        is_taken = call.id in used or call.id.startswith(e.PLANNED)
        calls.append(call.model_copy(update={"id": new_call_id()}) if is_taken else call)
        used.add(calls[-1].id)
    return reply.model_copy(update={"calls": calls})
