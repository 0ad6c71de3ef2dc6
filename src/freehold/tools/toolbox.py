"""Which tools an agent has for a person, and which of them the prompt declares."""

import asyncio
import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakSet

import orjson

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.errors import Forbidden, NotFound, Outage
from freehold.labels import DataClass, Labels
from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.services import Services
from freehold.settings import Settings
from freehold.tools import finding
from freehold.tools.finding import FindTools
from freehold.tools.registry import BUILT_IN
from freehold.tools.servers.load import load_servers
from freehold.tools.servers.server import Server
from freehold.tools.tool import Spec, declare

#: The built-in tools in a small model's prompt, and the optional arguments that it is told of.
EVERYDAY = (
    *("read_file", "write_file", "edit_file", "python", "remind", "remember"),
    *("search", "fetch", "web_search", "ask_user"),
)
_EVERYDAY_OPTIONS = ("find",)


class Toolbox:
    def __init__(self, services: Services) -> None:
        self._services = services
        #: A change of the settings alters this in place, so others may keep a reference to it.
        self.servers = load_servers(services)
        #: Servers that have been removed or replaced, for as long as a call still uses them.
        self._retired = WeakSet[Server]()

    @property
    def prompt_tokens(self) -> int:
        """The most tokens that tool servers' declarations may take in a prompt."""
        return self._services.settings.tools.prompt_tokens

    async def follow(self, settings: Settings) -> None:
        """Apply new settings. A server whose entry is unchanged keeps its connections."""
        # The first server of a kind imports its library, which can take a second.
        loaded = await asyncio.to_thread(load_servers, self._services)
        for name, old in [*self.servers.items()]:
            new = loaded.get(name)
            if new and new.settings == old.settings:
                del loaded[name]
                continue
            old.retire(new)
            self._retired.add(old)
            if new is None:
                del self.servers[name]
        self.servers.update(loaded)

    def granted(self, owner: Account) -> list[Server]:
        return [server for server in self.servers.values() if server.is_granted(owner)]

    def grants_of(self, owner: Account) -> list[str]:
        return sorted({*owner.grants, *(server.grant for server in self.granted(owner))})

    def release(self, run_id: str) -> None:
        for server in (*self.servers.values(), *self._retired):
            server.release(run_id)

    def holds(self, run_id: str) -> bool:
        return any(server.holds(run_id) for server in self.servers.values())

    async def close(self) -> None:
        await asyncio.gather(
            *(server.close() for server in (*self.servers.values(), *self._retired))
        )


