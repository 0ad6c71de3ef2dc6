"""`freehold settings` and `freehold roots`. A running server applies their changes at once."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell
from freehold.errors import FreeholdError

if TYPE_CHECKING:
    from freehold.configuration.store import SettingsStore

settings = typer.Typer(help="See and undo what was set on the page.", no_args_is_help=True)
roots = typer.Typer(help="Name the folders that the page may use.", no_args_is_help=True)

Folder = Annotated[str, typer.Argument(help="A folder on this machine.")]


@settings.command("list")
def list_entries() -> None:
    """Print each entry that is stored or that freehold.toml locks, and whether it is in force."""
    with Installation().settings_store() as store:
        stored = {key for key, entry in store.entries.items() if entry.value is not None}
        for key in sorted(stored | store.locked):
            if key in store.locked:
                state = "in freehold.toml" + (", which wins over the page" if key in stored else "")
            elif key in store.problems:
                state = f"NOT IN FORCE. {store.problems[key]}"
            else:
                state = "stored"
            print(inert(f"{key}: {state}"))


@settings.command("history")
def show_history(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many changes.")] = 20,
) -> None:
    """Print the latest changes, the newest first, each with its number."""
    from freehold.configuration import history
    from freehold.store.schema import to_datetime

    with Installation().database() as database, database.reading() as tx:
        changes = history.changes(tx, history.version(tx), limit)
    for change in changes:
        at = to_datetime(change.at).astimezone()
        print(inert(f"{change.version}  {at:%Y-%m-%d %H:%M}  {change.author}"))
        for key, after in change.after.items():
            print(inert(f"    {key}"))
            for label, value in (("before", change.before[key]), ("after", after)):
                text = "not set" if value is None else json.dumps(value, ensure_ascii=False)
                print(inert(f"      {label + ':':8}{text}"))


@settings.command("roll-back")
def roll_back(
    number: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="From the history.")],
) -> None:
    """Undo one change. Unlike on the page, connections are not tried first."""
    from freehold.configuration.editor import OPERATOR, SettingsEditor

    with _changing() as store:
        asyncio.run(SettingsEditor(store).roll_back(number, OPERATOR))
    tell(f"Rolled back change {number}.")


@settings.command("remove")
def remove_entry(
    key: Annotated[str, typer.Argument(help="As the list has it, such as outputs.phone.")],
) -> None:
    """Remove a stored entry. A section that is one table goes back to its defaults."""
    from freehold.configuration.editor import OPERATOR, Edit, SettingsEditor
    from freehold.configuration.sections import Key

    section, _, name = key.partition(".")
    with _changing() as store:
        entry = store.entries.get(Key(section, name))
        if entry is None or entry.value is None:
            raise FreeholdError(f"No entry {key} is stored. See: freehold settings list")
        edits = {Key(section, name): Edit(None, entry.version)}
        asyncio.run(SettingsEditor(store).save(edits, OPERATOR))
    tell(f"Removed {key}.")


@roots.command("add")
def add_root(
    folder: Folder,
    backups: Annotated[
        bool, typer.Option("--backups", help="Allow nightly backups there, and nothing else.")
    ] = False,
) -> None:
    """Let admins on the page use a folder and all in it, for reading and for writing."""
    from freehold.settings.page import real_path

    path, section = real_path(folder), "backup_roots" if backups else "roots"
    with _changing() as store:
        # The page makes the folder for backups, so that only Freehold can read it.
        needed = path.parent if backups and not path.exists() else path
        if not needed.is_dir():
            raise FreeholdError(f"{needed} is not a folder.")
        if path == Path(path.anchor):
            raise FreeholdError("That is the whole machine. Name a folder, such as /srv/family.")
        if path.is_relative_to(real_path(store.home)):
            raise FreeholdError(f"{path} is part of Freehold's home, which the page may never use.")
        _save_roots(store, section, [*dict.fromkeys([*getattr(store.current, section), str(path)])])
    if backups:
        tell(f"The page may now send backups to {path}. Whoever can read them has every key.")
    else:
        tell(f"The page may now use {path}.")


@roots.command("remove")
def remove_root(folder: Folder) -> None:
    """Take a folder away. The stored entries that use it go out of force."""
    from freehold.settings.page import real_path

    with _changing() as store:
        for section in ("roots", "backup_roots"):
            named = getattr(store.current, section)
            kept = [root for root in named if real_path(root) != real_path(folder)]
            if kept != named:
                _save_roots(store, section, kept)
                tell(f"Removed {folder} from the {section.replace('_', ' ')}.")
                return
        raise FreeholdError(f"{folder} is not among the roots. See: freehold roots list")


@roots.command("list")
def list_roots() -> None:
    """Print the folders that the page may use."""
    current = Installation().settings
    for root in (*current.roots, *(f"{one} (for backups)" for one in current.backup_roots)):
        print(inert(root))


def _save_roots(store: "SettingsStore", section: str, folders: list[str]) -> None:
    from freehold.configuration.editor import OPERATOR, Edit, SettingsEditor
    from freehold.configuration.sections import Key

    key = Key(section)
    base = store.entries[key].version if key in store.entries else 0
    asyncio.run(SettingsEditor(store).save({key: Edit([*folders] or None, base)}, OPERATOR))


@contextmanager
def _changing() -> Iterator["SettingsStore"]:
    """Yield the store, and afterwards name the entries that the change has put out of force."""
    with Installation().settings_store() as store:
        before = store.problems
        yield store
        for key, error in store.problems.items():
            if key not in before:
                tell(f"{key} is no longer in force. {error}")
