"""Find the names in agents, rules and schedules that no tool or tool server has."""

import asyncio
import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from freehold.accounts.people import Account, Preferences
from freehold.agents import Agent
from freehold.errors import Invalid
from freehold.ledger.terms import Check
from freehold.policy.cedar import rules_of_schedule
from freehold.policy.rules import Mention, mentions_in
from freehold.tools.finding import FindTools
from freehold.tools.registry import BUILT_IN, FEATURE_TOOLS
from freehold.tools.servers.definitions import alias_of
from freehold.tools.servers.server import Server

# A stand-in for a server that is granted to no account yet. It has no personal secrets.
NOBODY = Account(
    **dict.fromkeys(("id", "name", "guidance"), ""),
    **dict.fromkeys(("admin", "disabled", "sso"), False),
    **dict.fromkeys(("runs_per_minute", "dollars_per_day", "tokens_per_day")),
    groups=[],
    grants=[],
    preferences=Preferences(),
)

_OWN = (*BUILT_IN, FindTools.name, *FEATURE_TOOLS)


@dataclass(frozen=True)
class ToolNames:
    """The tools that exist. Any name is accepted for a server that does not answer."""

    servers: Mapping[str, Server]
    #: By server, the account whose list of tools counts. Other servers are not asked.
    accounts: Mapping[str, Account]

    @classmethod
    def for_admins(cls, servers: Mapping[str, Server], accounts: Sequence[Account]) -> Self:
        servers = dict(servers)  # The settings can change while the servers are asked.
        granted = {n: next(filter(s.is_granted, accounts), NOBODY) for n, s in servers.items()}
        return cls(servers, granted)

    @classmethod
    def for_owner(cls, servers: Mapping[str, Server], owner: Account) -> Self:
        """Return the names that this owner may know: none from a server that is not granted."""
        servers = dict(servers)
        return cls(servers, {name: owner for name, s in servers.items() if s.is_granted(owner)})

    async def ask(self, mentions: Iterable[Mention], *, again: bool = True) -> None:
        """Have the servers that are meant list their tools. The other methods use those lists."""
        prefixes = {_server_of(mention) for mention in mentions} - {""}
        meant = {n for p in prefixes for n in _closest(p, self.servers) if n in self.accounts}
        await asyncio.gather(
            *(
                self.servers[n].refresh_tools(self.accounts[n], again=again, patient=True)
                for n in meant
            )
        )

    def unanswered(self, mentions: Iterable[Mention]) -> list[str]:
        """Return the servers for which these names could not be checked."""
        named = {_server_of(mention) for mention in mentions} & self.servers.keys()
        return sorted(name for name in named if self._tools_of(name) is None)

    def faults(self, mentions: Iterable[Mention]) -> list[str]:
        return [f"{m.place}: {fault}" for m in mentions if (fault := self._fault(m))]

    def require(self, mentions: Iterable[Mention]) -> None:
        if faults := self.faults(mentions):
            raise Invalid(" ".join(faults[:5]))

    def lacks(self, pattern: str) -> bool:
        server = pattern.partition("__")[0]
        if server not in (*self.servers, "*"):
            return True
        tools = self._tools_of(server)
        return tools is not None and not any(fnmatchcase(tool, pattern) for tool in tools)

    def suggestion(self, name: str) -> str:
        of_servers = (tool for server in self.accounts for tool in self._tools_of(server) or ())
        tools = [*_OWN, *of_servers]
        unprefixed = [tool for tool in tools if tool.partition("__")[2] == name]
        return _did_you_mean(unprefixed or _closest(name, tools))

    def _fault(self, mention: Mention) -> str | None:
        name, server = mention.name, _server_of(mention)
        if mention.kind == "Server":
            if name in self.servers:
                return None
            return f"there is no tool server {name}.{_did_you_mean(_closest(name, self.accounts))}"
        if name in _OWN:
            return None
        whole = name.removesuffix("__*")
        if whole in self.servers:
            return f'there is no tool {name}. A rule names a whole server as Server::"{whole}".'
        if server in self.servers:
            tools = self._tools_of(server)
            is_alias = mention.is_a_call and name in map(alias_of, tools or ())
            if tools is None or name in tools or is_alias:
                return None
        return f"there is no tool {name}.{self.suggestion(name)}"

    def _tools_of(self, server: str) -> list[str] | None:
        if (account := self.accounts.get(server)) is None or self.servers[server].failure(account):
            return None
        return [spec.name for spec in self.servers[server].known(account)]


def mentions_in_schedule(rules: str, check: Check | None) -> list[Mention]:
    of_check = [Mention("check", check.tool, is_a_call=True)] if check else []
    return of_check + mentions_in(rules_of_schedule(rules))


def mentions_in_tool_lists(agents: Iterable[Agent], servers: Collection[str]) -> list[Mention]:
    """Return the server tools and patterns that agents list. Built-in ones are checked earlier."""
    return [
        Mention(agent.name, tool)
        for agent in agents
        for tool in agent.tools
        if "__" in tool and tool not in (f"{name}__*" for name in (*servers, "*"))
    ]


async def missing_tools(
    agents: Iterable[Agent], servers: Mapping[str, Server], accounts: Sequence[Account]
) -> dict[str, list[str]]:
    names, listed = ToolNames.for_admins(servers, accounts), mentions_in_tool_lists(agents, servers)
    await names.ask(listed)
    missing: dict[str, list[str]] = {}
    for mention in listed:
        if names.lacks(mention.name):
            missing.setdefault(mention.place, []).append(mention.name)
    return missing


def in_words(missing: Mapping[str, list[str]]) -> list[str]:
    return [
        f"The agent {agent} names {', '.join(tools)}, and no tool server has such a tool."
        for agent, tools in missing.items()
    ]


def _server_of(mention: Mention) -> str:
    """Return the part of a tool's name that names its server, which a built-in tool lacks."""
    server, separator, _ = mention.name.partition("__")
    return server if separator and mention.kind == "Tool" else ""


def _closest(name: str, among: Iterable[str]) -> list[str]:
    by_folded = {one.casefold(): one for one in among}
    if name in by_folded.values():
        return [name]
    return [by_folded[one] for one in difflib.get_close_matches(name.casefold(), by_folded, n=1)]


def _did_you_mean(closest: Sequence[str]) -> str:
    return f" Did you mean {closest[0]}?" if closest else ""
