"""Call Freehold's own HTTP API as one of its accounts."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import orjson

from freehold.accounts import tokens
from freehold.accounts.people import Account
from freehold.errors import FreeholdError
from freehold.monitoring.checks.context import CheckContext

Call = Callable[..., Awaitable[Any]]


@asynccontextmanager
async def api_client(
    context: CheckContext, account: Account, *scopes: tokens.Scope
) -> AsyncIterator[Call]:
    """Yield a function that calls a path with a temporary key, or a full URL without one."""
    database = context.vault.database
    key = await database.write(tokens.issue, "terminal", account.id, scopes=scopes, days=0.25)

    async def call(method: str, path: str, **content: Any) -> Any:
        ours = path.startswith("/")
        url = f"{context.address}{path}" if ours else path
        headers = {"Authorization": f"Bearer {key}"} if ours else {}
        site = "/".join(url.split("/")[:3])
        try:
            async with http.request(
                method, url, headers=headers, allow_redirects=False, **content
            ) as reply:
                body = await reply.read()
        except aiohttp.ClientError as error:
            raise FreeholdError(f"{site} cannot be reached: {type(error).__name__}.") from error
        if reply.status >= 300:
            with suppress(ValueError, LookupError, TypeError):
                raise FreeholdError(orjson.loads(body)["error"]["message"])
            raise FreeholdError(f"{site} answered HTTP {reply.status}.")
        return orjson.loads(body) if body and reply.content_type == "application/json" else body

    try:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http:
            yield call
    finally:
        await database.write(tokens.revoke, key)
