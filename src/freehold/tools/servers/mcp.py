"""An MCP server, over streamable HTTP or stdio, with connections of their own for each person."""

import asyncio
import base64
import json
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import mcp_types as types
from mcp.client import oauth
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import exceptions

from freehold.accounts.people import Account
from freehold.errors import FreeholdError, Outage, Unanswered, Unavailable
from freehold.ledger.events import Json
from freehold.network.retry import retry_after
from freehold.services import Services
from freehold.settings.servers import McpSettings
from freehold.tools import forms
from freehold.tools.servers import stdio, web
from freehold.tools.servers.connection import Connection, Opener
from freehold.tools.servers.definitions import ToolDefinition, result_of
from freehold.tools.servers.oauth import SignIns
from freehold.tools.servers.programs import homes, installing
from freehold.tools.servers.programs.launch import launching
from freehold.tools.servers.server import NeedsSignIn, Server, ServerCall
from freehold.tools.tool import Question, Result, ToolContext

IDLE_SECONDS = 600
#: A server of a protocol before 2026 asks with its request still open, so that must be held.
HELD_SECONDS = 3600
MAX_AT_ONCE = 8
MAX_ROUNDS = 20

_STARTING_SECONDS = 60
_PURPOSE = "question"
_BROKEN_OFF = (Unanswered, exceptions.ConnectionClosedError, httpx2.TransportError, OSError)


