"""A claimed run's requests to its model. Every one is recorded, counted and held to its labels."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson

from freehold.context.count import check_all_was_read
from freehold.errors import ModelError
from freehold.ledger.events import (
    AsideReplied,
    AsideRequested,
    Json,
    ModelFailed,
    ModelReplied,
    ModelRequested,
    Purpose,
)
from freehold.memory.quotes import fill
from freehold.models.catalogue import Catalogue
from freehold.models.endpoint import Endpoint, Thread
from freehold.models.refusals import Passing
from freehold.models.request import Request
from freehold.models.stream import Unheard, new_call_id
from freehold.runs.claim import Claim
from freehold.runs.live import Live
from freehold.runs.precedence import Precedence

T = TypeVar("T")

RETRY_SECONDS = (0.5, 1, 2)


@dataclass
class Asker:
    claim: Claim
    catalogue: Catalogue
    live: Live
    precedence: Precedence

    async def with_retries(self, attempt: Callable[[Endpoint], Awaitable[T]]) -> T:
        """A model call has no effect, so one that failed in passing is safe to make again."""
        for pause in RETRY_SECONDS:
            try:
                return await attempt(await self._connect())
            except Passing as error:
                if not self._can_take_back():
                    raise
                await asyncio.sleep(max(pause, error.retry_after))
        return await attempt(await self._connect())

    def request(
        self,
        endpoint: Endpoint,
        messages: list[Json],
        tools: list[Json],
        *,
        think: bool = True,
        **options: Any,
    ) -> Request:
        started = self.claim.state.started
        return endpoint.request(
            fill(messages, self.claim.quotes), tools, options, started.owner, think=think
        )

    async def ask(
        self, endpoint: Endpoint, request: Request, tokens: int, room: float | None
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
        if not await self.claim.record_if_current(asked):
            return

        async def attempt() -> ModelReplied:
            draft = self.live.begin_draft(state.id, state.seq)
            return await endpoint.reply(request, draft, self._thread())

        reply, patient = None, state.started.purpose == "lesson"
        try:
            reply = await (
                self.precedence.in_background(endpoint.name, attempt) if patient else attempt()
            )
            check_all_was_read(endpoint, self.claim.prompt, request, reply)
        except ModelError as error:
            await self.claim.record(ModelFailed(error=str(error), **reply.usage if reply else {}))
            raise
        await self.claim.record(_with_unique_ids(reply, state.calls.ids))
        del self.live.drafts[state.id]

    async def aside(
        self,
        endpoint: Endpoint,
        purpose: Purpose,
        shared: int | None,
        messages: list[Json],
        max_tokens: int | None,
        *,
        think: bool = True,
    ) -> ModelReplied:
        """Ask something that is no part of the chat, after the first `shared` of its messages."""
        whole, tools = self.claim.prompt.beside(shared, messages)
        limit = {"max_tokens": max_tokens} if max_tokens else {}
        request = self.request(endpoint, whole, tools, think=think, **limit)
        await self.claim.record(
            AsideRequested(
                **_described(endpoint, request), purpose=purpose, shared=shared, messages=messages
            )
        )
        try:
            reply = await endpoint.reply(
                request, Unheard(), None if shared is None else self._thread()
            )
        except ModelError as error:
            await self.claim.record(ModelFailed(error=str(error)))
            raise
        await self.claim.record(AsideReplied(purpose=purpose, text=reply.text, **reply.usage))
        return reply

    async def _connect(self) -> Endpoint:
        state, owner = self.claim.state, await self.claim.owner()
        started = state.started
        model = self.catalogue.admit(
            started.model, owner, state.labels, picked=started.model_picked
        )
        return await model.source.connect()

    def _can_take_back(self) -> bool:
        # OpenAI's streams have no way to tell a client to drop what it was sent.
        draft = self.live.drafts.get(self.claim.state.id)
        return self.claim.state.started.origin != "openai" or not (draft and draft.parts)

    def _thread(self) -> Thread:
        started, history = self.claim.state.started, self.claim.prompt.history
        if started.chat and started.purpose not in (None, "title"):
            # It must not take the place of the chat's own prefix.
            return Thread(started.owner, self.claim.state.id, saved=False)
        if started.chat:
            return Thread(started.owner, started.chat, saved=True)
        # A client's own conversation is known by how it opens.
        first_user = next((n for n, m in enumerate(history) if m["role"] == "user"), 0)
        opening = hashlib.sha256(orjson.dumps(history[: first_user + 1])).hexdigest()
        return Thread(started.owner, opening, saved=False)


def _described(endpoint: Endpoint, request: Request) -> Json:
    return {
        "model": endpoint.name,
        "options": request.options,
        "dialect": request.dialect,
        "digest": request.digest,
    }


def _with_unique_ids(reply: ModelReplied, used: set[str]) -> ModelReplied:
    # Some servers count each reply's calls from zero, and the ledger tells calls apart by id.
    calls, used = [], set(used)
    for call in reply.calls:
        calls.append(call.model_copy(update={"id": new_call_id()}) if call.id in used else call)
        used.add(calls[-1].id)
    return reply.model_copy(update={"calls": calls})
