"""`freehold explain` and `freehold ledger`."""

import json
import sys
from typing import Annotated

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert
from freehold.errors import FreeholdError

ledger = typer.Typer(help="Check the ledger.", no_args_is_help=True)


def explain(
    run: Annotated[str, typer.Argument(help="The run's id.")],
    request: Annotated[
        int | None, typer.Option(help="Print the exact model request of this event.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the events as JSON.")] = False,
) -> None:
    """Show what a run saw, proposed, was allowed and did."""
    from freehold.audit.explain import events_of, request_at, story

    with Installation().database() as database, database.reading() as tx:
        if request is not None:
            sys.stdout.buffer.write(request_at(tx, run, request) + b"\n")
            return
        events = events_of(tx, run)
    if as_json:
        print(json.dumps([event.as_json() for event in events], indent=2))
        return
    for event, verb, text in story(events):
        margin = f"{event.seq:>3} {(event.at - events[0].at) / 1000:7.2f}s  {verb:<10}"
        print(margin + inert(text).replace("\n", "\n" + " " * len(margin)))


@ledger.command()
def verify() -> None:
    """Exit 0 only if every chain is whole."""
    print(f"All {_verify(Installation())} chains are whole.")


@ledger.command()
def rebuild() -> None:
    """Make the status tables again from the ledger. Stop the server first."""
    from freehold.runs import projection

    installation = Installation()
    installation.require_stopped()
    _verify(installation)
    with installation.database() as database, database.writing() as tx:
        count = projection.rebuild(tx)
    print(f"Rebuilt the status of {count} runs.")


def _verify(installation: Installation) -> int:
    from freehold.ledger.chain import Ledger, verify
    from freehold.runs import status

    with installation.database() as database, database.reading() as tx:
        faults = verify(tx, Ledger.open(tx, installation.home), status.all_ids(tx))
    broken = {run_id: fault for run_id, fault in faults.items() if fault}
    for run_id, fault in broken.items():
        print(inert(f"Run {run_id}: {fault}."))
    if broken:
        raise FreeholdError(f"{len(broken)} of {len(faults)} chains are broken.")
    return len(faults)
