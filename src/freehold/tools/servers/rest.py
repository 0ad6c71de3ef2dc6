"""Tools that are one HTTP request each, and the kind that is declared in the settings."""

import asyncio
import json
import re
from collections.abc import Awaitable
from typing import Any
from urllib.parse import parse_qsl, quote

import httpx2

from freehold.accounts.people import Account
from freehold.errors import FreeholdError, Invalid, TooLarge, Unanswered, Unavailable
from freehold.ledger.events import Json
from freehold.network.retry import retry_after
from freehold.settings.servers import HttpSettings, HttpTool, RestSettings
from freehold.tools.servers import web
from freehold.tools.servers.definitions import ToolDefinition, result_of
from freehold.tools.servers.server import Server, ServerCall
from freehold.tools.tool import Result, ToolContext

JSON, FORM = "application/json", "application/x-www-form-urlencoded"

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_TEXTUAL = re.compile(r"^$|^text/|json|xml|yaml|csv|urlencoded")


class RestServer(Server):
    """A server whose tools are each one HTTP request.

    A tool's `details` has its `method`, its `path`, the media type of its `body`, and `places`.
    An argument's place is `path`, `query`, `joined`, `deep`, `header`, `field` or `body`.
    """

    settings: RestSettings

    async def probe(self, owner: Account) -> None:
        status = (await self._send_options(owner)).status_code
        if status >= 500 and status != 501:  # With 501 it only says that it does not know OPTIONS.
            raise Unavailable(f"The tool server {self.name} answered HTTP {status}.")
        if status == 401 and self.settings.credentials:
            raise FreeholdError(f"The tool server {self.name} refused the credentials (HTTP 401).")

    async def call(self, call: ServerCall, context: ToolContext) -> Result:
        owner, tool, arguments = context.owner, call.tool, call.given

        def placed(where: str) -> Json:
            return {n: v for n, v in arguments.items() if tool.details["places"].get(n) == where}

        path, _, fixed = tool.details["path"].partition("?")
        query = placed("query") | {n: _text(v) for n, v in placed("joined").items()}
        for name, fields in placed("deep").items():
            query |= {f"{name}[{key}]": value for key, value in (fields or {}).items()}
        headers = {name: _text(value) for name, value in placed("header").items()}
        for name, value in headers.items():
            web.check_header(name, value)
        body = next(iter(placed("body").values()), placed("field"))
        content: Json = {}
        if written := tool.details["body"]:
            headers["Content-Type"] = written
            is_form = written == FORM and isinstance(body, dict)
            content = {"data": _fields(body)} if is_form else {"json": body}
        url = self.settings.url + _PLACEHOLDER.sub(
            lambda f: segment(f[1], arguments.get(f[1], "")), path
        )
        query = _fields(query) | dict(parse_qsl(fixed))
        reply = await self.send(owner, tool.details["method"], url, query, headers, **content)
        if reply.status_code in web.LOST_BY_A_PROXY:
            raise Unanswered(f"A proxy for {self.name} answered HTTP {reply.status_code}.")
        if reply.status_code in web.BUSY:
            said = " ".join(text_of(reply)[:500].split())
            busy = f"The tool server {self.name} answered HTTP {reply.status_code}. {said}"
            raise self.outage(busy.strip(), was_sent=True, retry_after=retry_after(reply.headers))
        media_type = reply.headers.get("content-type", "").partition(";")[0].strip().lower()
        part = text_of(reply) if _TEXTUAL.search(media_type) else (media_type, reply.content)
        if reply.is_success:
            return result_of([part if reply.content else f"HTTP {reply.status_code}"])
        moved = ". Redirects are not followed" if reply.is_redirect else ""
        return result_of([f"HTTP {reply.status_code}{moved}", part], failed=True)

    async def ping(self, owner: Account) -> None:
        await self.require_answer(self._send_options(owner))
        await super().ping(owner)

    async def require_answer(self, request: Awaitable[httpx2.Response]) -> None:
        try:
            self.require_up(await asyncio.wait_for(request, self.patience))
        except (Unanswered, TimeoutError) as error:
            raise self.outage(f"The tool server {self.name} does not answer.") from error

    async def _send_options(self, owner: Account) -> httpx2.Response:
        """Send OPTIONS, because any declared request could have an effect, even a GET."""
        return await self.send(owner, "OPTIONS", self.settings.url, {}, {})

    def require_up(self, reply: httpx2.Response) -> None:
        if (status := reply.status_code) in (*web.BUSY, *web.LOST_BY_A_PROXY):
            raise self.outage(f"The tool server {self.name} answered HTTP {status}.", was_sent=True)

    async def send(
        self, owner: Account, method: str, url: str, query: Json, headers: Json, **content: Any
    ) -> httpx2.Response:
        secret_headers, secret_query = dict[str, str](), dict[str, str]()
        if _origin(url) == _origin(self.settings.url):
            secret_headers, secret_query = await self.web_credentials(owner, self.settings)
        await self.services.egress.wait_for_lease()
        try:
            async with web.new_client(web.Bounded(), headers) as client:
                address = httpx2.URL(url).copy_merge_params(query | secret_query)
                return await client.request(method, address, headers=secret_headers, **content)
        except web.UNSENT as error:
            kind = Unavailable if web.is_permanent(error) else self.outage
            raise kind(f"The tool server {self.name} cannot be reached: {error}.") from error
        except (httpx2.InvalidURL, httpx2.LocalProtocolError) as error:
            raise Invalid(f"No request can be made of these arguments: {error}.") from error
        except TooLarge as error:
            raise FreeholdError(f"The tool server {self.name} answered, but {error}.") from error
        except httpx2.TransportError as error:
            raise Unanswered(f"The tool server {self.name} broke off: {error!r}.") from error


class DeclaredServer(RestServer):
    kind = "http"
    settings: HttpSettings

    async def list_tools(self, owner: Account) -> list[ToolDefinition]:
        return [_declared(name, tool) for name, tool in self.settings.tools.items()]


def text_of(reply: httpx2.Response) -> str:
    return reply.content.decode(reply.encoding or "utf-8", "replace").removeprefix("\ufeff")


def _declared(name: str, tool: HttpTool) -> ToolDefinition:
    method, path = tool.request.split(" ")
    in_path, has_body = _PLACEHOLDER.findall(path), method not in ("GET", "DELETE")
    properties = {name: {"type": "string"} for name in in_path} | {
        name: {"type": "string", "description": given} if isinstance(given, str) else given
        for name, given in tool.parameters.items()
    }
    required = [name for name in properties if name in in_path or name not in tool.optional]
    schema = {"properties": properties, "required": required, "additionalProperties": False}
    usual_place = "field" if has_body else "query"
    places = {name: "path" if name in in_path else usual_place for name in properties}
    body = has_body and (FORM if tool.body == "form" else JSON)
    details = {"method": method, "path": path, "places": places, "body": body}
    return ToolDefinition(name, tool.description, schema, details)


def segment(name: str, value: Any) -> str:
    """Quote a value as one path segment, so that it cannot reach another route."""
    text = _text(value)
    # Some servers decode a path before they resolve its dots.
    if not text or {".", ".."} & {*re.split(r"[/\\]", text)}:
        raise Invalid(f"{name} cannot be empty, or hold . or .. as a part of a path.")
    return quote(text, safe="")


def _fields(values: Json) -> Json:
    return {
        name: [*map(_text, value)] if isinstance(value, list) else _text(value)
        for name, value in values.items()
        if value is not None
    }


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _origin(url: str) -> list[str]:
    return url.lower().split("/")[:3]
