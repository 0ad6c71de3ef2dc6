"""The one path by which every API's request becomes a run, and that run a reply."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass

import anyio
from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.requests import ClientDisconnect

from freehold.app import App
from freehold.chats import completions
from freehold.errors import FreeholdError, NotFound, Unavailable
from freehold.ledger.events import ChildAsked, Event, RunWaiting
from freehold.runs import idempotency, status
from freehold.runs.decisions import Principal
from freehold.runs.follow import Heartbeat, Reset, Tokens, follow
from freehold.server import requests, sse
from freehold.server.clients.attachments import Attachments
from freehold.server.clients.reply import Delta, Reply, Writer
from freehold.server.clients.request import ClientRequest
from freehold.server.failures import Failure

#: The status for each code with which a run can fail.
_STATUSES = {None: 502, "insufficient_quota": 429, "rate_limit_exceeded": 429}


async def answer(
    request: Request,
    person: Principal,
    key: idempotency.Key | None,
    given: ClientRequest,
    new_writer: Callable[[Reply], Writer],
) -> Response:
    """Start a run for the request, and answer with its reply. Hanging up stops the run."""
    app: App = request.app.state.app
    person, asked = Principal(person.account, "openai"), await fitted(app, person, given)
    run_id = await requests.write_once(
        app, person, key, completions.start, app.chats, person, asked
    )
    is_agent = app.chats.is_an_agent(asked.name)
    reply = Reply(run_id, asked.name, requests.address_of(request), is_agent=is_agent)
    exchange = _Exchange(
        app, person, asked, reply, new_writer(reply), given.stream, can_reconnect=key is not None
    )
    response = await cancel_on_disconnect(request, exchange.respond(request))
    response.headers["X-Freehold-Run"] = run_id
    if ignored := given.ignored() + (["tools"] if is_agent and asked.tools else []):
        response.headers["X-Freehold-Ignored"] = ", ".join(dict.fromkeys(ignored))
    return response


async def fitted(app: App, person: Principal, given: ClientRequest) -> completions.Completion:
    """Translate a request, with its pictures and files made fit for a model."""
    asked = given.completion()
    is_agent = app.chats.is_an_agent(asked.name)
    attachments = Attachments(app.photos, app.reader, person.account.id, keeps_size=not is_agent)
    await attachments.fit(asked.messages)
    return asked


@dataclass
class _Exchange:
    app: App
    person: Principal
    asked: completions.Completion
    reply: Reply
    writer: Writer
    streams: bool
    #: With an idempotency key, a client that loses its connection can come back for the answer.
    can_reconnect: bool

    async def respond(self, request: Request) -> Response:
        deltas, writer = self._deltas(), self.writer
        try:
            if not self.streams:
                async for _ in deltas:
                    pass
                return JSONResponse(writer.whole(self.reply.whole))
            # Until the first delta or heartbeat, a failure can still get its proper status.
            first = await anext(deltas, None)
        except FreeholdError as error:
            failure = self._failure(error)
            if self.streams and failure.code in writer.streamed_failures:
                return Response(writer.begin() + writer.fail(failure), media_type=writer.media_type)
            return failure.response(request)
        return StreamingResponse(self._pieces(first, deltas), 200, sse.HEADERS, writer.media_type)

    async def _pieces(
        self, first: Delta | None, rest: AsyncGenerator[Delta | None]
    ) -> AsyncIterator[bytes]:
        writer = self.writer
        async with aclosing(rest):
            yield writer.begin()
            try:
                yield writer.add(first) if first else writer.keep_alive()
                async for delta in rest:
                    yield writer.add(delta) if delta else writer.keep_alive()
            except FreeholdError as error:
                yield writer.fail(self._failure(error))
                return
        yield writer.end()

    def _failure(self, error: FreeholdError) -> Failure:
        ending, message = self.reply.failed, str(error)
        code = ending.code if ending else None
        if code == "context_length_exceeded":
            model = self.app.catalogue.models.get(self.asked.name)
            message = self.writer.overflow_message(message, model.window if model else None)
        # Clients repeat a request after a 429 or a 5xx, which would repeat the run's effects.
        may_repeat = code == "rate_limit_exceeded" and not self.reply.is_agent
        headers = {"X-Should-Retry": "true" if may_repeat else "false"}
        if ending and ending.retry_after:
            headers["Retry-After"] = str(ending.retry_after)
        kind = "rate_limit_error" if code == "rate_limit_exceeded" else "run_failed"
        return Failure(_STATUSES.get(code, 400), message, kind, code, headers)

    async def _deltas(self) -> AsyncGenerator[Delta | None]:
        """Yield the reply's deltas, and None now and then while there is nothing to add."""
        app, owner_id, run_id = self.app, self.person.account.id, self.reply.run_id
        try:
            is_agent, sent = self.reply.is_agent, None
            joined = await app.database.read(completions.joined_at, run_id) if is_agent else 0
            async with aclosing(follow(app.database, app.live, owner_id, run_id)) as updates:
                async for update in updates:
                    if isinstance(update, Tokens):
                        if update.turn < joined:
                            continue
                        sent = update.turn
                    elif self.streams and isinstance(update, Reset) and update.turn == sent:
                        # These streams have no way to take text back.
                        if not self.can_reconnect:
                            await app.stopping.cancel(owner_id, run_id)
                        raise Unavailable("The reply was cut off. Send the request again.")
                    if (delta := self.reply.read(update)) or isinstance(update, Heartbeat):
                        yield delta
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
            said = "".join(self.reply.streamed) if self.streams else self.reply.answer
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
