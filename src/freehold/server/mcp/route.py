"""Who may call `/mcp`. The SDK takes a second to import, so that waits for the first caller."""

import asyncio
import importlib
from dataclasses import replace

from fastapi import Request
from starlette.types import Receive, Scope, Send

from freehold.errors import Unauthenticated
from freehold.server.requests import identify, require_own_site


class McpRoute:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        require_own_site(request)
        if "authorization" not in request.headers:
            raise Unauthenticated("Send the header Authorization: Bearer KEY.")
        person = await identify(request, "status")  # Each tool has a scope of its own.
        # The caller is a model. It gets more than a supervisor's part only if its key says so.
        person = replace(
            person, origin="api", scopes=person.scopes or frozenset({"tasks"}), is_a_model=True
        )
        protocol = await asyncio.to_thread(importlib.import_module, f"{__package__}.protocol")
        await protocol.answer(request.app.state.app, person, scope, receive, send)