class McpServer(Server):
    kind = "mcp"
    list_seconds = 0
    settings: McpSettings

    def __init__(self, name: str, settings: McpSettings, services: Services) -> None:
        super().__init__(name, settings, services)
        keyed = settings.token or "authorization" in map(str.lower, settings.headers)
        if settings.url and not keyed:
            self.sign_ins = SignIns(name, self.identity, settings, services)
        self._is_retired = False
        self._idle: defaultdict[str, list[Connection]] = defaultdict(list)
        self._slots = defaultdict[str, asyncio.Semaphore](partial(asyncio.Semaphore, MAX_AT_ONCE))
        self._held: dict[str, Connection] = {}
        self._all: set[Connection] = set()
        # The SDK would log what servers send, which can be private. Errors go to the caller.
        for library in ("mcp", "client"):
            logging.getLogger(library).setLevel(logging.CRITICAL)

    @property
    def patience(self) -> float:
        starting = _STARTING_SECONDS if self.settings.command else 0
        if self.settings.is_stored and installing.is_pending(self.services.home, self.settings):
            starting += installing.MAX_SECONDS
        return max(self.settings.timeout, starting)

    async def list_tools(self, owner: Account) -> list[ToolDefinition]:
        try:
            was_connected = any(connection.is_open for connection in self._idle[owner.id])
            tools = await self._list_once(owner)
        except FreeholdError:
            if not was_connected:
                raise
            self.disconnect(owner)  # It may have restarted, and forgotten us.
            tools = await self._list_once(owner)
        if self.sign_ins:
            await self.sign_ins.note_acceptance(owner, tool=None)
        return [*map(_definition, tools)]

    async def call(self, call: ServerCall, context: ToolContext) -> Result | Question:
        outcome = await self._rounds(call, context, {"waiting": {}, "answers": {}, "round": 0})
        if self.sign_ins:
            await self.sign_ins.note_acceptance(context.owner, call.tool.name)
        return outcome

    async def resume(
        self, call: ServerCall, context: ToolContext, resume: str, answer: Json | None
    ) -> Result | Question:
        owner = context.owner
        state = json.loads(self.services.vault.unseal(resume, _PURPOSE))
        if state.get("server", "") != self.mark:
            raise Unanswered(f"The tool server {self.name} was replaced while it was asking.")
        key, asked = next(iter(state["waiting"].items()))
        reply = forms.reply_to(asked.get("requestedSchema"), answer)
        if "held" not in state:
            state["answers"][key] = reply
            del state["waiting"][key]
            return await self._rounds(call, context, state)
        connection = self._held.pop(context.run_id, None)
        if connection is None or not connection.is_open:
            raise Unanswered(f"The connection to {self.name} ended before the answer was given.")
        async with self._using(owner, connection):
            answering = connection.answer(types.ElicitResult.model_validate(reply))
            async with self._sdk_errors(owner, call.tool.name, continues=True):
                reply = await answering
            return self._outcome(context, connection, reply)

    def release(self, run_id: str) -> None:
        if held := self._held.pop(run_id, None):
            held.close()

    def holds(self, run_id: str) -> bool:
        return run_id in self._held

    def disconnect(self, owner: Account) -> None:
        for connection in self._idle.pop(owner.id, []):
            connection.close()

    def retire(self, successor: Server | None) -> None:
        self._is_retired = True
        for owner_id in [*self._idle]:
            for connection in self._idle.pop(owner_id):
                connection.close()
        if isinstance(successor, McpServer) and successor.identity == self.identity:
            successor._held = self._held  # It is the same server, which still awaits its answers.
        else:
            for run_id in [*self._held]:
                self.release(run_id)

    async def close(self) -> None:
        await super().close()
        for connection in self._all:
            connection.close()
        await asyncio.gather(*(c.holder for c in self._all), return_exceptions=True)

    async def _list_once(self, owner: Account) -> list[types.Tool]:
        async with self._using(owner) as connection, self._sdk_errors(owner):
            return await connection.list_tools()

    async def _rounds(
        self, call: ServerCall, context: ToolContext, state: Json
    ) -> Result | Question:
        """Call the tool, and under the 2026 protocol call it again with each round of answers."""
        owner = context.owner
        while not state["waiting"]:
            if state["round"] >= MAX_ROUNDS:
                raise FreeholdError(f"The tool server {self.name} asked over {MAX_ROUNDS} times.")
            answers = {k: types.ElicitResult.model_validate(v) for k, v in state["answers"].items()}
            async with self._using(owner) as connection:
                if not connection.has_listed:  # The list says which arguments go in headers too.
                    async with self._sdk_errors(owner, continues=state["round"] > 0):
                        await connection.list_tools()
                await self.services.egress.wait_for_lease()
                async with self._sdk_errors(owner, call.tool.name, continues=state["round"] > 0):
                    reply = await connection.call(
                        call.tool.name,
                        call.given,
                        input_responses=answers or None,
                        request_state=state.get("token"),
                    )
                if not isinstance(reply, types.InputRequiredResult):
                    return self._outcome(context, connection, reply)
            requests = reply.input_requests or {}
            if not all(isinstance(request, types.ElicitRequest) for request in requests.values()):
                raise FreeholdError(f"The tool server {self.name} wants a model or files of ours.")
            waiting = {key: _as_json(request.params) for key, request in requests.items()}
            state = {
                "waiting": waiting,
                "answers": {},
                "token": reply.request_state,
                "round": state["round"] + 1,
            }
            await asyncio.sleep(0 if waiting else 0.25)
        return self._question(owner, state)

    def _outcome(
        self, context: ToolContext, connection: Connection, reply: Any
    ) -> Result | Question:
        if isinstance(reply, types.CallToolResult):
            return result_of([*_parts(reply)], failed=bool(reply.is_error))
        question = self._question(context.owner, {"waiting": {"": _as_json(reply)}, "held": True})
        for run_id in [run_id for run_id, held in self._held.items() if not held.is_open]:
            del self._held[run_id]
        self.release(context.run_id)
        self._held[context.run_id] = connection
        return question

    def _question(self, owner: Account, state: Json) -> Question:
        asked = self.mask_schema(owner, next(iter(state["waiting"].values())))
        return Question(
            f"The tool server {self.name} asks: {asked['message']}",
            form=forms.checked(asked.get("requestedSchema") or {}),
            link=forms.checked_link(asked.get("url")),
            resume=self.services.vault.seal(json.dumps(state | {"server": self.mark}), _PURPOSE),
        )

    @asynccontextmanager
    async def _using(
        self, owner: Account, connection: Connection | None = None
    ) -> AsyncIterator[Connection]:
        async with self._slots[owner.id]:
            connection = connection or await self._connection(owner)
            connection.close_after(None)
            try:
                yield connection
            except _Refused:
                self._put_back(owner, connection)
                raise
            except BaseException:
                connection.close()
                raise
            self._put_back(owner, connection)

    def _put_back(self, owner: Account, connection: Connection) -> None:
        held = connection in self._held.values()
        connection.close_after(HELD_SECONDS if held else IDLE_SECONDS)
        if self._is_retired and not held:
            connection.close()
        elif not held:
            self._idle[owner.id].append(connection)

    async def _connection(self, owner: Account) -> Connection:
        credentials: Any = await self.web_credentials(owner, self.settings)
        opener: Opener = partial(self._over_http, owner, credentials)
        if self.settings.command:
            credentials = await self.reveal(owner, self.settings.env)
            opener = partial(self._over_stdio, owner, credentials)
        while self._idle[owner.id]:
            idle = self._idle[owner.id].pop()
            if idle.is_open and idle.credentials == credentials:
                return idle
            idle.close()
        connection = Connection(opener, credentials)
        self._all.add(connection)
        connection.holder.add_done_callback(lambda _: self._all.discard(connection))
        return connection

    def folder_of(self, owner: Account) -> str | None:
        return self._folder_name(owner) if self.settings.command else None

    def _folder_name(self, owner: Account) -> str:
        if not self.settings.is_stored:
            return f"{owner.id}.{self.name}"
        return f"{owner.id}.{homes.name_of(self.name, dict(self.settings))}"

    @asynccontextmanager
    async def _over_stdio(
        self, owner: Account, environment: dict[str, str], fail: stdio.Fail
    ) -> AsyncIterator[Any]:
        folder = self.services.workspaces.of(self._folder_name(owner), owner.name)
        async with (
            launching(self.name, self.settings, environment, self.services) as launch,
            stdio.transport(self.services, folder, launch, fail) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _over_http(
        self, owner: Account, credentials: web.Credentials, fail: stdio.Fail
    ) -> AsyncIterator[Any]:
        async def check(response: httpx2.Response) -> None:
            """Fail with the HTTP status, which the SDK would leave out."""
            if response.request.method != "POST":
                return
            if (status := response.status_code) in web.LOST_BY_A_PROXY:
                fail(Unanswered(f"a proxy answered HTTP {status}"))
            elif status in web.BUSY:
                busy = f"The tool server {self.name} is busy or starting (HTTP {status})."
                fail(self.outage(busy, was_sent=True, retry_after=retry_after(response.headers)))
            elif status == 401 and not self.sign_ins:
                fail(FreeholdError("it refused the credentials (HTTP 401)"))

        url, (headers, query) = self.settings.url or "", credentials
        if query:
            url = str(httpx2.URL(url).copy_merge_params(query))
        async with web.new_client(web.Bounded(fail), headers) as client:
            client.event_hooks["response"].append(check)
            if self.sign_ins and not query:
                client.auth = self.sign_ins.auth(owner)
            async with streamable_http_client(
                url, http_client=client, max_sse_event_size=2 * web.MAX_REPLY_BYTES
            ) as streams:
                yield streams

    @asynccontextmanager
    async def _sdk_errors(
        self, owner: Account, tool: str | None = None, *, continues: bool = False
    ) -> AsyncIterator[None]:
        """Translate the SDK's errors. `continues` means that an earlier request began the call."""
        it, sent = f"The tool server {self.name}", tool is not None
        try:
            yield
        except Outage:
            raise
        except oauth.AuthorizationRequiredError as error:
            if self.sign_ins:
                await self.sign_ins.note_refusal(owner, tool, error.challenge)
            message = f"{it} needs the user to sign in, on the [Tools page](/tools)."
            raise NeedsSignIn(message) from error
        except (*web.UNSENT, oauth.OAuthError, exceptions.SessionNotFoundError) as error:
            message = f"{it} cannot be reached: {_brief(error)}."
            if _is_transient(error):
                raise self.outage(message, was_sent=continues) from error
            raise Unavailable(message) from error
        except _BROKEN_OFF as error:
            message = f"{it} broke off: {_brief(error)}."
            if sent:
                raise Unanswered(message) from error
            if self.settings.command:  # A program that ends as it starts will do so again.
                raise Unavailable(message) from error
            raise self.outage(message, was_sent=continues) from error
        except (exceptions.MCPError, FreeholdError, ValueError, RuntimeError) as error:
            code = getattr(error, "code", 0)
            garbled = isinstance(error, ValueError) or code == types.PARSE_ERROR
            reason = "it sent something that is not MCP" if garbled else _brief(error)
            caution = " It may have carried the request out even so." if sent else ""
            kind = _Refused if type(error) is exceptions.MCPError and not garbled else FreeholdError
            raise kind(f"{it} failed: {reason}.{caution}") from error


class _Refused(FreeholdError):
    """The server answered in good order, so the connection is still sound."""


def _definition(tool: types.Tool) -> ToolDefinition:
    hints = tool.annotations or types.ToolAnnotations()
    return ToolDefinition(
        tool.name,
        tool.description or "",
        tool.input_schema,
        claims_to_only_read=bool(hints.read_only_hint and not hints.destructive_hint),
        claims_to_reach_out=bool(hints.open_world_hint),
    )


def _is_transient(error: Exception) -> bool:
    if isinstance(error, oauth.OAuthError):
        return isinstance(error, oauth.OAuthUnavailableError)
    return not web.is_permanent(error)


def _brief(error: Exception) -> str:
    return str(error).strip().rstrip(".") or type(error).__name__


def _as_json(params: Any) -> Json:
    return dict(params.model_dump(mode="json", by_alias=True, exclude_none=True))


def _parts(result: types.CallToolResult) -> Iterator[str | tuple[str, bytes]]:
    for block in result.content:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                yield text
            case types.ResourceLink(name=name, uri=uri):
                yield f"[A link to {name}: {uri}]"
            case binary:
                encoded = getattr(binary, "data", "") or getattr(binary, "blob", "")
                try:
                    data = base64.b64decode(encoded)
                except ValueError:
                    data = b""
                yield getattr(binary, "mime_type", None) or "data", data
    if (structured := result.structured_content) is not None and not _repeats_text(result):
        yield json.dumps(structured, ensure_ascii=False)


def _repeats_text(result: types.CallToolResult) -> bool:
    """Return whether the text already says what the structured content does."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    parsed: list[Any] = []
    for text in texts:
        try:
            parsed.append(json.loads(text))
        except (ValueError, RecursionError):
            parsed.append(text)
    variants = [parsed, texts, *parsed[:1], *texts[:1], "\n".join(texts)]
    structured = result.structured_content
    values = [structured]
    # Servers wrap a plain value under a name of their choice, such as `result` or `content`.
    if isinstance(structured, dict) and len(structured) == 1:
        values += structured.values()
    return bool(texts) and any(value in variants for value in values)
