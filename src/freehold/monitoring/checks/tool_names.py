"""Check that every tool exists which a rule, an agent or a schedule names."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from freehold.accounts import people
from freehold.agents import Agent
from freehold.app import App
from freehold.automation.schedules import files
from freehold.automation.schedules.service import Definition
from freehold.automation.tables import schedules
from freehold.configuration.agents_and_policies import AGENTS, POLICIES, policies_of, roster_of
from freehold.configuration.sections import Key
from freehold.errors import Conflict, FreeholdError, Invalid
from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.context import CheckContext
from freehold.policy import page
from freehold.policy.cedar import Rulebook, rules_of_agent
from freehold.policy.rules import Mention, mentions_in
from freehold.settings import Settings
from freehold.tools.missing import ToolNames, in_words, mentions_in_schedule, mentions_in_tool_lists
from freehold.tools.registry import BUILT_IN

#: A page does not wait longer for tool servers. What they list later shows when it asks again.
_PAGE_SECONDS = 2


def checks(context: CheckContext) -> Iterator[Check]:
    remedy = "Correct the name. A rule about a tool that does not exist never applies."
    yield Check("tool names", partial(_check, context), remedy)


async def current_tool_faults(app: App) -> list[str]:
    """Return the faults to show an admin. It asks only servers that have never been asked."""
    exact = await app.database.read(_exact_mentions, await app.policy.current(), None)
    names = await app.tool_names()
    listed = mentions_in_tool_lists(app.agents.values(), names.servers)
    with suppress(TimeoutError):
        await asyncio.wait_for(names.ask(exact + listed, again=False), _PAGE_SECONDS)
    return _faults_in_lists(names, listed) + names.faults(exact)


async def listed_tools(app: App, agents: Iterable[Agent]) -> ToolNames:
    """Return the tools that exist, having asked the servers that these agents name, if need be."""
    names = await app.tool_names()
    asking = names.ask(mentions_in_tool_lists(agents, names.servers), again=False)
    with suppress(TimeoutError):
        await asyncio.wait_for(asking, _PAGE_SECONDS)
    return names


async def try_agents_and_policies(app: App, draft: Settings, keys: list[Key]) -> None:
    """Raise if an edited agent or policy names a tool that does not exist."""
    agents = [key.name for key in keys if key.section == AGENTS and key.name in draft.agents]
    policies = {n: text for n, text in policies_of(draft).items() if Key(POLICIES, n) in keys}
    if not (agents or policies):
        return
    roster = await asyncio.to_thread(roster_of, app.settings_store.agent_files, draft, BUILT_IN)
    names, (rules, _) = await app.tool_names(), page.rules_in_force(policies)
    for name in roster.keys() & agents:
        if name in app.catalogue.models:
            raise Conflict(f"{name} is the name of a model.")
        if problem := roster.problems.get(name):
            raise Invalid(problem, fields={"text": problem})
        servers = {tool.partition("__")[0] for tool in roster[name].tools if "__" in tool}
        names.require(Mention(f"{name}.md: tools", one, "Server") for one in servers - {"*"})
        rules += rules_of_agent(name, roster[name].rules)
    await names.ask(mentions := mentions_in(rules))
    names.require(mentions)


async def _check(context: CheckContext) -> str:
    try:
        agents = await asyncio.to_thread(context.agents)
        rulebook = await asyncio.to_thread(context.rulebook)
    except FreeholdError:
        raise CheckNote("not tried, as the policy or an agent's file has an error.") from None
    exact = await context.vault.database.read(_exact_mentions, rulebook, context.home)
    listed = mentions_in_tool_lists(agents.values(), context.servers)
    names = ToolNames.for_admins(context.servers, await context.accounts())
    await names.ask(exact + listed)
    if faults := _faults_in_lists(names, listed) + names.faults(exact):
        raise FreeholdError(" ".join(faults))
    if silent := names.unanswered(exact + listed):
        raise CheckNote(f"not checked for {', '.join(silent)}, whose tools could not be listed.")
    return "every tool that a rule, an agent or a schedule names exists"


def _faults_in_lists(names: ToolNames, listed: list[Mention]) -> list[str]:
    """Return the faults of the entries in agents' lists of tools, which can be patterns."""
    return [
        in_words({mention.place: [mention.name]})[0] + names.suggestion(mention.name)
        for mention in listed
        if names.lacks(mention.name)
    ]


def _exact_mentions(tx: sa.Connection, rulebook: Rulebook, home: Path | None) -> list[Mention]:
    """With `home`, its schedule files are read from disk and not as they were last adopted."""
    mentions = mentions_in(rulebook.rules)
    for title, job in _schedules(tx, home):
        with suppress(FreeholdError):  # Rules that are not valid have a check of their own.
            mentions += [
                replace(mention, place=f"{title}: {mention.place}")
                for mention in mentions_in_schedule(job.rules, job.check)
            ]
    return mentions


def _schedules(tx: sa.Connection, home: Path | None) -> Iterator[tuple[str, Definition]]:
    """Yield the schedules that name tools, each called by its file or owner. Titles are private."""
    accounts = {account.id: account.name for account in people.everyone(tx)}
    job = schedules.c.definition
    names_tools = (job["rules"].as_string() != "") | job["check"]["tool"].as_string().is_not(None)
    for row in tx.execute(sa.select(schedules).where(names_tools).order_by(schedules.c.id)):
        if not row.file:
            title = f"A schedule of {accounts.get(row.owner_id, 'a removed account')}"
            yield title, Definition.model_validate(row.definition)
        elif home is None:
            yield f"{files.FOLDER}/{row.file}", Definition.model_validate(row.definition)
    for name, path in (files.paths_in(home) if home else {}).items():
        with suppress(FreeholdError):  # Each file has a check of its own.
            yield f"{files.FOLDER}/{name}", files.read(path)[1]
