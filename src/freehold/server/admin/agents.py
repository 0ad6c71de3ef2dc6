"""Routes that list, edit and delete the agents' files."""

import asyncio
from typing import Annotated

from pydantic import BaseModel, Field

from freehold.agents import rules_of
from freehold.agents.roster import digest_of
from freehold.app import App
from freehold.errors import Conflict, NotFound
from freehold.labels import DataClass
from freehold.policy.cedar import rules_of_agent
from freehold.policy.rules import mentions_in
from freehold.server.inputs import Id, Input
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page

router = new_router("/api/admin/agents", "admin")


class AgentSummary(BaseModel):
    name: str
    description: str
    tools: list[str]
    listed: bool
    data_class: DataClass
    built_in: bool
    #: Whether the home has a file for this agent.
    own_file: bool
    #: The tools that the agent names but their server does not offer.
    missing: list[str]


class AgentFile(AgentSummary):
    text: str
    digest: str


class AgentEdit(Input):
    text: Annotated[str, Field(min_length=1, max_length=100_000)]
    #: The digest of the text that was edited. A new agent has none.
    base: str | None = None


@router.get("")
async def list_agents(person: Caller, app: AppDep) -> Page[AgentSummary]:
    return Page(items=[_summary(app, name) for name in app.agents])


@router.get("/{name}")
async def get_agent(name: Id, person: Caller, app: AppDep) -> AgentFile:
    if name not in app.agents:
        raise NotFound("There is no such agent.")
    text = app.agents.text_of(name) or ""
    return AgentFile(**dict(_summary(app, name)), text=text, digest=text and digest_of(text))


@router.put("/{name}")
async def save_agent(name: Id, given: AgentEdit, person: Caller, app: AppDep) -> AgentFile:
    """Save an agent and apply it at once. An invalid file is refused, and nothing changes."""
    if name in app.catalogue.models:
        raise Conflict(f"{name} is the name of a model.")
    base = given.base or None
    agents = await asyncio.to_thread(app.agents.draft, name, given.text, base)
    mentions = mentions_in(await asyncio.to_thread(rules_of_agent, name, agents[name].rules))
    names = await app.tool_names()
    await names.ask(mentions)
    names.require(mentions)
    await _change(app, name, given.text, base)
    return await get_agent(name, person, app)


@router.delete("/{name}", status_code=204)
async def delete_agent(name: Id, person: Caller, app: AppDep) -> None:
    """Delete an agent's file. If it replaced a built-in agent, that one is used again."""
    await _change(app, name, None, None)


async def _change(app: App, name: str, text: str | None, base: str | None) -> None:
    def save() -> None:
        agents = app.agents.draft(name, text, base)
        with app.policy.with_agents(rules_of(agents)):
            app.agents.save(name, text)
            app.agents.adopt(agents)

    async with app.policy.turn:  # No call is judged with the new agent and the old rules.
        await asyncio.to_thread(save)
    await app.node.bus.ask_all("agent", name, text)
    await app.check_agents()


def _summary(app: App, name: str) -> AgentSummary:
    agent = app.agents[name]
    return AgentSummary(
        **agent.model_dump(include={"name", "description", "listed", "data_class"}),
        tools=[*agent.tools, *agent.more_tools],
        built_in=app.agents.is_built_in(name),
        own_file=app.agents.has_own_file(name),
        missing=app.missing_tools.get(name, []),
    )
