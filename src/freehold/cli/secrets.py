"""`freehold secret`."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import tell

if TYPE_CHECKING:
    import sqlalchemy as sa

    from freehold.vault import Vault

secret = typer.Typer(help="Store secrets, encrypted.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The name that the settings know it by.")]
User = Annotated[str | None, typer.Option(help="Whose it is. Default: the installation's.")]


@secret.command("set")
def set_secret(name: Name, user: User = None) -> None:
    """Store a secret, read from standard input so that no command line shows it."""
    if sys.stdin.isatty():
        value = getpass.getpass("Secret: ")
    else:
        value = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    with _opened(user) as (vault, tx, owner_id):
        vault.store(tx, owner_id, name, value)
    tell(f"Stored {name}.")


@secret.command("list")
def list_secrets(user: User = None) -> None:
    """Print the names of the stored secrets."""
    from freehold.vault import names

    with _opened(user) as (_, tx, owner_id):
        for name in names(tx, owner_id):
            print(name)


@secret.command()
def delete(name: Name, user: User = None) -> None:
    """Delete a stored secret."""
    with _opened(user) as (vault, tx, owner_id):
        vault.delete(tx, owner_id, name)


@secret.command()
def reset() -> None:
    """Go on after the key of the secrets is lost. This deletes those that cannot be read."""
    from freehold.configuration.old_model_files import import_model_files, models_with_lost_keys
    from freehold.machines import records
    from freehold.vault import Vault

    installation = Installation()
    installation.require_stopped()
    home, key = installation.home, installation.file.secrets_key
    with installation.database() as database:
        vault = Vault(home, database, key, checked=False)
        with database.writing() as tx:
            lost = _in_words(tx, vault.drop_unreadable(tx))
            if not database.is_sqlite:  # The next start encrypts the other keys anew.
                records.change_sharing(tx, sealed_keys=None)
        lost += [f"the key of the model {name}" for name in models_with_lost_keys(vault, home)]
        import_model_files(home, vault, without_lost_keys=True)
    if lost:
        tell(f"Deleted these, which must be given again: {', '.join(lost)}.")
    else:
        tell("Every stored secret can be read. Nothing was deleted.")


def _in_words(tx: "sa.Connection", names: list[str]) -> list[str]:
    """Name each secret of a stored entry by its field. Those of old versions need no mention."""
    from freehold.configuration import history, secrets

    fields = [
        f"{key}.{path} on the settings page"
        for key, entry in history.entries(tx).items()
        for path, name in secrets.named_in(entry.value)
        if name in names
    ]
    return [*(name for name in names if not name.startswith(secrets.PREFIX)), *fields]


@contextmanager
def _opened(user: str | None) -> Iterator[tuple["Vault", "sa.Connection", str]]:
    from freehold.accounts import people
    from freehold.vault import INSTALLATION

    with Installation().vault() as vault, vault.database.writing() as tx:
        yield vault, tx, people.named(tx, user).id if user else INSTALLATION
