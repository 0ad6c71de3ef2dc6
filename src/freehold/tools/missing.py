"""Tools that an agent names, and that their server does not have."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from freehold.accounts.people import Account, Preferences
from freehold.agents import Agent
from freehold.tools.servers.server import Server

# For a server that no account has yet. One that wants a person's own secret is left unasked.
NOBODY = Account(
    **dict.fromkeys(("id", "name", "guidance"), ""),
    **dict.fromkeys(("admin", "disabled", "sso"), False),
    **dict.fromkeys(("runs_per_minute", "dollars_per_day", "tokens_per_day")),
    groups=[],
    grants=[],
    preferences=Preferences(),
)


async def missing_tools(
    agents: Iterable[Agent], servers: Mapping[str, Server], accounts: Sequence[Account]
) -> dict[str, list[str]]:
    """By agent. A server that does not answer is given the benefit of the doubt."""
    named = [
        (agent.name, tool, servers[server])
        for agent in agents
        for tool in agent.tools
        for server, _, rest in [tool.partition("__")]
        if server in servers and rest != "*"
    ]
    askers = {s: next(filter(s.is_granted, accounts), NOBODY) for _, _, s in named}
    await asyncio.gather(*(server.glance(owner, patient=True) for server, owner in askers.items()))
    missing: dict[str, list[str]] = {}
    for agent, tool, server in named:
        has = any(fnmatchcase(spec.name, tool) for spec in server.known(askers[server]))
        if not has and not server.failure(askers[server]):
            missing.setdefault(agent, []).append(tool)
    return missing


def in_words(missing: Mapping[str, list[str]]) -> list[str]:
    return [
        f"The agent {agent} names {', '.join(tools)}, and its server has no such tool."
        for agent, tools in missing.items()
    ]
