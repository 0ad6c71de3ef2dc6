"""Check that each tool server answers, and has the tools that its settings name."""

import asyncio
import fnmatch
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from freehold.accounts.people import Account
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.context import CheckContext
from freehold.settings.servers import PackageSettings
from freehold.tools.missing import NOBODY
from freehold.tools.servers.server import NeedsSecret, NeedsSignIn, Server


def checks(context: CheckContext) -> Iterator[Check]:
    for name, server in context.servers.items():
        remedy = f"See that it is up, and check [{server.kind}.{name}] in freehold.toml."
        yield Check(f"tool server {name}", partial(_server, context, server), remedy)


async def _server(context: CheckContext, server: Server) -> str:
    owner = await context.first_account(server.is_granted) or NOBODY
    if owner is NOBODY and not server.settings.groups:
        raise FreeholdError(f"Nobody has it. Set groups in [{server.kind}.{server.name}].")
    try:
        await _reach(server, owner)
    except (NeedsSecret, NeedsSignIn):
        if owner is NOBODY:
            raise CheckNote("not tried, as no account is in its groups yet.") from None
        waiting = f"it waits for {owner.name} to sign in, or store a secret, on the Tools page."
        raise CheckNote(waiting) from None
    names = [spec.name.partition("__")[2] for spec in server.known(owner)]
    for key in ("read_only", "destinations"):
        for pattern in getattr(server.settings, key):
            if not fnmatch.filter(names, pattern):
                raise FreeholdError(f"{key} names {pattern}, and it has no such tool.")
    for name, spec in zip(names, server.known(owner), strict=True):
        if wrong := {*server.settings.destinations.get(name, ())} - spec.parameters.keys():
            raise FreeholdError(f"destinations: {name} has no argument {min(wrong)}.")
    reads = sum(server.effect_of(spec.name) == "read" for spec in server.known(owner))
    if owner is NOBODY:
        raise CheckNote(f"it answers with {len(names)} tools, and no account is in its groups yet.")
    return f"{len(names)} tools for {owner.name}, {reads} of them read-only"


async def _reach(server: Server, owner: Account) -> None:
    """List its tools, and also try the server, since that list can come from the settings."""
    with suppress(FreeholdError):
        await server.find(owner, "", fresh=True)
    if failure := server.failure(owner):
        raise failure
    with server.masking(owner):
        if isinstance(server.settings, PackageSettings):
            await server.reveal(owner, server.settings.arguments)
        try:
            await asyncio.wait_for(server.probe(owner), server.patience)
        except TimeoutError:
            raise FreeholdError(f"It gave no answer in {server.patience:g} seconds.") from None
