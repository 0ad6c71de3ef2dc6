"""The subcommands of `freehold mcp`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell
from freehold.errors import NotFound
from freehold.home import read_text

mcp = typer.Typer(help="Add, list and remove MCP servers.", no_args_is_help=True)


@mcp.command()
def add(
    source: Annotated[
        str | None,
        typer.Argument(help="A file with the JSON, or the JSON itself. Default: standard input."),
    ] = None,
    user: Annotated[
        list[str] | None,
        typer.Option(help="An account that gets it. Default: the admins, and freehold ask."),
    ] = None,
    group: Annotated[list[str] | None, typer.Option(help="A group that gets it too.")] = None,
    network: Annotated[
        bool | None, typer.Option(help="Whether the running program may reach the internet.")
    ] = None,
    read_only_folders: Annotated[
        bool, typer.Option("--read-only-folders", help="Let it change none of its folders.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Ask nothing, and add the roots that it needs.")
    ] = False,
) -> None:
    """Add the servers in the usual {"mcpServers": {...}}. A running Freehold has them at once."""
    import asyncio

    from freehold.cli.mcp.adding import AddCommand
    from freehold.tools.servers.paste import text

    if source in (None, "-"):
        if sys.stdin.isatty():
            tell("Paste the JSON, and then press Ctrl+D.")
        pasted = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    elif source and "{" in source and not os.path.exists(source):  # noqa: PTH110
        pasted = source
    else:
        pasted = read_text(Path(source or ""))
    servers = text.servers_in(text.parse(pasted))
    with Installation().settings_store() as store:
        command = AddCommand(store, servers, user, group or [], network, read_only_folders, yes)
        for name in asyncio.run(command.run()):
            print(name)


@mcp.command("list")
def list_servers() -> None:
    """Print each MCP server, with its address or its command."""
    with Installation().settings_store() as store:
        for name, entry in store.current.mcp.items():
            origin = "stored" if entry.is_stored else "freehold.toml"
            print(inert(f"{name}\t{origin}\t{entry.url or shlex.join(entry.command or [])}"))
        for key, problem in store.problems.items():
            if key.section == "mcp":
                print(inert(f"{key.name}\tnot in force\t{problem}"))


@mcp.command()
def remove(name: Annotated[str, typer.Argument(help="The server's name.")]) -> None:
    """Remove a server that was added here or on the page."""
    import asyncio

    from freehold.configuration.editor import OPERATOR, Edit, SettingsEditor
    from freehold.configuration.sections import Key

    key = Key("mcp", name)
    with Installation().settings_store() as store:
        is_stored = key in store.entries and store.entries[key].value is not None
        if not (is_stored or key in store.locked):
            raise NotFound(f"There is no MCP server named {name}. See: freehold mcp list")
        asyncio.run(SettingsEditor(store).save({key: Edit(None)}, OPERATOR))
    tell(f"Removed {name}.")
