"""A claimed run's requests to its model. Every one is recorded, billed and held to its labels."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import orjson
import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.context.count import check_all_was_read
from freehold.context.prompt import tool_names
from freehold.errors import ModelError
from freehold.ledger.events import (
    PLANNED,
    AsideReplied,
    AsideRequested,
    Json,
    ModelFailed,
    ModelReplied,
    ModelRequested,
    Purpose,
    Requested,
    Spent,
)
from freehold.memory.quotes import fill
from freehold.models.apis.refusals import NotReady, Stalled, TransientError, is_an_outage
from freehold.models.apis.request import Request
from freehold.models.apis.stream import Unheard, new_call_id
from freehold.models.apis.text_calls import CallReader
from freehold.models.billing.spending import Bill, BudgetReserved
from freehold.models.budget import Budget
from freehold.models.catalogue import Catalogue
from freehold.models.endpoint import Endpoint, Thread
from freehold.models.model import Model
from freehold.settings.models import CloudSettings
from freehold.worker.claim import Claim
from freehold.worker.guidance.questions.question import Question
from freehold.worker.prompt.openings import opening_of_chat, opening_of_question
from freehold.worker.router import Router, Work

T = TypeVar("T")

RETRY_SECONDS = (0.5, 1, 2)

_CROWDED_SECONDS = 0.25
_NOTHING = Spent(prompt_tokens=0, output_tokens=0)


@dataclass
class ModelCaller:
    claim: Claim
    router: Router
    caps: CloudSettings
    #: As it was when the latest try began.
    _owner: Account = field(init=False)
    #: By the request's digest, so that a step which gave way need not summarise them again.
    _pieces: dict[str, ModelReplied] = field(default_factory=dict)

    @property
    def catalogue(self) -> Catalogue:
        return self.router.catalogue

    async def with_a_model(self, work: Work) -> None:
        """Every request is made inside this."""
        await self.router.with_a_model(self.claim, work)

    async def with_retries(self, attempt: Callable[[Endpoint], Awaitable[T]]) -> T:
        """A model call has no effect, so one that failed in passing is safe to make again."""
        for pause in RETRY_SECONDS:
            try:
                return await self._try(attempt)
            except TransientError as error:
                if not self._retries_at_once(error):
                    raise
                with self.claim.stopwatch.paused():
                    await asyncio.sleep(max(pause, error.retry_after))
        return await self._try(attempt)

    def model_of(self, owner: Account) -> Model:
        return self.catalogue.named(self.claim.state.routing.model, owner)

    def may_send(self, owner: Account) -> bool:
        """If not, its labels have risen since it was routed."""
        state = self.claim.state
        picked = state.routing.is_chosen
        return not self.model_of(owner).refusal_reason(
            owner, state.labels.data_class, picked=picked
        )

    async def threshold(self, owner: Account) -> float:
        """The largest prompt that the run's model takes."""
        if isinstance((model := self.model_of(owner)).source, Endpoint):
            await model.source.connect()
        window = model.window
        return Budget.of(window, model.offer.max_output).threshold if window else math.inf

    def request(
        self,
        endpoint: Endpoint,
        messages: list[Json],
        tools: list[Json],
        *,
        think: bool | None = None,
        **options: Any,
    ) -> Request:
        """Left out, `think` is as the chat's switch and the model's settings have it."""
        started = self.claim.state.started
        if think is None:
            think = endpoint.wants_thinking(started.thinking, after_failure=False)
        return endpoint.request(
            fill(messages, self.claim.quotes), tools, options, started.owner, think=think
        )

    async def ask(
        self,
        endpoint: Endpoint,
        request: Request,
        tokens: int,
        room: float | None,
        *,
        is_code: bool = False,
    ) -> None:
        """Record one request and its reply, unless a message arrives before the request leaves."""
        state, budget = self.claim.state, endpoint.budget
        asked = ModelRequested(
            **_described(endpoint, request),
            bytes=len(request.prompt),
            estimate=request.estimate,
            tokens=tokens,
            window=budget.window if budget else None,
            room=int(room) if room else None,
        )

        async def send() -> ModelReplied:
            draft = self.router.live.begin_draft(state.id, state.seq)
            # A client that has the model alone gets the reply as its server gave it.
            if not request.tools or not (state.started.agent or request.prompted):
                return await endpoint.reply(request, draft, self._thread(endpoint))
            reader = CallReader(draft, tool_names(request.tools), request.prefill, code=is_code)
            return reader.finish(await endpoint.reply(request, reader, self._thread(endpoint)))

        def finish(reply: ModelReplied) -> Spent:
            check_all_was_read(endpoint, self.claim.prompt, request, reply)
            return _with_unique_ids(reply, state.calls.ids)

        if await self._call(request, asked, send, finish):
            del self.router.live.drafts[state.id]

    async def aside(
        self,
        endpoint: Endpoint,
        purpose: Purpose,
        shared: int | None,
        messages: list[Json],
        max_tokens: int | None,
        *,
        think: bool | None = None,
        **options: Any,
    ) -> ModelReplied:
        """Ask something that is no part of the chat, after the first `shared` of its messages."""
        whole, tools = self.claim.prompt.beside(shared, messages)
        options |= {"max_tokens": max_tokens} if max_tokens else {}
        request = self.request(endpoint, whole, tools, think=think, **options)
        asked = AsideRequested(
            **_described(endpoint, request), purpose=purpose, shared=shared, messages=messages
        )
        thread = None if shared is None else self._thread(endpoint)
        reply = self._pieces.get(request.digest)
        while reply is None:
            reply = await self._call(
                request,
                asked,
                lambda: endpoint.reply(request, Unheard(), thread),
                lambda reply: AsideReplied(purpose=purpose, text=reply.text, **reply.spent),
            )
        if purpose == "summary" and shared is None:
            self._pieces[request.digest] = reply
        return CallReader(Unheard(), tool_names(tools)).finish(reply) if tools else reply

    async def put(self, endpoint: Endpoint, question: Question) -> str:
        """Put a question to the model, apart from the chat, and return its answer."""
        request = self.request(endpoint, question.messages, [], think=False, **question.options)
        request = replace(request, prefill=question.prefill)
        asked = AsideRequested(
            **_described(endpoint, request),
            purpose="guidance",
            shared=None,
            messages=question.messages,
        )
        opening = opening_of_question(endpoint, question)
        thread, reply = Thread(self.claim.state.started.owner, "", False, opening), None
        while reply is None:
            reply = await self._call(
                request,
                asked,
                lambda: endpoint.reply(request, Unheard(), thread),
                lambda reply: AsideReplied(purpose="guidance", text=reply.text, **reply.spent),
            )
        return reply.text.removeprefix(question.prefill)  # Some llama-servers repeat it.

    def _retries_at_once(self, error: TransientError) -> bool:
        """Quick retries hide a hiccup. An outage is better spent deferred, without a turn."""
        state = self.claim.state
        if isinstance(error, Stalled | NotReady) or not self.claim.can_take_back:
            return False
        is_long = state.outage is not None or error.retry_after > RETRY_SECONDS[-1]
        return not (is_an_outage(error) and is_long and state.started.can_wait)

    async def _try(self, attempt: Callable[[Endpoint], Awaitable[T]]) -> T:
        self._owner = await self.claim.owner()
        async with AsyncExitStack() as stack:
            with self.claim.stopwatch.paused():  # The model may first have to be loaded.
                reaching = self.catalogue.reaching(self._admitted())
                endpoint = await stack.enter_async_context(reaching)
            return await attempt(endpoint)

    async def _call(
        self,
        request: Request,
        asked: Requested,
        send: Callable[[], Awaitable[ModelReplied]],
        finish: Callable[[ModelReplied], Spent],
    ) -> ModelReplied | None:
        """The one way that a request leaves. It does not, if something has arrived meanwhile."""
        claim, started = self.claim, self.claim.state.started
        bill = Bill(self._admitted(), request, self._owner, started.agent or "", claim.state.job)
        self.router.lanes.give_way()
        # What to settle at if this is cut short. A provider may charge for all that it was sent.
        owed: Spent | None = _NOTHING
        settled = bill.model.price is None
        try:
            if not await self._record_request(asked, bill):
                return None
            try:
                owed = None
                owed = reply = await send()
                outcome = finish(reply)
            except ModelError as error:
                owed = owed or (_NOTHING if error.was_free else getattr(error, "spent", None))
                await self._record_outcome(ModelFailed(error=str(error)), bill, owed)
                settled = True
                raise
            await self._record_outcome(outcome, bill, reply)
            settled = True
            return reply
        finally:
            if not settled:
                bill.abandoned = True
                await asyncio.wait([asyncio.create_task(claim.write(bill.settle, owed))], timeout=2)

    def _admitted(self) -> Model:
        state, placement = self.claim.state, self.claim.state.routing
        return self.catalogue.admit(
            placement.model, self._owner, state.labels, picked=placement.is_chosen
        )

    async def _record_request(self, asked: Requested, bill: Bill) -> bool:
        def reserve(tx: sa.Connection) -> None:
            bill.reserve(tx, self.caps, self.claim.state.routing.task_dollars)

        while True:
            try:
                return await self.claim.record_if_current(
                    asked, check=reserve if bill.model.price else None
                )
            except BudgetReserved:
                await asyncio.sleep(_CROWDED_SECONDS)

    async def _record_outcome(self, outcome: Spent, bill: Bill, spent: Spent | None) -> None:
        known = {"dollars": bill.charge(spent).dollars}
        counted = spent.spent if spent and spent is not _NOTHING else {}
        await self.claim.record(
            outcome.model_copy(update=counted | known), check=lambda tx: bill.settle(tx, spent)
        )

    def _thread(self, endpoint: Endpoint) -> Thread:
        started, prompt = self.claim.state.started, self.claim.prompt
        opening = None
        # In a prompt of the first format, nothing marks where a person's own text begins.
        if endpoint.slots and prompt.system and started.agent and prompt.format > 1:
            opening = opening_of_chat(endpoint, prompt.system, prompt.tools)
        if started.chat and started.purpose not in (None, "title"):
            # It must not take the place of the chat's own prefix.
            return Thread(started.owner, self.claim.state.id, False, opening)
        if started.chat:
            return Thread(started.owner, started.chat, True, opening)
        # A client's own conversation is known by how it begins.
        first_user = next((n for n, m in enumerate(prompt.history) if m["role"] == "user"), 0)
        beginning = hashlib.sha256(orjson.dumps(prompt.history[: first_user + 1])).hexdigest()
        return Thread(started.owner, beginning, False, opening)


def _described(endpoint: Endpoint, request: Request) -> Json:
    return {
        "model": endpoint.name,
        "options": request.options,
        "dialect": request.dialect,
        "digest": request.digest,
        "prefill": request.prefill,
    }


def _with_unique_ids(reply: ModelReplied, used: set[str]) -> ModelReplied:
    # Some servers count each reply's calls from zero, and the ledger tells calls apart by id.
    calls, used = [], set(used)
    for call in reply.calls:
        taken = call.id in used or call.id.startswith(PLANNED)
        calls.append(call.model_copy(update={"id": new_call_id()}) if taken else call)
        used.add(calls[-1].id)
    return reply.model_copy(update={"calls": calls})
