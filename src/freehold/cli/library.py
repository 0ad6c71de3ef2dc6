"""`freehold import` and `freehold library`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell

library = typer.Typer(help="Look after the library.", no_args_is_help=True)


def import_chats(
    file: Annotated[Path, typer.Argument(help="Open WebUI's chat export.")],
    user: Annotated[str, typer.Option(help="The account that gets the chats.")],
) -> None:
    """Import chats from Open WebUI. Those imported before gain their new messages."""
    from freehold.accounts import people
    from freehold.chats.open_webui import importer
    from freehold.ledger.chain import Ledger

    installation = Installation()
    with installation.vault() as vault, file.open("rb") as export:
        with vault.database.writing() as tx:
            owner, ledger = people.named(tx, user), Ledger.open(tx, installation.home)
        files = installation.library(vault)
        report = asyncio.run(importer.import_chats(files, ledger, owner, export))
    for problem in report.problems:
        tell(problem)
    print(f"Imported {report.imported} chats. {report.skipped} were already here.")
    if report.updated:
        print(f"Added new messages to {report.updated} chats.")
    raise typer.Exit(bool(report.problems))


@library.command()
def sweep() -> None:
    """Remove what crashes left behind, and list objects and records that do not match."""
    from freehold.store.schema import DAY_MS, now

    installation = Installation()
    # A running server may be in the middle of an upload.
    before = now() - (0 if installation.try_to_host() else DAY_MS)
    with installation.vault() as vault:
        files = installation.library(vault)
        print(f"Removed {asyncio.run(files.sweep(before))} unfinished files.")
        found = asyncio.run(files.mismatches())
        for mismatch in found:
            print(inert(mismatch))
    raise typer.Exit(bool(found))
