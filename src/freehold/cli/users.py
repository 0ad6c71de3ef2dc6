"""`freehold user` and `freehold key`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated, get_args

import typer
from rich.filesize import decimal

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell
from freehold.errors import FreeholdError

user = typer.Typer(help="Manage accounts.", no_args_is_help=True)
key = typer.Typer(help="Manage API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The account's name.")]


@user.command()
def add(
    name: Name,
    admin: Annotated[bool, typer.Option("--admin", help="Make it an admin.")] = False,
    group: Annotated[
        list[str] | None, typer.Option(help="A group, in place of members. May be repeated.")
    ] = None,
) -> None:
    """Create an account, and print the one-time link that sets its password."""
    from freehold.accounts import people

    with Installation().database() as database, database.writing() as tx:
        account = people.add(tx, name, admin=admin, groups=group or None)
    tell(f"Added {account.name}, in {', '.join(account.groups)}.")
    link(name)


@user.command()
def link(name: Name) -> None:
    """Print a new one-time link that sets an account's password."""
    from freehold.accounts import passwords, people

    installation = Installation()
    with installation.database() as database, database.writing() as tx:
        path = passwords.new_link(tx, people.named(tx, name).id)
    tell("This link sets the password. It works once, within 7 days:")
    print(installation.public_address + path)


@user.command()
def export(name: Name, file: Annotated[Path, typer.Argument(help="The zip to write.")]) -> None:
    """Write all of an account's data to a zip, as its owner would get it."""
    from freehold.accounts import people
    from freehold.upkeep.export import Export

    installation = Installation()
    with installation.vault() as vault:
        with vault.database.reading() as tx:
            account = people.named(tx, name)
        stores = installation.library(vault).stores
        archive = Export(installation.home, vault.database, stores, account)
        with file.open("xb") as output:
            try:
                output.writelines(archive.zipped())
            except BaseException:
                file.unlink()
                raise
    print(inert(f"Wrote {file} ({decimal(file.stat().st_size)})."))


@user.command()
def erase(
    name: Name,
    confirm: Annotated[str | None, typer.Option(help="The name again, in place of asking.")] = None,
) -> None:
    """Stop an account's runs, and erase all of its data. The account itself stays."""
    from freehold.accounts import people
    from freehold.cli.client import connect

    installation = Installation()
    with installation.database() as database, database.reading() as tx:
        account = people.named(tx, name)
        admins = [one.name for one in people.everyone(tx) if one.admin and not one.disabled]
    if confirm is None:
        tell(f"This erases all data of {account.name} for good. Type that name to go on: ", end="")
        confirm = sys.stdin.readline()
    if people.fold_name(confirm) != account.name:
        raise FreeholdError("That is not the account's name. Nothing was erased.")

    async def through_the_server() -> None:
        """Only the server can end their commands and browser. An admin asks if they cannot."""
        by_admin = account.disabled and admins
        path = f"/api/admin/accounts/{account.id}/erase" if by_admin else "/api/me/erase"
        async with connect(installation, admins[0] if by_admin else account.name) as client:
            erased = await client.call("POST", path, {"confirm": account.name})
            kept, left = erased.pop("kept"), erased.pop("left")
            counts = ", ".join(f"{kind}: {n}" for kind, n in erased.items())
            print(f"Erased. {counts.capitalize()}.")
            for line in kept:
                print(inert(f"Kept: {line}"))
            for place in left:
                print(inert(f"Cannot be erased from here: what was sent to {place['to']}."))
            await client.finish_others()

    asyncio.run(through_the_server())
    tell("Backups still hold it, those in the home's backups/ included.")


@key.command()
def create(
    name: Name,
    scope: Annotated[
        list[str] | None, typer.Option(help="What it is for, such as tasks. May be repeated.")
    ] = None,
) -> None:
    """Print a new API key for an account. It cannot be shown again."""
    from freehold.accounts import people, tokens

    known: tuple[tokens.Scope, ...] = get_args(tokens.Scope)
    if unknown := {*(scope or ())} - {*known}:
        raise FreeholdError(f"There is no scope {min(unknown)}. The scopes are {', '.join(known)}.")
    scopes = [one for one in known if one in (scope or ())] or None
    with Installation().database() as database, database.writing() as tx:
        account = people.named(tx, name)
        token = tokens.issue(tx, "key", account.id, name="From the command line", scopes=scopes)
    print(token)
