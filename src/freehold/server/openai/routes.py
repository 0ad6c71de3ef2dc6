"""`/v1/models` and `/v1/chat/completions`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass

import anyio
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from freehold.app import App
from freehold.chats import completions
from freehold.errors import FreeholdError, NotFound, Unavailable
from freehold.ledger.events import ChildAsked, Event, Json, RunWaiting
from freehold.runs import status
from freehold.runs.decisions import Principal
from freehold.runs.follow import Heartbeat, Reset, Tokens, follow
from freehold.server import requests, sse
from freehold.server.failures import failure
from freehold.server.openai.body import CompletionRequest
from freehold.server.openai.image_parts import ImageParts
from freehold.server.openai.reply import Reply

router = requests.new_router("/v1", "openai")


class OpenAiModel(BaseModel):
    id: str
    object: str = "model"
    created: int = 0
    owned_by: str = "freehold"


class OpenAiModels(BaseModel):
    object: str = "list"
    data: list[OpenAiModel]


@router.get("/models")
async def list_models(person: requests.Caller, app: requests.AppDep) -> OpenAiModels:
    """List the agents, and then the models that are granted to the caller."""
    await app.catalogue.refresh()
    names = [name for name, agent in app.agents.items() if agent.listed]
    names = [name for name in names if app.chats.is_an_agent(name)]
    names += [model.name for model in app.catalogue.granted(person.account)]
    return OpenAiModels(data=[OpenAiModel(id=name) for name in names])


@router.get("/models/{name:path}")
async def get_model(name: str, person: requests.Caller, app: requests.AppDep) -> OpenAiModel:
    for model in (await list_models(person, app)).data:
        if model.id == name:
            return model
    raise NotFound("There is no such model.")


@router.post("/chat/completions")
async def complete(
    given: CompletionRequest,
    request: Request,
    person: requests.RunStarter,
    app: requests.AppDep,
    key: requests.KeyHeader,
) -> Response:
    """An agent's name starts a run with tools and policy. A model's name asks only that model."""
    person, asked = Principal(person.account, "openai"), given.completion()
    is_agent = app.chats.is_an_agent(asked.name)
    images = ImageParts(app.photos, person.account.id, keeps_size=not is_agent)
    await images.fit(asked.messages)
    run_id = await requests.write_once(
        app, person, key, completions.start, app.chats, person, asked
    )
    reply = Reply(run_id, asked.name, requests.address_of(request), is_agent=is_agent)
    exchange = _Exchange(app, person, given, asked, reply, can_reconnect=key is not None)
    try:
        response = await cancel_on_disconnect(request, exchange.respond())
    except FreeholdError as error:
        # OpenAI's clients repeat a request after a 5xx, which would repeat the run's effects.
        code = reply.failure_code
        body = failure(str(error), "run_failed", code)
        http_status = {None: 502, "insufficient_quota": 429}.get(code, 400)
        response = JSONResponse(body, http_status, {"X-Should-Retry": "false"})
    response.headers["X-Freehold-Run"] = run_id
    return response


@dataclass
class _Exchange:
    app: App
    person: Principal
    given: CompletionRequest
    asked: completions.Completion
    reply: Reply
    #: With an idempotency key, a client that loses its connection can come back for the answer.
    can_reconnect: bool

    async def respond(self) -> Response:
        deltas = self._deltas()
        if not self.given.stream:
            async for _ in deltas:
                pass
            return JSONResponse(self.reply.whole())
        # Until the first delta or heartbeat, a failure can still get its proper status.
        first = await anext(deltas, None)
        return sse.respond(self._frames(first, deltas))

    async def _frames(self, first: Json | None, rest: AsyncGenerator[Json]) -> AsyncIterator[bytes]:
        async with aclosing(rest):
            yield sse.frame(self.reply.chunk({"role": "assistant", "content": ""} | (first or {})))
            try:
                async for delta in rest:
                    yield sse.frame(self.reply.chunk(delta)) if delta else sse.HEARTBEAT
            except FreeholdError as error:
                yield sse.frame(failure(str(error), "run_failed", self.reply.failure_code))
                return
        yield sse.frame(self.reply.chunk({}, self.reply.finish_reason))
        if self.given.stream_options and self.given.stream_options.include_usage:
            yield sse.frame(self.reply.usage_chunk())
        yield b"data: [DONE]\n\n"

    async def _deltas(self) -> AsyncGenerator[Json]:
        """Yield the reply's deltas, and an empty one now and then while there is none."""
        app, owner_id, run_id = self.app, self.person.account.id, self.reply.run_id
        try:
            is_agent, sent = app.chats.is_an_agent(self.asked.name), None
            joined = await app.database.read(completions.joined_at, run_id) if is_agent else 0
            async with aclosing(follow(app.database, app.live, owner_id, run_id)) as updates:
                async for update in updates:
                    if isinstance(update, Tokens):
                        if update.turn < joined:
                            continue
                        sent = update.turn
                    elif self.given.stream and isinstance(update, Reset) and update.turn == sent:
                        # OpenAI's streams have no way to take text back.
                        if not self.can_reconnect:
                            await app.stopping.cancel(owner_id, run_id)
                        raise Unavailable("The reply was cut off. Send the request again.")
                    if (delta := self.reply.read(update)) or isinstance(update, Heartbeat):
                        yield delta or {}
                    if isinstance(update, Event) and (pending := await self._waits_for(update)):
                        yield self.reply.wait(pending)
                        break
        except (asyncio.CancelledError, GeneratorExit):
            # Closing the connection is how these clients say Stop.
            if not (self.can_reconnect or app.live.closed or self.reply.finish_reason):
                with anyio.CancelScope(shield=True), suppress(NotFound, Unavailable):
                    await app.stopping.cancel(owner_id, run_id)
            raise
        if self.reply.finish_reason is None:
            raise Unavailable(
                f"Freehold is shutting down. Run {run_id} will go on when it is back."
            )
        if is_agent:
            said = "".join(self.reply.streamed) if self.given.stream else self.reply.answer
            with suppress(NotFound, Unavailable):
                await app.database.write(
                    completions.remember, self.person, self.asked, run_id, said
                )

    async def _waits_for(self, event: Event) -> list[status.Decision]:
        # A request repeated under its key reads the run from the start, past waits that are over.
        if not isinstance(event.body, RunWaiting | ChildAsked):
            return []
        run = await self.app.database.read(status.get_run, self.person.account.id, event.run_id)
        was_asked = any(decision.id in self.reply.decision_ids for decision in run.pending)
        return run.pending if run.state == "waiting" and was_asked else []


async def cancel_on_disconnect(request: Request, work: Coroutine[None, None, Response]) -> Response:
    """Cancel the work if the client disconnects. The request's body must have been read."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        working.cancel()
    await asyncio.wait([working])
    if working.cancelled():
        raise ClientDisconnect
    return working.result()
