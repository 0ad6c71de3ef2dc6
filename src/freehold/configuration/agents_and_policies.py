"""What must hold between the settings, the agents and the policies, whichever of them changes."""

import re
from collections.abc import Collection, Mapping

from freehold.agents.roster import Roster, Source, sources_of
from freehold.configuration.sections import Key
from freehold.errors import Conflict, Invalid
from freehold.policy.cedar import rules_of_agent
from freehold.policy.page import require_valid
from freehold.settings import Settings
from freehold.settings.texts import TEXT_NAME

AGENTS, IMPORTED, POLICIES = "agents", "imported_agents", "policies"


def roster_of(
    files: Mapping[str, Source], settings: Settings, tools: Collection[str] | None
) -> Roster:
    return Roster(sources_of(files, settings), tools, rules_of_agent)


def policies_of(settings: Settings) -> dict[str, str]:
    return {name: entry.text for name, entry in settings.policies.items()}


def concerns_agents(before: Settings, after: Settings) -> bool:
    def relevant(settings: Settings) -> object:
        models = {*settings.models, *settings.profiles}
        return settings.agents, settings.imported_agents, settings.named_agents, models

    return relevant(before) != relevant(after)


def check_agents(files: Mapping[str, Source], before: Settings, after: Settings) -> None:
    """Raise if the change brings a fault. One that was there already does not hold it up."""
    was, roster = roster_of(files, before, None), roster_of(files, after, None)
    edited = [name for name, entry in after.agents.items() if before.agents.get(name) != entry]
    for name in edited:
        if name not in (*was, *after.imported_agents) and not re.fullmatch(TEXT_NAME, name):
            problem = "An agent's name has up to 64 small letters, digits, - and _."
            raise Invalid(problem, fields={"name": problem})
        require_editable(roster, name)
    for name, problem in roster.problems.items():
        if name in edited or name not in was.problems:
            raise Invalid(problem, fields={"text": problem} if name in edited else None)
    for key, name in after.named_agents.items():
        is_old_fault = before.named_agents.get(key) == name and not was.takes_work(name)
        if not is_old_fault and (faults := roster.faults_of({key: name})):
            raise Invalid(faults[0], fields={_field_of(key): faults[0]} if name not in was else {})
    for name in (*after.models, *after.profiles):
        is_old_fault = name in (*before.models, *before.profiles) and was.reserves_name(name)
        if roster.reserves_name(name) and not is_old_fault:
            raise Conflict(f"{name} would name both an agent and a model. Choose another name.")


def require_editable(roster: Roster, name: str) -> None:
    if name in roster and roster.sources[name].origin == "file":
        raise Conflict(f"This agent is the file agents/{name}.md. Change it there.")


def check_policies(files: Mapping[str, str], after: Settings, keys: Collection[Key]) -> None:
    edited = [key.name for key in keys if key.section == POLICIES and key.name in after.policies]
    require_valid(files, policies_of(after), edited)


def _field_of(key: str) -> str:
    """Return the path of a key such as `alerts.routes.0.agent` within its entry."""
    section, _, path = key.partition(".")
    return "agent" if section == "webhooks" else path
