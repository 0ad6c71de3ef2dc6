"""The `freehold` command. Each subcommand imports what it needs, so that all start quickly."""

import errno
import gc
import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from freehold.cli import ledger, library, models, policy, secrets, settings, tasks, upkeep, users
from freehold.cli.terminal import tell
from freehold.errors import FreeholdError
from freehold.labels import DataClass

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
cli.add_typer(users.user, name="user")
cli.add_typer(users.key, name="key")
cli.add_typer(models.model, name="model")
cli.add_typer(tasks.task, name="task")
cli.add_typer(policy.policy, name="policy")
cli.add_typer(settings.settings, name="settings")
cli.add_typer(settings.roots, name="roots")
cli.add_typer(secrets.secret, name="secret")
cli.add_typer(ledger.ledger, name="ledger")
cli.add_typer(library.library, name="library")


@cli.callback(invoke_without_command=True)
def freehold(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """An AI agent platform that runs on your own machines. State lives in $FREEHOLD_HOME."""
    if show_version:
        print(version("freehold"))
        raise typer.Exit


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8420,
) -> None:
    """Run the web app, the API and a worker."""
    gc.disable()  # Startup creates little garbage. `serve` enables collection once it is ready.
    from freehold.cli.serve import serve

    serve(host, port)


@cli.command()
def worker(
    host: Annotated[str, typer.Option(help="Where health and metrics are served.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Its port.")] = 8421,
) -> None:
    """Carry runs for an installation on PostgreSQL, with no web app."""
    gc.disable()
    from freehold.cli.serve import serve

    serve(host, port, role="worker")


@cli.command()
def ask(
    text: Annotated[
        str | None, typer.Argument(help="The request. Without it, --chat takes up a waiting run.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(help="The account to ask as. Default: one named terminal.")
    ] = None,
    chat: Annotated[str | None, typer.Option(help="The id of a chat to continue.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent of a new chat.")] = None,
    model: Annotated[str | None, typer.Option(help="The model of a new chat.")] = None,
    data_class: Annotated[DataClass | None, typer.Option(help="The class of a new chat.")] = None,
) -> None:
    """Make one run in the terminal, and print its answer."""
    from freehold.cli.ask import ask

    if chat and (agent or model or data_class):
        raise FreeholdError("--agent, --model and --data-class are for a new chat, not for --chat.")
    if text is None and not chat:
        raise FreeholdError('Give the request, as in: freehold ask "What time is it?"')
    new_chat = {"agent": agent, "model": model, "data_class": data_class}
    raise typer.Exit(ask(text, user, chat, new_chat))


@cli.command()
def doctor(
    thorough: Annotated[
        bool, typer.Option("--all", help="Also try what costs money or sends a message.")
    ] = False,
) -> None:
    """Try each configured path end to end, and say how to mend what fails."""
    from freehold.cli.doctor import doctor

    raise typer.Exit(0 if doctor(thorough=thorough) else 1)


# The help lists commands in the order in which they are registered.
cli.command()(models.mode)
cli.command()(ledger.explain)
cli.command()(upkeep.backup)
cli.command()(upkeep.restore)
cli.command()(upkeep.move)
cli.command("import")(library.import_chats)


def main() -> None:
    os.umask(0o077)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli()
    except FreeholdError as error:
        tell(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        reason = "The disk is full" if error.errno == errno.ENOSPC else error.strerror or error
        tell(f"Error: {reason}{where}.")
        sys.exit(1)
