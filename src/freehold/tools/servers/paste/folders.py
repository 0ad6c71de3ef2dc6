"""The files and folders that a pasted program asks for, by naming them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from freehold.home import shell_line
from freehold.settings import Settings
from freehold.settings.page import real_path
from freehold.settings.servers import path_named_by
from freehold.tools.servers import host_paths
from freehold.tools.servers.programs import launchers
from freehold.tools.servers.programs.launch import find_program

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".py")
_MANIFESTS = ("package.json", "pyproject.toml")


class Folder(BaseModel):
    path: str
    writable: bool
    #: Why the server cannot have it.
    problem: str | None = None
    #: The root that would allow it, and the command on Freehold's machine that adds that root.
    root: str | None = None
    command: str | None = None


def folders_of(
    entry: Mapping[str, Any], chosen: Mapping[str, bool], home: Path, settings: Settings
) -> list[Folder]:
    """Return what a program's entry names. `chosen` says which are writable, if an admin has."""
    command = entry["command"]
    package = launchers.parse(command)
    wanted = {} if package else dict.fromkeys(find_program(command[0])[2], False)
    values = [value for value in entry.get("env", {}).values() if isinstance(value, str)]
    for word in (*(package.arguments if package else command[1:]), *values):
        if named := path_named_by(word):
            path, is_writable = _needed_for(Path(named))
            wanted[str(path)] = wanted.get(str(path), is_writable)
    folders = [
        Folder(path=path, writable=chosen.get(path, is_writable))
        for path, is_writable in wanted.items()
        if not any(str(parent) in wanted for parent in Path(path).parents)
    ]
    return [_checked(folder, home, settings) for folder in folders]


def roots_needed(folders: Sequence[Folder]) -> list[str]:
    roots = {Path(folder.root) for folder in folders if folder.root}
    return sorted(str(root) for root in roots if roots.isdisjoint(root.parents))


def with_roots(settings: Settings, more: Sequence[str]) -> Settings:
    return settings.model_copy(update={"roots": [*settings.roots, *more]})


def _needed_for(path: Path) -> tuple[Path, bool]:
    """Return what to mount for a named path, and whether the server is likely to change it."""
    if os.path.isdir(path):  # noqa: PTH112 (`Path` raises where a folder cannot be entered.)
        return path, True
    if not os.path.lexists(path):
        # It may be a file that the server will make, such as its database.
        return (path.parent if path.suffix else path), True
    if path.suffix in _SCRIPTS:  # A script needs the rest of its project.
        for folder in path.parents[:3]:
            if any(os.path.lexists(folder / name) for name in _MANIFESTS):
                return folder, False
    return path, False


def _checked(folder: Folder, home: Path, settings: Settings) -> Folder:
    real = real_path(folder.path)
    root = str(real.parent if os.path.isfile(real) else real)  # noqa: PTH113
    if not os.path.lexists(real):
        folder.problem = f"There is no {folder.path} on Freehold's machine."
    elif not _refusal(folder, home, settings):
        return folder
    elif lasting := _refusal(folder, home, with_roots(settings, [root])):
        folder.problem = lasting
    else:
        folder.root, folder.command = root, shell_line(home, "roots", "add", root)
        folder.problem = f"{folder.path} must first be allowed on Freehold's machine."
    return folder


def _refusal(folder: Folder, home: Path, settings: Settings) -> str | None:
    try:
        host_paths.require_allowed(home, settings, folder.path, is_writable=folder.writable)
    except ValueError as error:
        return f"{folder.path} {error}."
    return None
