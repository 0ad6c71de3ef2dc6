"""The paths that the operator relies on, which may lie under a root and yet are not the page's."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from freehold.home import resolve_path
from freehold.settings import Settings
from freehold.settings.page import PagePath

#: Freehold runs these outside the sandbox.
_PROGRAMS = ("bwrap", "git", "ssh", "node", "llama-server", "sglang")
_CLONE = Path(__file__).parents[3]


def program_folders() -> list[Path]:
    """Return the folders from which programs are run: those of the PATH, and Freehold's clone."""
    folders = [folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute()]
    return [*folders, _CLONE] if (_CLONE / "scripts/run").exists() else folders


def used_unchecked(home: Path, settings: Settings) -> list[Path]:
    """Return the paths from `freehold.toml` and the PATH, which are used wherever they lead."""
    named = [*_paths_in(settings), *map(shutil.which, _PROGRAMS)]
    return [resolve_path(home, one) for one in named if one and not isinstance(one, PagePath)]


def holding_keys(home: Path, settings: Settings) -> list[Path]:
    """Return the SSH keys of return addresses, and the Linux user's own folder."""
    keys = [address.identity for address in settings.returns.values() if address.identity]
    return [resolve_path(home, path) for path in (*keys, "~")]


def _paths_in(settings: Settings) -> Iterator[str | None]:
    """A word of a command that is no path comes to lie in the home, which the page never has."""
    for server in settings.mcp.values():
        if not server.is_stored:
            yield from (*(server.command or ()), *server.mounts, *server.writable)
    for program in settings.programs.values():
        yield from (*(program.command or ()), *program.mounts)
    for address in settings.returns.values():
        yield from (*(address.command or ()), address.known_hosts)
    for profile in settings.profiles.values():
        yield from (profile.program, profile.token_map)
    for section in (settings.services, settings.repositories, settings.outputs):
        yield from (entry.path for entry in section.values())
    yield from (collection.folder for collection in settings.collections.values())
    yield settings.browser.program
