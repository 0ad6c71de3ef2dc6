"""`freehold policy`."""

import asyncio
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell
from freehold.errors import FreeholdError

if TYPE_CHECKING:
    from freehold.policy.cedar import Rulebook

policy = typer.Typer(help="Check and try the policy.", no_args_is_help=True)

_DRAFT = "A draft: a file that stands in for the one of its name, or a folder for them all."
Drafts = Annotated[list[Path] | None, typer.Argument(help=_DRAFT)]


def rulebook_of(installation: Installation, drafts: list[Path] | None = None) -> "Rulebook":
    """Return the rules of the files or their drafts, with those of the page and the agents."""
    from freehold.monitoring.checks.context import CheckContext

    with installation.vault() as vault:
        context = CheckContext(installation.home, installation.settings, vault, None)
        return context.rulebook(drafts or ())


@policy.command()
def check(drafts: Drafts = None) -> None:
    """Exit 0 only if the policy is valid and its tools exist, and print it in plain words."""
    from freehold.policy.words import describe_all

    installation = Installation()
    rulebook = rulebook_of(installation, drafts)
    rules = describe_all(rulebook)
    for rule in rules:
        print(inert(f"{rule.name}: {rule.words}"))
    if rulebook.faults:
        raise FreeholdError(inert("\n".join(rulebook.faults)))
    asyncio.run(_require_tools(installation, rulebook))
    tell(f"The {len(rules)} rules are valid. The digest is {rulebook.digest[:12]}.")


async def _require_tools(installation: Installation, rulebook: "Rulebook") -> None:
    """Raise if a rule names a tool that does not exist. Only the servers named are asked."""
    from freehold.policy.rules import mentions_in
    from freehold.tools.missing import ToolNames

    mentions = mentions_in(rulebook.rules)
    if not ToolNames({}, {}).faults(mentions):
        return  # The rules name only built-in tools, so no database or server is needed.
    from freehold.monitoring.checks.context import CheckContext

    with installation.vault() as vault:
        async with CheckContext(installation.home, installation.settings, vault, None) as context:
            names = ToolNames.for_admins(context.servers, await context.accounts())
            await names.ask(mentions)
    for server in names.unanswered(mentions):
        tell(f"The tool server {server} did not list its tools, so their names were not checked.")
    if faults := names.faults(mentions):
        raise FreeholdError(inert("\n".join(faults)))


@policy.command("test")
def try_scenarios(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Scenario files. Default: policies/*.toml.")
    ] = None,
    draft: Annotated[list[Path] | None, typer.Option(help=_DRAFT)] = None,
) -> None:
    """Exit 0 only if every scenario has the outcome that it expects."""
    from freehold.policy.files import FOLDER
    from freehold.services import Services
    from freehold.tools.scenarios import run_scenarios
    from freehold.tools.servers.load import load_servers

    installation = Installation()
    rulebook, settings = rulebook_of(installation, draft), installation.settings
    with installation.vault() as vault:
        servers = load_servers(Services(installation.home, settings, vault))
    paths = files or sorted(installation.home.glob(f"{FOLDER}/[!.]*.toml"))
    tried = [pair for path in paths for pair in run_scenarios(path, rulebook, servers)]
    if not tried:
        raise FreeholdError(f"There are no scenarios. Put some in {FOLDER}/NAME.toml in the home.")
    for scenario, ruling in tried:
        line = f"{scenario.name}: {ruling.outcome}, by {', '.join(ruling.rules)}"
        wanted = f"{scenario.expect}, by {scenario.rule}" if scenario.rule else scenario.expect
        passed = scenario.holds(ruling)
        print(inert(f"ok    {line}" if passed else f"FAIL  {line}. Expected {wanted}"))
    if failed := sum(not scenario.holds(ruling) for scenario, ruling in tried):
        raise FreeholdError(f"{failed} of {len(tried)} scenarios failed.")


@policy.command()
def replay(
    drafts: Drafts = None,
    days: Annotated[int | None, typer.Option(min=1, max=36500, help="Only this far back.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List every past call whose outcome a draft would change."""
    from freehold.audit.replay import replay
    from freehold.store.schema import DAY_MS, now

    installation, calls, changed = Installation(), 0, 0
    rulebook = rulebook_of(installation, drafts)
    with installation.database() as database, database.reading() as tx:
        for change in replay(tx, rulebook, now() - days * DAY_MS if days else 0):
            calls += 1
            if not change:
                continue
            changed += 1
            if as_json:
                print(json.dumps(change.model_dump(mode="json")))
            else:
                call = f"{change.tool} {json.dumps(change.arguments, ensure_ascii=False)[:200]}"
                outcome = f"{change.before} -> {change.after} ({', '.join(change.rules_after)})"
                print(inert(f"{change.run_id}  {change.owner}  {outcome}  {call}"))
    tell(f"{changed} of {calls} outcomes would change.")
