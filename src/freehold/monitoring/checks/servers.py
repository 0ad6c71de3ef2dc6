"""Tool servers."""

import asyncio
import fnmatch
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, Note
from freehold.monitoring.checks.subject import Subject
from freehold.tools.missing import in_words, missing_tools
from freehold.tools.servers.server import NeedsSecret, NeedsSignIn, Server


def checks(subject: Subject) -> Iterator[Check]:
    for name, server in subject.servers.items():
        remedy = f"See that it is up, and check [{server.kind}.{name}] in freehold.toml."
        yield Check(f"tool server {name}", partial(_server, subject, server), remedy)
    if subject.servers:
        remedy = "Correct the tools that the agent's file names."
        yield Check("agents' tools", partial(_named_tools, subject), remedy)


async def _named_tools(subject: Subject) -> str:
    agents = (await asyncio.to_thread(subject.agents)).values()
    if missing := in_words(await missing_tools(agents, subject.servers, await subject.accounts())):
        raise FreeholdError(" ".join(missing))
    return "no server that answered lacks a tool that an agent names"


async def _server(subject: Subject, server: Server) -> str:
    if (owner := next(filter(server.is_granted, await subject.accounts()), None)) is None:
        if server.settings.groups:
            raise Note("not tried, as no account is in its groups yet.")
        raise FreeholdError(f"Nobody has it. Set groups in [{server.kind}.{server.name}].")
    with suppress(FreeholdError):
        await server.find(owner, "", fresh=True)
    if isinstance(failure := server.failure(owner), NeedsSecret | NeedsSignIn):
        raise Note(f"it waits for {owner.name} to sign in, or store a secret, on the Tools page.")
    if failure:
        raise failure
    with suppress(NeedsSecret), server.masking(owner):
        await asyncio.wait_for(server.probe(owner), server.patience)
    names = [spec.name.partition("__")[2] for spec in server.known(owner)]
    for key in ("read_only", "destinations"):
        for pattern in getattr(server.settings, key):
            if not fnmatch.filter(names, pattern):
                raise FreeholdError(f"{key} names {pattern}, and it has no such tool.")
    for name, spec in zip(names, server.known(owner), strict=True):
        for wrong in {*server.settings.destinations.get(name, ())} - spec.parameters.keys():
            raise FreeholdError(f"destinations: {name} has no argument {wrong}.")
    reads = sum(server.effect_of(spec.name) == "read" for spec in server.known(owner))
    return f"{len(names)} tools for {owner.name}, {reads} of them read-only"
