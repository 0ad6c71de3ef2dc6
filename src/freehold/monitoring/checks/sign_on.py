"""Check the provider of single sign-on."""

import asyncio
from collections.abc import Iterator
from functools import partial

import aiohttp

from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check
from freehold.monitoring.checks.context import CheckContext
from freehold.settings import OidcSettings


def checks(context: CheckContext) -> Iterator[Check]:
    if table := context.settings.oidc:
        remedy = "See that the provider is up, and check [oidc]."
        yield Check("single sign-on", partial(_provider, context, table), remedy)


async def _provider(context: CheckContext, table: OidcSettings) -> str:
    await asyncio.to_thread(context.vault.reveal, table.client_secret, "oidc.client_secret")
    url = f"{table.issuer}/.well-known/openid-configuration"
    try:
        # Signing in honours the proxy in the environment, so the check does too.
        async with (
            aiohttp.ClientSession(trust_env=True) as http,
            http.get(url, allow_redirects=False) as reply,
        ):
            if reply.status != 200:
                raise FreeholdError(f"{url} answered HTTP {reply.status}.")
            described = await reply.json(content_type=None)
    except aiohttp.ClientError as error:
        raise FreeholdError(f"{table.issuer} cannot be reached: {type(error).__name__}.") from error
    except ValueError:
        described = None
    match described:
        case {"authorization_endpoint": str(), "token_endpoint": str(), "jwks_uri": str()}:
            return f"{table.issuer} answers as an OpenID provider. Nobody was signed in"
    raise FreeholdError(f"{url} does not describe an OpenID provider.")
