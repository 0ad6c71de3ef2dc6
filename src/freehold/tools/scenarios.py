"""Scenario files: calls, each with the outcome that an operator expects of the policy."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from freehold.agents import SUPERVISOR
from freehold.errors import FreeholdError, Invalid, describe
from freehold.home import read_text
from freehold.labels import DataClass, Labels
from freehold.ledger.events import Origin, RunSteered
from freehold.policy.cedar import Rulebook
from freehold.policy.ruling import Outcome, Ruling
from freehold.settings.values import MEMBERS
from freehold.tools.judging import propose
from freehold.tools.provenance import Provenance
from freehold.tools.registry import BUILT_IN
from freehold.tools.servers.definitions import ToolDefinition
from freehold.tools.servers.server import Server
from freehold.tools.tool import Spec


class Scenario(BaseModel, extra="forbid", strict=True):
    name: str
    tool: str
    arguments: dict[str, JsonValue] = {}
    expect: Outcome
    #: One of the rules that must decide it.
    rule: str | None = None
    #: The owner's own words.
    said: str = ""
    user: str = "someone"
    groups: list[str] = [MEMBERS]
    #: By default, the grants that the tool needs.
    grants: list[str] | None = None
    agent: str = SUPERVISOR
    origin: Origin = "app"
    data_class: DataClass = "private"
    untrusted: bool = False
    read_private: bool = False
    repeat: bool = False

    def holds(self, ruling: Ruling) -> bool:
        return ruling.outcome == self.expect and self.rule in (None, *ruling.rules)


class _File(BaseModel, extra="forbid"):
    scenario: list[Scenario]


def run_scenarios(
    path: Path, rulebook: Rulebook, servers: Mapping[str, Server]
) -> Iterator[tuple[Scenario, Ruling]]:
    try:
        scenarios = _File.model_validate(tomllib.loads(read_text(path))).scenario
    except tomllib.TOMLDecodeError as error:
        raise FreeholdError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise FreeholdError(f"{path}: {describe(error.errors())}.") from error
    for scenario in scenarios:
        try:
            if scenario.agent not in rulebook.of_agents:
                raise Invalid(f"there is no agent {scenario.agent}")
            yield scenario, _decide(scenario, rulebook, _spec(scenario, servers))
        except Invalid as error:
            raise FreeholdError(f"{path}: {scenario.name}: {error}.") from error


def _spec(scenario: Scenario, servers: Mapping[str, Server]) -> Spec:
    """Return the tool's spec. No server is asked, so its tool takes whatever it is given."""
    server, _, name = scenario.tool.partition("__")
    if scenario.tool in BUILT_IN:
        return BUILT_IN[scenario.tool].spec()
    if server not in servers or not name:
        raise Invalid(f"{scenario.tool} is neither built in, nor of a tool server in the settings")
    schema = {"properties": dict.fromkeys(scenario.arguments, True)}
    return servers[server].spec_of(ToolDefinition(name, "", schema))


def _decide(scenario: Scenario, rulebook: Rulebook, spec: Spec) -> Ruling:
    call = spec.parse(scenario.arguments)
    provenance = Provenance([RunSteered(text=scenario.said, origin=scenario.origin)])
    labels = Labels(
        data_class=scenario.data_class,
        untrusted=scenario.untrusted,
        stores=("another store",) if scenario.read_private else (),
    )
    proposal = propose(
        spec,
        call,
        labels,
        **provenance.facts(spec, call),
        owner=scenario.user,
        grants=sorted(spec.grants) if scenario.grants is None else scenario.grants,
        **scenario.model_dump(include={"groups", "agent", "origin", "repeat"}),
    )
    return rulebook.decide(proposal)
