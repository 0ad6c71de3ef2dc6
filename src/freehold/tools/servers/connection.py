"""One person's connection to an MCP server. It carries one request at a time, so that a question
from the server can only belong to that request, and a fault fails no other."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp import Client

from freehold.errors import TooLarge, Unanswered
from freehold.tools.servers.server import MAX_TOOLS

Opener = Callable[[Callable[[Exception], object]], AbstractAsyncContextManager[Any]]

_CLOSING_SECONDS = 2


class Connection:
    def __init__(self, opener: Opener, credentials: object) -> None:
        loop = asyncio.get_running_loop()
        #: The credentials that opened the connection. It is not reused once they have changed.
        self.credentials = credentials
        self.has_listed = False
        self._client: asyncio.Future[Client] = loop.create_future()
        self._ended: asyncio.Future[Exception] = loop.create_future()
        self._asked: asyncio.Future[types.ElicitRequestParams] = loop.create_future()
        self._answer: asyncio.Future[types.ElicitResult] | None = None
        self._one_question = asyncio.Lock()
        self._job: asyncio.Task[Any] | None = None
        self._expiry: asyncio.TimerHandle | None = None
        # The SDK's scopes must be entered and left by one task, which outlives any one call.
        self.holder = asyncio.create_task(self._hold(opener))

    @property
    def is_open(self) -> bool:
        return not self._ended.done()

    def close_after(self, seconds: float | None) -> None:
        if self._expiry:
            self._expiry.cancel()
        loop = asyncio.get_running_loop()
        self._expiry = loop.call_later(seconds, self.close) if seconds else None

    def close(self, cause: Exception | None = None) -> None:
        if self.is_open:
            self._ended.set_result(cause or Unanswered("the connection was closed"))
            self.close_after(None)
            if self._job:
                self._job.cancel()
            delay = _CLOSING_SECONDS if self._client.done() else 0
            asyncio.get_running_loop().call_later(delay, self.holder.cancel)

    async def list_tools(self) -> list[types.Tool]:
        client: Client = await self._until(self._client)
        self._start(_all_tools(client))
        tools: list[types.Tool] = await self._until(self._job)
        self.has_listed = True
        return tools

    async def call(self, name: str, arguments: dict[str, Any], **continuation: Any) -> Any:
        """Return the result, or the server's question, which `answer` goes on from."""
        session = self._client.result().session
        self._start(session.call_tool(name, arguments, allow_input_required=True, **continuation))
        return await self._until(self._job, self._asked)

    async def answer(self, answer: types.ElicitResult) -> Any:
        if self._answer and not self._answer.done():
            self._asked = asyncio.get_running_loop().create_future()
            self._answer.set_result(answer)
        return await self._until(self._job, self._asked)

    def _start(self, work: Coroutine[Any, Any, Any]) -> None:
        self._asked = asyncio.get_running_loop().create_future()
        self._job = asyncio.create_task(work)
        self._job.add_done_callback(lambda job: job.cancelled() or job.exception())

    async def _until(self, *wanted: asyncio.Future[Any] | None) -> Any:
        futures = [future for future in wanted if future]
        await asyncio.wait([*futures, self._ended], return_when=asyncio.FIRST_COMPLETED)
        for future in futures:
            is_ready = future.done() and not future.cancelled()
            if is_ready and (self.is_open or not future.exception()):
                return future.result()
        raise self._ended.result()

    async def _hold(self, opener: Opener) -> None:
        try:
            async with Client(
                opener(self.close),
                client_info=types.Implementation(name="Freehold", version=version("freehold")),
                elicitation_callback=self._elicit,
                validate_tool_results=False,
                cache=None,
                middleware=[_add_missing_types],
            ) as client:
                self._client.set_result(client)
                await asyncio.wait([self._ended])
        except Exception as error:  # noqa: BLE001 (It is raised again to whoever waits.)
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self.close(error)
        finally:
            self.close()

    async def _elicit(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        async with self._one_question:
            if self._job is None or self._job.done() or self._asked.done():
                return types.ElicitResult(action="cancel")
            self._answer = asyncio.get_running_loop().create_future()
            self._asked.set_result(params)
            return await self._answer


async def _add_missing_types(message: Any, call_next: Any) -> Any:
    """Add the types that some servers omit, without which the SDK refuses their replies."""
    result = await call_next(message)
    if message.method == "tools/call":
        result.setdefault("resultType", "complete")
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        result["tools"] = [
            tool | {"inputSchema": (tool.get("inputSchema") or {}) | {"type": "object"}}
            for tool in result["tools"]
            if isinstance(tool, dict) and isinstance(tool.get("inputSchema") or {}, dict)
        ]
    return result


async def _all_tools(client: Client) -> list[types.Tool]:
    tools, cursors = list[types.Tool](), list[str | None]([None])
    while len(tools) <= MAX_TOOLS and len(cursors) <= MAX_TOOLS:
        page = await client.list_tools(cursor=cursors[-1])
        tools += page.tools
        if not page.next_cursor or page.next_cursor in cursors:
            return tools
        cursors.append(page.next_cursor)
    raise TooLarge(f"it lists over {MAX_TOOLS} tools")