@dataclass(frozen=True)
class RunTools:
    toolbox: Toolbox
    agent: Agent
    owner: Account
    #: The classes of data that the run's model may be sent.
    readable: Collection[DataClass]
    feature_tools: Sequence[Spec] = ()
    #: Built-in tools that this run goes without.
    without: Collection[str] = ()
    small: bool = False
    #: Built-in tools that cannot work in this home. A small model is not told of them.
    unusable: Collection[str] = ()

    def declare_for_small_model(self) -> list[Json]:
        """Return a small model's tools: the everyday ones, and a way to find all the others."""
        everyday = [self._usable[name] for name in EVERYDAY if name in self._usable]
        if "python" not in self._usable and "shell" in self._usable:
            everyday.append(self._usable["shell"])
        declared = [simplified(spec) for spec in everyday]
        declared += [spec.declaration for spec in self.feature_tools]
        if self._servers or self._usable.keys() - {spec.name for spec in everyday}:
            declared += finding.declarations([], [server.name for server in self._servers])
        return declared

    async def others(self) -> list[Spec]:
        """Return the tools that a small model's prompt leaves out."""
        await asyncio.gather(*(server.refresh_tools(self.owner) for server in self._servers))
        specs = [spec for server in self._searchable() for spec in self._specs(server)]
        return specs + [spec for name, spec in self._usable.items() if name not in EVERYDAY]

    def only_reads(self, spec: Spec) -> bool:
        if spec.server:
            server = self.toolbox.servers.get(spec.server)
            return server is not None and server.effect_of(spec.name) == "read"
        return BUILT_IN[spec.name].declared_effect == "read"

    @property
    def usable_names(self) -> Collection[str]:
        return self._usable.keys()

    def can_use(self, name: str) -> bool:
        return name in self._usable

    async def declare(self, *, refresh: bool, most: float = math.inf) -> list[Json]:
        """Return the prompt's tools. Past `most` tokens, the last built-in ones are left out."""
        specs = [spec for spec in self._built_in if spec.name not in self._on_demand]
        titles = [server.title for server in self._servers]
        pair = finding.declarations([*self._on_demand], titles) if self._has_finder else []
        sizes = itertools.accumulate(spec.size for spec in specs)
        pair_size = tokens.estimate(orjson.dumps(pair))
        most -= pair_size
        fitting = [spec for spec, size in zip(specs, sizes, strict=True) if size <= most]
        fitting += [spec for spec in specs[len(fitting) :] if spec in self.feature_tools]
        declared = [spec.declaration for spec in fitting] + pair
        await asyncio.gather(*(s.refresh_tools(self.owner, again=refresh) for s in self._servers))
        left = most + pair_size - tokens.estimate(orjson.dumps(declared))
        room = min(self.toolbox.prompt_tokens, left)
        for server in self._searchable():
            tools = [spec.declaration for spec in self._specs(server)]
            if tools and (size := tokens.estimate(orjson.dumps(tools))) <= room:
                declared, room = declared + tools, room - size
        return declared

    def any_withdrawn(self, declared: Collection[str]) -> bool:
        """Return whether a declared tool was withdrawn. One on a granted server never counts."""
        servers = {server.name for server in self._servers}
        held = {spec.name for spec in self._built_in}
        if self._has_finder:
            held |= {FindTools.name, finding.CALL_TOOL}
        return any(
            name.partition("__")[0] not in servers if "__" in name else name not in held
            for name in declared
        )

    def any_replaced(self, declared: Collection[str]) -> bool:
        """Return whether a server now has none of the tools that were declared for it."""
        for server in self._servers:
            had = {name for name in declared if name.partition("__")[0] == server.name}
            has = {spec.alias for spec in server.known(self.owner)}
            if had and has and had.isdisjoint(has):
                return True
        return False

    def has(self, name: str) -> bool:
        return any(spec.name == name for spec in self._built_in)

    async def require(self, name: str) -> None:
        """Raise unless the agent has this tool and the owner has its grants."""
        try:
            spec = await self.find(name, fresh=False)
        except NotFound:
            raise Forbidden(f"This work needs the tool {name}, which its agent lacks.") from None
        if missing := spec.grants - {*self.toolbox.grants_of(self.owner)}:
            raise Forbidden(f"This work needs the tool {name}, and so the grant {min(missing)}.")

    async def find(self, name: str, *, fresh: bool) -> Spec:
        if spec := next((spec for spec in self.feature_tools if spec.name == name), None):
            return spec
        if name in BUILT_IN and self.agent.may_call(name) and name not in self.without:
            return BUILT_IN[name].spec()
        if name == FindTools.name and self._has_finder:
            return FindTools.spec()
        server = self.toolbox.servers.get(name.partition("__")[0])
        if server and self.agent.may_use(server.name):
            if not server.is_granted(self.owner):
                raise Forbidden(f"The tool server {server.name} is not granted to this account.")
            if (held := server.settings.data_class) not in self.readable:
                raise Forbidden(f"{server.name} has {held} data, which this model may not read.")
            spec = await server.find(self.owner, name, fresh=fresh)
            if spec and self.agent.may_call(spec.name):
                return spec
        offered = [spec.name for spec in self._built_in]
        if self._has_finder:
            offered.append(f"those that {FindTools.name} finds")
        names = ", ".join(offered) or "none"
        raise NotFound(f"There is no tool named {name!r}. The tools are: {names}.")

    def labels_of_search(self, query: str) -> Labels:
        if self._named(query) or not self._servers:
            return Labels()
        labels = Labels.of_untrusted("tool servers' descriptions of their tools")
        kept = any(server.settings.data_class == "local-only" for server in self._searchable(query))
        return labels | Labels(data_class="local-only" if kept else "public")

    async def search(self, query: str, room: int) -> str:
        if named := self._named(query):
            return finding.search(named, query, room)
        await asyncio.gather(*(s.refresh_tools(self.owner, patient=True) for s in self._servers))
        specs = [spec for server in self._searchable(query) for spec in self._specs(server)]
        self._require_sought_servers(query, specs)
        # A small window may have had no room for some.
        specs += [spec for spec in self._built_in if spec.name not in self.unusable]
        failures = [
            f"[{message}]" for s in self._servers if (message := s.describe_failure(self.owner))
        ]
        return "\n".join([await asyncio.to_thread(finding.search, specs, query, room), *failures])

    def _require_sought_servers(self, query: str, specs: Sequence[Spec]) -> None:
        """Raise if the tool that is sought is likely to be on a server that is down."""
        for server in self._searchable(query):
            failure = server.failure(self.owner)
            if not isinstance(failure, Outage) or server.known(self.owner):
                continue
            is_named = server.name.lower() in query.lower()
            if is_named or not finding.ranked([*specs, *self._on_demand.values()], query):
                raise failure.with_message(server.describe_failure(self.owner) or "")

    @cached_property
    def _built_in(self) -> list[Spec]:
        specs = (
            BUILT_IN[name].spec()
            for name in dict.fromkeys([*self.agent.tools, *self.agent.more_tools])
            if name in BUILT_IN and name not in self.without
        )
        grants = {*self.owner.grants}
        held = (s for s in specs if s.grants <= grants and self.agent.may_call(s.name))
        return [*held, *self.feature_tools]

    @cached_property
    def _usable(self) -> dict[str, Spec]:
        specs = (spec for spec in self._built_in if spec not in self.feature_tools)
        return {spec.name: spec for spec in specs if spec.name not in self.unusable}

    @cached_property
    def _on_demand(self) -> dict[str, Spec]:
        """Built-in tools that the prompt only names."""
        return {spec.name: spec for spec in self._built_in if spec.name in self.agent.more_tools}

    @property
    def _has_finder(self) -> bool:
        return bool(self._servers or self._on_demand or self.small)

    def _named(self, query: str) -> list[Spec]:
        """Return the built-in tools that the query names, if it consists only of such names."""
        specs = [self._on_demand.get(name) for name in query.replace(",", " ").split()]
        return [*filter(None, specs)] if all(specs) else []

    @cached_property
    def _servers(self) -> list[Server]:
        return [
            server
            for server in self.toolbox.granted(self.owner)
            if self.agent.may_use(server.name) and server.settings.data_class in self.readable
        ]

    def _searchable(self, query: str = "") -> list[Server]:
        """Return the servers to search. A local-only one must be named: its list can hold data."""
        return [
            server
            for server in self._servers
            if server.settings.data_class != "local-only" or server.name.lower() in query.lower()
        ]

    def _specs(self, server: Server) -> list[Spec]:
        return [spec for spec in server.known(self.owner) if self.agent.may_call(spec.name)]


def simplified(spec: Spec) -> Json:
    """Return a built-in tool's declaration without the arguments that a small model can spare."""
    function = spec.declaration["function"]
    required = function["parameters"]["required"]
    properties = {
        name: {key: value for key, value in field.items() if key != "default"}
        for name, field in spec.parameters.items()
        if name in required or name in _EVERYDAY_OPTIONS
    }
    parameters = {"type": "object", "properties": properties, "required": required}
    return declare(spec.alias, function["description"].partition(". ")[0], parameters)
