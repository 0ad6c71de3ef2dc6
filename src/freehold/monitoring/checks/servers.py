"""Check that each tool server answers, and has the tools that its settings name."""

import asyncio
import fnmatch
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from freehold.accounts.people import Account
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, CheckNote, always_raising
from freehold.monitoring.checks.context import CheckContext
from freehold.settings.servers import SERVER_SECTIONS, PackageSettings
from freehold.tools.missing import NOBODY
from freehold.tools.servers.server import NeedsSecret, NeedsSignIn, Server

SECTIONS = SERVER_SECTIONS

_NAMING_TOOLS = ("read_only", "destinations")


def checks(context: CheckContext) -> Iterator[Check]:
    for name in context.settings.packages.keys() - context.servers.keys():
        missing = always_raising(FreeholdError("No installed package offers tools by that name."))
        remedy = "Install the package beside Freehold, or remove it under Admin > Tool servers."
        yield Check(
            f"tool server {name}", missing, remedy, entry=Key("packages", name), field="name"
        )
    for name, server in context.servers.items():
        where = "under Admin > Tool servers" if server.settings.is_stored else "in freehold.toml"
        check = Check(
            f"tool server {name}",
            partial(_server, context, server),
            f"See that it is up, and check [{server.kind}.{name}] {where}.",
            entry=Key(server.kind, name),
        )
        if server.settings.is_stored and getattr(server.settings, "command", None):
            # This machine may have to install it first.
            factor = math.ceil(server.patience / context.settings.monitoring.check_seconds)
            check = replace(check, timeout_factor=factor)
        if context.is_trial:
            yield from _trials(context, server, check)
        else:
            yield check


def _trials(context: CheckContext, server: Server, check: Check) -> Iterator[Check]:
    """Yield the check in parts, each of which fails at its own field."""
    given = server.settings.model_dump(exclude_defaults=True)
    yield replace(check, probe=partial(_require_someone, context, server), field="groups")
    yield replace(
        check,
        probe=partial(_require_answer, context, server),
        field=next((key for key in ("command", "path", "document", "url") if key in given), ""),
        secret_field=next((key for key in ("token", "password") if key in given), ""),
    )
    for key in _NAMING_TOOLS:
        yield replace(check, probe=partial(_require_names, context, server, key), field=key)


async def _server(context: CheckContext, server: Server) -> str:
    await _require_someone(context, server)
    await _require_answer(context, server)
    for key in _NAMING_TOOLS:
        await _require_names(context, server, key)
    owner = await _owner(context, server)
    tools = server.known(owner)
    if owner is NOBODY:
        raise CheckNote(f"it answers with {len(tools)} tools, and no account is in its groups yet.")
    reads = sum(server.effect_of(spec.name) == "read" for spec in tools)
    return f"{len(tools)} tools for {owner.name}, {reads} of them read-only"


async def _owner(context: CheckContext, server: Server) -> Account:
    return await context.first_account(server.is_granted) or NOBODY


async def _require_someone(context: CheckContext, server: Server) -> None:
    is_given = server.settings.groups or server.settings.accounts
    if not is_given and await _owner(context, server) is NOBODY:
        in_file = f"Set groups in [{server.kind}.{server.name}]."
        advice = "Choose who gets it." if server.settings.is_stored else in_file
        raise FreeholdError(f"Nobody has it. {advice}")


async def _require_answer(context: CheckContext, server: Server) -> None:
    owner = await _owner(context, server)
    try:
        await _reach(server, owner)
    except (NeedsSecret, NeedsSignIn):
        if owner is NOBODY:
            raise CheckNote("not tried, as no account is in its groups yet.") from None
        waiting = f"it waits for {owner.name} to sign in, or store a secret, on the Tools page."
        raise CheckNote(waiting) from None


async def _require_names(context: CheckContext, server: Server, key: str) -> None:
    """Raise if this key names a tool or an argument that the server lacks."""
    owner = await _owner(context, server)
    with suppress(FreeholdError):
        await server.find(owner, "", fresh=False)
    if server.failure(owner):
        return
    specs = {spec.name.partition("__")[2]: spec for spec in server.known(owner)}
    for pattern in getattr(server.settings, key):
        if not fnmatch.filter(specs, pattern):
            raise FreeholdError(f"{key} names {pattern}, and it has no such tool.")
    for name, spec in specs.items() if key == "destinations" else ():
        if wrong := {*server.settings.destinations.get(name, ())} - spec.parameters.keys():
            raise FreeholdError(f"destinations: {name} has no argument {min(wrong)}.")


async def _reach(server: Server, owner: Account) -> None:
    """List its tools, and also try the server, since that list can come from the settings."""
    await server.require_tools(owner)
    with server.masking(owner):
        if isinstance(server.settings, PackageSettings):
            await server.reveal(owner, server.settings.arguments)
        try:
            await asyncio.wait_for(server.probe(owner), server.patience)
        except TimeoutError:
            raise FreeholdError(f"It gave no answer in {server.patience:g} seconds.") from None
