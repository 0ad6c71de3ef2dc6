"""Authenticate callers of `/mcp`. The SDK is slow to import, so the first request imports it."""

import asyncio
import importlib
from dataclasses import replace

from fastapi import Request
from starlette.types import Message, Receive, Scope, Send

from freehold.app import App
from freehold.automation.cli_agents.relay import Headers, McpReply
from freehold.errors import Unauthenticated
from freehold.runs.decisions import Principal
from freehold.server.requests import identify, require_own_site


class McpRoute:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        require_own_site(request)
        if "authorization" not in request.headers:
            raise Unauthenticated("Send the header Authorization: Bearer KEY.")
        person = await identify(request, "status")  # Each tool has a scope of its own.
        # The caller is a model, so a key without scopes gets only the scope tasks.
        person = replace(
            person, origin="api", scopes=person.scopes or frozenset({"tasks"}), is_a_model=True
        )
        await _answer(request.app.state.app, person, scope, receive, send)


async def answer_cli_agent(app: App, person: Principal, headers: Headers, body: bytes) -> McpReply:
    """Answer a command-line agent, which is identified by its socket and has no API key."""
    incoming = asyncio.Queue[Message]()
    incoming.put_nowait({"type": "http.request", "body": body})
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/mcp", "query_string": b""}
    await _answer(app, person, scope | {"headers": headers}, incoming.get, send)
    start, *parts = sent
    whole = b"".join(part.get("body", b"") for part in parts)
    return McpReply(start["status"], start["headers"], whole)


async def _answer(app: App, person: Principal, scope: Scope, receive: Receive, send: Send) -> None:
    protocol = await asyncio.to_thread(importlib.import_module, f"{__package__}.protocol")
    await protocol.answer(app, person, scope, receive, send)
