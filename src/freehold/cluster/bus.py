"""Send messages and requests to the other processes. A process that is alone sends nothing."""

import asyncio
import inspect
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from freehold import errors
from freehold.cluster.background import cancel_and_wait, spawn
from freehold.errors import FreeholdError, Unavailable

#: A handler takes and returns only what JSON can hold.
Handler = Callable[..., Any]

_RESEND_SECONDS = 1
#: An answer that is never acknowledged is kept for this long.
_REMEMBERED_SECONDS = 3600

log = logging.getLogger(__name__)


class NodeGone(Unavailable):
    pass


class Bus:
    def __init__(self, node_id: str) -> None:
        self.peers: set[str] = set()
        self.send: Callable[[Any], None] = lambda message: None
        self._node_id = node_id
        self._loop = asyncio.get_running_loop()
        self._handlers: dict[str, Handler] = {}
        self._asked: dict[str, asyncio.Future[Any]] = {}
        #: A request that is sent again gets the answer of its first arrival.
        self._answers: dict[str, tuple[float, asyncio.Task[Any]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def on(self, kind: str, handler: Handler) -> None:
        self._handlers[kind] = handler

    def notify(self, kind: str, *details: Any, to: str = "") -> None:
        """Send a message that may be lost, to one process or to all. Any thread may call this."""
        if self.peers:
            self._loop.call_soon_threadsafe(self.send, ["tell", to, "", kind, details])

    async def ask(self, node_id: str, kind: str, *details: Any) -> Any:
        """Return one process's answer. It handles the request once, unless it is removed first."""
        name, answer = secrets.token_hex(8), self._loop.create_future()
        self._asked[name] = answer
        try:
            while not answer.done():
                self.send(["ask", node_id, name, kind, details])
                await asyncio.wait([answer], timeout=_RESEND_SECONDS)
                if not answer.done() and node_id not in self.peers:
                    raise NodeGone("The process that had this has stopped. Try again.")
        finally:
            del self._asked[name]
        self.send(["acknowledge", node_id, name, kind, None])
        failure, result = answer.result()
        if failure:
            raise getattr(errors, failure)(result)
        return result

    async def ask_all(self, kind: str, *details: Any) -> dict[str, Any]:
        """Return each peer's answer by its id. A silent peer is awaited until it is removed."""
        answers: dict[str, Any] = {}

        async def ask(node_id: str) -> None:
            with suppress(NodeGone):
                answers[node_id] = await self.ask(node_id, kind, *details)

        await asyncio.gather(*map(ask, self.peers))
        return answers

    def broadcast(
        self, kind: str, work: Callable[..., Awaitable[None]], seconds: float | None = None
    ) -> Callable[..., Coroutine[Any, Any, None]]:
        """Return a function that does the work in every process, and waits `seconds` for peers."""
        self.on(kind, work)

        async def do(*details: Any) -> None:
            others = spawn(self.ask_all(kind, *details), self._tasks) if self.peers else None
            await work(*details)
            if others:
                await asyncio.wait([others], timeout=seconds)
                if others.done():
                    others.result()

        return do

    def receive(self, sender: str, message: Any) -> None:
        form, to, name, kind, details = message
        if to not in ("", self._node_id):
            return
        if form == "answer":
            if (answer := self._asked.get(name)) and not answer.done():
                answer.set_result(details)
        elif form == "acknowledge":
            self._answers.pop(name, None)
        elif form == "tell":
            spawn(self._handle(kind, details), self._tasks)
        else:
            if name not in self._answers:
                now = self._loop.time()
                recent = now - _REMEMBERED_SECONDS
                self._answers = {n: kept for n, kept in self._answers.items() if kept[0] > recent}
                self._answers[name] = now, spawn(self._handle(kind, details), self._tasks)
            self._answers[name][1].add_done_callback(partial(self._send_answer, sender, name))

    def _send_answer(self, to: str, name: str, handled: asyncio.Task[Any]) -> None:
        if not handled.cancelled():
            self.send(["answer", to, name, "", handled.result()])

    async def close(self) -> None:
        await cancel_and_wait(self._tasks)

    async def _handle(self, kind: str, details: Any) -> tuple[str | None, Any]:
        try:
            # A process that is still starting has no handler, and nothing yet to tell of.
            result = self._handlers[kind](*details) if kind in self._handlers else None
            return None, await result if inspect.isawaitable(result) else result
        except FreeholdError as error:
            plain = (k for k in type(error).__mro__ if k.__module__ == errors.__name__)
            return next(k.__name__ for k in plain if k is not errors.TooMany), str(error)
        except Exception:
            log.exception("A message of the kind %s met an internal error; see freehold.log.", kind)
            return FreeholdError.__name__, "Another of Freehold's processes met an internal error."
