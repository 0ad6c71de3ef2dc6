"""Check that every tool exists which a rule, an agent or a schedule names."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from freehold.accounts import people
from freehold.agents import rules_of
from freehold.app import App
from freehold.automation.schedules import files
from freehold.automation.schedules.service import Definition
from freehold.automation.tables import schedules
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.context import CheckContext
from freehold.policy.cedar import Rulebook
from freehold.policy.files import read_files
from freehold.policy.rules import Mention, mentions_in
from freehold.tools.missing import ToolNames, in_words, mentions_in_schedule, mentions_in_tool_lists

#: A page does not wait longer for tool servers. What they list later shows when it asks again.
_PAGE_SECONDS = 2


def checks(context: CheckContext) -> Iterator[Check]:
    remedy = "Correct the name. A rule about a tool that does not exist never applies."
    yield Check("tool names", partial(_check, context), remedy)


async def current_tool_faults(app: App) -> list[str]:
    """Return the faults to show an admin. It asks only servers that have never been asked."""
    exact = await app.database.read(_exact_mentions, await app.policy.current(), None)
    listed, names = mentions_in_tool_lists(app.agents.values()), await app.tool_names()
    with suppress(TimeoutError):
        await asyncio.wait_for(names.ask(exact + listed, again=False), _PAGE_SECONDS)
    return _faults_in_lists(names, listed) + names.faults(exact)


async def _check(context: CheckContext) -> str:
    try:
        agents = await asyncio.to_thread(context.agents)
        rulebook = await asyncio.to_thread(Rulebook, read_files(context.home), rules_of(agents))
    except FreeholdError:
        raise CheckNote("not tried, as the policy or an agent's file has an error.") from None
    exact = await context.vault.database.read(_exact_mentions, rulebook, context.home)
    listed = mentions_in_tool_lists(agents.values())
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
