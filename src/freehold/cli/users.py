"""`freehold user` and `freehold key`."""

from typing import Annotated, get_args

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import tell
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
    for wrong in {*(scope or ())} - {*known}:
        raise FreeholdError(f"There is no scope {wrong}. The scopes are {', '.join(known)}.")
    scopes = [one for one in known if one in (scope or ())] or None
    with Installation().database() as database, database.writing() as tx:
        account = people.named(tx, name)
        token = tokens.issue(tx, "key", account.id, name="From the command line", scopes=scopes)
    print(token)
