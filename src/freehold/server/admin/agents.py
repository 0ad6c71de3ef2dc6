"""Routes that list, edit and delete the agents."""

from typing import Annotated

from pydantic import BaseModel, Field, JsonValue

from freehold.agents.roster import digest_of
from freehold.app import App
from freehold.configuration.agents_and_policies import AGENTS, require_editable
from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.errors import Conflict, NotFound
from freehold.labels import DataClass
from freehold.monitoring.checks.tool_names import listed_tools
from freehold.server.inputs import Id, Input
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.texts import MAX_TEXT
from freehold.store.schema import Page
from freehold.tools.missing import ToolNames, mentions_in_tool_lists

router = new_router("/api/admin/agents", "admin")


class AgentSummary(BaseModel):
    name: str
    description: str
    tools: list[str]
    listed: bool
    data_class: DataClass
    built_in: bool
    #: Whether it has a text of its own, from the page or from a file.
    own_file: bool
    #: Whether it is one of the operator's files, which the page cannot change.
    locked: bool
    #: The fault for which it can do nothing until it is mended.
    problem: str | None
    #: The tools that the agent names and no tool server offers.
    missing: list[str]


class AgentFile(AgentSummary):
    text: str
    digest: str


class AgentEdit(Input):
    text: Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
    #: The digest of the text that was edited. A new agent has none.
    base: str | None = None


@router.get("")
async def list_agents(person: Caller, app: AppDep) -> Page[AgentSummary]:
    names = await listed_tools(app, [*app.agents.values()])
    return Page(items=[_summary(app, name, names) for name in app.agents])


@router.get("/{name}")
async def get_agent(name: Id, person: Caller, app: AppDep) -> AgentFile:
    names = await listed_tools(app, [app.agents[name]] if name in app.agents else [])
    if name not in app.agents:
        raise NotFound("There is no such agent.")
    text = app.agents.sources[name].text
    return AgentFile(**dict(_summary(app, name, names)), text=text, digest=digest_of(text))


@router.put("/{name}")
async def save_agent(name: Id, given: AgentEdit, person: Caller, app: AppDep) -> AgentFile:
    """Save an agent and apply it at once. An invalid one is refused, and nothing changes."""
    source = app.agents.sources.get(name)
    if (given.base or None) != (digest_of(source.text) if source else None):
        raise Conflict("That agent exists, or has changed since you opened it. Open it again.")
    await _change(app, name, {"text": given.text}, person.account.name)
    return await get_agent(name, person, app)


@router.delete("/{name}", status_code=204)
async def delete_agent(name: Id, person: Caller, app: AppDep) -> None:
    """Delete an agent. If it replaced a built-in one, that is used again."""
    if name not in app.agents or app.agents.sources[name].origin == "built_in":
        raise NotFound("There is no such agent of your own. A built-in one cannot be deleted.")
    await _change(app, name, None, person.account.name)


async def _change(app: App, name: str, value: JsonValue, author: str) -> None:
    require_editable(app.agents, name)
    entry = app.settings_store.entries.get(key := Key(AGENTS, name))
    await app.settings_editor.save({key: Edit(value, entry.version if entry else 0)}, author)


def _summary(app: App, name: str, names: ToolNames) -> AgentSummary:
    agent, origin = app.agents[name], app.agents.sources[name].origin
    listed = mentions_in_tool_lists([agent], names.servers)
    return AgentSummary(
        **agent.model_dump(include={"name", "description", "listed", "data_class"}),
        tools=[*agent.tools, *agent.more_tools],
        built_in=app.agents.is_built_in(name),
        own_file=origin != "built_in",
        locked=origin == "file",
        problem=app.agents.problems.get(name),
        missing=[mention.name for mention in listed if names.lacks(mention.name)],
    )
