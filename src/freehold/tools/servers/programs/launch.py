"""Decide what a tool server's program gets in its sandbox."""

import asyncio
import logging
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from freehold.errors import Invalid
from freehold.home import resolve_path
from freehold.network.proxy import Proxy
from freehold.services import Services
from freehold.settings.page import overlap
from freehold.settings.servers import VARIABLE_NAME, McpSettings, path_named_by, whole_path
from freehold.tools.servers import host_paths
from freehold.tools.servers.programs import installing, launchers, runtimes
from freehold.workspace import mounts
from freehold.workspace.files import MOUNT
from freehold.workspace.sandbox import PATH, Launch, OpenMount

_NOT_MOUNTED = ("/proc", "/dev", "/sys")
# Bubblewrap itself runs with the launch's environment, outside the sandbox, where a variable such
# as LD_PRELOAD would run the page's code. So the variables get their real names only inside.
_PREFIX = "FREEHOLD_GIVEN_"
_RENAME = (
    f'for _it in "${{!{_PREFIX}@}}"; do export "${{_it#{_PREFIX}}}=${{!_it}}"; unset "$_it"; done; '
    'exec "$0" "$@"'
)
# Git refuses a repository of another Linux user, against harm that the sandbox prevents anyway.
_GIT = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}

log = logging.getLogger(__name__)


@asynccontextmanager
async def launching(
    name: str, settings: McpSettings, environment: dict[str, str], services: Services
) -> AsyncIterator[Launch]:
    """Yield the server's launch, which is good until the block ends."""

    async def note(host: str, port: int, addresses: list[str]) -> None:
        verb = "reached" if addresses else "was refused"
        log.info("The tool server %s %s %s:%d.", name, verb, host, port)

    with ExitStack() as descriptors:
        if settings.is_stored:
            launch = await _of_stored(settings, environment, services, descriptors)
        else:
            launch = _of_file(settings, environment, services.home)
        proxy = Proxy(services.egress, note) if settings.network == "public" else None
        yield replace(launch, proxy=proxy, keeps_stdin_open=True)


def find_program(given: str) -> tuple[str, list[str], list[str]]:
    """Return a stored entry's program, the runtime's paths that it needs, and its own paths."""
    if given == "node":
        node = runtimes.node()
        return str(node.program), [*node.readable], []
    if given in ("python", "python3") and not shutil.which(given):
        given = sys.executable
    if "/" in given and not given.startswith(("/", "~")):
        raise Invalid(f"Give the whole path of the program {given}, starting with a slash.")
    found = shutil.which(os.path.expanduser(given))  # noqa: PTH111
    if not found or not Path(found).is_file():
        raise Invalid(f"The program {given} was not found on Freehold's machine.")
    program, needed = mounts.of_program(os.path.normpath(found))
    python = runtimes.python().readable
    own = [path for path in needed if not _is_within(path, python) and Path(path).exists()]
    return program, [*python] if {*needed} & {*python} else [], own


def _of_file(settings: McpSettings, environment: dict[str, str], home: Path) -> Launch:
    """The operator's program can read itself, its path arguments and its mounts."""
    first, *arguments = settings.command or []
    program, readable = mounts.of_program(str(resolve_path(home, first)) if "/" in first else first)
    search = [path for path in readable if path.endswith("/bin")]
    for number, word in enumerate(arguments):
        with suppress(OSError, RuntimeError):  # Most arguments are no path at all.
            path = resolve_path(home, word)
            named = path.is_file() or (word[:1] in ("/", "~") and path.is_dir() and path.name)
            if named and not _is_within(str(path), _NOT_MOUNTED):
                arguments[number] = str(path)
                readable.append(str(path))
    return Launch(
        [program, *arguments],
        host_network=settings.network == "host",
        environment={"PATH": ":".join([*search, PATH])} | environment,
        readable=[*readable, *(str(resolve_path(home, path)) for path in settings.mounts)],
        writable=[str(resolve_path(home, path)) for path in settings.writable],
    )


async def _of_stored(
    settings: McpSettings, environment: dict[str, str], services: Services, descriptors: ExitStack
) -> Launch:
    """A program from the page gets a runtime, its packages, and paths under the roots."""
    installing.require_sandbox(services)
    assert settings.command
    open_mounts, own_paths = [], list[str]()
    if package := launchers.parse(settings.command):
        folder = await installing.install(services, package)
        runtime = await asyncio.to_thread(
            runtimes.node if package.launcher == "npx" else runtimes.python
        )
        program, arguments = installing.program_in(folder, package), package.arguments
        readable, search = [*runtime.readable], [str(runtime.program.parent)]
        descriptors.callback(os.close, installed := os.open(folder, os.O_PATH))
        open_mounts.append(OpenMount(installed, str(installing.INSTALLED)))
    else:
        program, readable, own_paths = await asyncio.to_thread(find_program, settings.command[0])
        arguments, search = settings.command[1:], [str(Path(program).parent)]
    named = [path for word in arguments if (path := _existing_path(word))]
    for path, is_writable in _outermost(settings, [*own_paths, *named]).items():
        opening = host_paths.opened(services, path, is_writable=is_writable)
        open_mounts.append(OpenMount(descriptors.enter_context(opening), path, is_writable))
    plain = {name: _with_home(text) for name, text in settings.env.items() if isinstance(text, str)}
    given = {"PATH": ":".join([*search, PATH])} | _GIT | environment | plain
    return Launch(
        ["bash", "-c", _RENAME, program, *(_expanded(word, environment) for word in arguments)],
        open_mounts=open_mounts,
        environment={_PREFIX + name: value for name, value in given.items()},
        readable=readable,
    )


def _existing_path(argument: str) -> str | None:
    path = path_named_by(argument)
    return path if path and os.path.lexists(path) else None


def _outermost(settings: McpSettings, also_read: Sequence[str]) -> dict[str, bool]:
    """Return each path to mount, and whether it is writable.

    No mount may lie inside another, since bubblewrap would follow links on its way there.
    """
    writable, readable = [*map(whole_path, settings.writable)], [*map(whole_path, settings.mounts)]
    readable += [path for path in map(whole_path, also_read) if not _is_within(path, writable)]
    for path in readable:
        if other := next((one for one in writable if overlap(Path(path), Path(one))), None):
            raise Invalid(f"{path} and {other} overlap, so give both the same access.")
    paths = {*readable, *writable}
    for path in paths:
        if _is_within(path, [*_NOT_MOUNTED, str(MOUNT), str(installing.INSTALLED)]):
            raise Invalid(f"{path} cannot be given to a program, as the sandbox uses that path.")
    return {p: p in writable for p in sorted(paths) if not _is_within(p, [*paths - {p}])}


def _expanded(argument: str, environment: dict[str, str]) -> str:
    """Fill in `~`, and `${NAME}` from the entry's environment, where a secret can be kept."""
    argument = _with_home(argument)
    return re.sub(rf"\$\{{({VARIABLE_NAME})\}}", lambda it: environment.get(it[1], it[0]), argument)


def _with_home(word: str) -> str:
    """A path is mounted where it is on the machine, and in the sandbox `~` is another folder."""
    if not path_named_by(word):
        return word
    return re.sub(r"^(--?[\w-]+=)?~", lambda it: f"{it[1] or ''}{Path.home()}", word)


def _is_within(path: str, folders: Sequence[str]) -> bool:
    return any(map(Path(path).is_relative_to, folders))
