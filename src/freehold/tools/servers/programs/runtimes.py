"""Find the machine's Node.js, uv and Python, which a program from the page may use."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from freehold.distribution import install_command
from freehold.errors import FreeholdError
from freehold.workspace import mounts

_NO_NODE = (
    "This server needs Node.js and npm, which Freehold's machine lacks. Install them there, "
    f"such as with {install_command('nodejs', 'npm')}, and try again."
)
_NO_UV = (
    "This server needs uv, which Freehold's machine lacks. Install it there, "
    "such as with pipx install uv, and try again."
)


@dataclass(frozen=True)
class Runtime:
    program: Path
    #: The paths outside the system's that it needs in a sandbox.
    readable: Sequence[str]


def python() -> Runtime:
    """Return the interpreter that Freehold's own environment was made from."""
    return Runtime(Path(sys.executable).resolve(), mounts.of_program(sys.executable)[1])


def node() -> Runtime:
    program = _real_node(_find("node", _NO_NODE).resolve())
    return Runtime(program, mounts.of_program(str(program))[1])


def npm() -> Runtime:
    """Return npm's script, which `node` runs."""
    script = node().program.parents[1] / "lib/node_modules/npm/bin/npm-cli.js"
    if not script.is_file():
        script = _find("npm", _NO_NODE).resolve()
    if script.name != "npm-cli.js":
        raise FreeholdError(_NO_NODE)
    is_in_system = any(map(script.is_relative_to, mounts.SYSTEM))
    return Runtime(script, [] if is_in_system else [str(script.parents[1])])


def uv() -> Path:
    return _find("uv", _NO_UV).resolve()


def _find(name: str, remedy: str) -> Path:
    # A service's PATH lacks the places where scripts/run and uv's own installer put programs.
    beside = [Path(sys.prefix, "bin"), Path(sys.prefix).parent / ".tools/bin"]
    folders = [*os.get_exec_path(), *map(str, beside), str(Path.home() / ".local/bin")]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return Path(found)
    raise FreeholdError(remedy)


def _real_node(found: Path) -> Path:
    """Return the program itself, where `found` may be a version manager's script."""
    with found.open("rb") as file:
        if found.name == "node" and file.read(4) == b"\x7fELF":
            return found
    return _asked_for_its_path(str(_find("node", _NO_NODE)))


@cache
def _asked_for_its_path(shim: str) -> Path:
    try:
        asking = [shim, "-p", "process.execPath"]
        return Path(subprocess.check_output(asking, text=True, timeout=30).strip())
    except (OSError, subprocess.SubprocessError) as error:
        raise FreeholdError(_NO_NODE) from error
