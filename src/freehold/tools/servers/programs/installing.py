"""Install what `npx` or `uvx` would run, once for each machine, into the home's cache.

The installer runs in a sandbox that has the network, and none of the server's folders or secrets.
The server then gets the result read-only, and has no network unless its entry gives it one.
"""

import asyncio
import json
import logging
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from weakref import WeakValueDictionary

from freehold.errors import FreeholdError, Invalid
from freehold.network.egress import Egress
from freehold.network.proxy import Proxy
from freehold.services import Services
from freehold.settings.servers import McpSettings
from freehold.tools.servers.programs import launchers, registries, runtimes
from freehold.tools.servers.programs.launchers import PackageCommand
from freehold.tools.tool import digest_of
from freehold.workspace.files import MOUNT, Workspace
from freehold.workspace.sandbox import PATH, Launch, OpenMount, kill

#: This is told what is going on, in words for a person.
Progress = Callable[[str], object]

MAX_SECONDS = 600
#: Where a sandbox sees what was installed. Python's environments cannot be moved afterwards.
INSTALLED = PurePosixPath("/installed")

_FOLDER = "cache/tool-servers"
_UNUSED_SECONDS = 86_400
_UV = "/installer/uv"
_BUNDLE = "certificates.pem"
_TRUST = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE")
#: What installers say when a registry has no such package, or no such version of it.
_NOT_FOUND = ("E404", "ETARGET", "not found in the package registry", "there is no version of")

_turns = WeakValueDictionary[Path, asyncio.Lock]()

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Installer:
    words: list[str]
    environment: dict[str, str]
    readable: list[str]
    registries: list[str]
    binds: dict[str, str] = field(default_factory=dict)
    npmrc: str = ""


def require_sandbox(services: Services) -> None:
    if problem := services.sandbox.problem:
        raise FreeholdError(
            f"A program from the page runs only in the sandbox, which does not work here. {problem}"
        )


def is_pending(home: Path, settings: McpSettings) -> bool:
    """Return whether this machine has yet to install the server."""
    folder = _folder_for(home, settings)
    return folder is not None and not folder.exists()


async def install(
    services: Services, command: PackageCommand, progress: Progress = log.info
) -> Path:
    """Return the folder that holds the command's packages, once they are installed."""
    require_sandbox(services)
    folder = _folder_of(services.home, command)
    turn = _turns.setdefault(folder, asyncio.Lock())
    async with turn:
        if not folder.exists():
            await asyncio.to_thread(_remove_unused, services)
            progress(f"Installing {command.title}.")
            draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix="draft-"))
            try:
                await _install_into(services, command, draft, progress)
                await asyncio.to_thread(program_in, draft / "result", command)
                with suppress(OSError):  # Another process may have been quicker.
                    (draft / "result").rename(folder)
            finally:
                await asyncio.to_thread(Workspace(draft).delete)
    os.utime(folder)
    return folder


def program_in(folder: Path, command: PackageCommand) -> str:
    """Return the path in the sandbox of the program that the launcher would run."""
    files = Workspace(folder)  # The packages wrote these files, so no link is followed out.
    programs = "node_modules/.bin" if command.launcher == "npx" else "bin"
    names = [entry.name for entry in files.entries(programs)] if files.exists(programs) else []
    if command.launcher == "npx" and not command.program:
        names = _programs_of_npm_package(files)
    wanted = (command.program or command.short_name).partition("@")[0]
    if wanted not in names and (command.program or len(names) != 1):
        offered = f" It has {', '.join(names[:10])}." if names else ""
        raise Invalid(f"{command.title} has no program named {wanted}.{offered}")
    return str(INSTALLED / programs / (wanted if wanted in names else names[0]))


def _programs_of_npm_package(files: Workspace) -> list[str]:
    def manifest(folder: str) -> Any:
        with files.reading(f"{folder}/package.json") as file:
            return json.loads(file.read(1 << 20))

    try:
        (name,) = manifest(".")["dependencies"]
        programs = manifest(f"node_modules/{name}")["bin"]
    except (ValueError, LookupError, TypeError):
        return []
    return [*programs] if isinstance(programs, dict) else [name.rpartition("/")[2]]


def _folder_of(home: Path, command: PackageCommand) -> Path:
    # An environment is tied to the interpreter that made it.
    python = os.path.realpath(sys.executable) if command.launcher == "uvx" else ""
    name = digest_of([command.launcher, command.packages, command.options, python])
    return home / _FOLDER / name[:32]


def _folder_for(home: Path, settings: McpSettings) -> Path | None:
    with suppress(Invalid):  # Starting the server reports this.
        if settings.command and (command := launchers.parse(settings.command)):
            return _folder_of(home, command)
    return None


def _remove_unused(services: Services) -> None:
    """Delete what no server needs, unless a call or a preview may have used it today."""
    (cache := services.home / _FOLDER).mkdir(parents=True, exist_ok=True)
    used = {_folder_for(services.home, entry) for entry in services.settings.mcp.values()}
    for folder in {*cache.iterdir()} - used:
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                Workspace(folder).delete()


def _npm(command: PackageCommand) -> _Installer:
    node, npm, sources = runtimes.node(), runtimes.npm(), registries.of_npm()
    quiet = ("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=http")
    words = [str(node.program), str(npm.program), "install", f"--prefix={INSTALLED}", *quiet]
    return _Installer(
        [*words, "--fetch-retries=1", *command.options, "--", *command.packages],
        {"PATH": f"{node.program.parent}:{PATH}"},
        [*node.readable, *npm.readable],
        [*sources.values()],
        npmrc="".join(f"{key}={url}\n" for key, url in sources.items()),
    )


def _uv(command: PackageCommand) -> _Installer:
    python, indexes = runtimes.python(), registries.of_python()
    environment = {
        "PATH": f"{python.program.parent}:{PATH}:{INSTALLED / 'bin'}",
        "UV_TOOL_DIR": str(INSTALLED / "tools"),
        "UV_TOOL_BIN_DIR": str(INSTALLED / "bin"),
        "UV_PYTHON_INSTALL_DIR": str(INSTALLED / "python"),
        "UV_LINK_MODE": "copy",
        "UV_DEFAULT_INDEX": indexes[-1],
    }
    if indexes[:-1]:
        environment["UV_INDEX"] = " ".join(indexes[:-1])
    # The server cannot write bytecode, and would compile its modules at every start.
    words = [_UV, "tool", "install", "--compile-bytecode", *command.options]
    return _Installer(
        [*words, "--", *command.packages],
        environment,
        [*python.readable],
        indexes,
        binds={_UV: str(runtimes.uv())},
    )


def _prepare(command: PackageCommand, draft: Path) -> _Installer:
    installer = _npm(command) if command.launcher == "npx" else _uv(command)
    for name in ("home", "result"):
        (draft / name).mkdir()
    (draft / "result").chmod(0o755)  # The server may run as another Linux user.
    (draft / "home" / _BUNDLE).write_text(registries.certificates())
    (draft / "home/.npmrc").write_text(installer.npmrc)
    return installer


async def _install_into(
    services: Services, command: PackageCommand, draft: Path, progress: Progress
) -> None:
    async def note(host: str, port: int, addresses: list[str]) -> None:
        verb = "reached" if addresses else "was refused"
        log.info("Installing %s %s %s:%d.", command.title, verb, host, port)

    installer = await asyncio.to_thread(_prepare, command, draft)
    allowed = [*services.settings.network.allow_hosts, *registries.hosts_of(installer.registries)]
    result = os.open(draft / "result", os.O_PATH)
    with closing(Proxy(Egress(allowed), note)) as proxy, ExitStack() as stack:
        stack.callback(os.close, result)
        launch = Launch(
            ["bash", "-c", 'umask 022 && exec "$0" "$@"', *installer.words],
            proxy=proxy,
            binds=installer.binds,
            open_mounts=[OpenMount(result, str(INSTALLED), is_writable=True)],
            environment=installer.environment | dict.fromkeys(_TRUST, str(MOUNT / _BUNDLE)),
            readable=installer.readable,
        )
        process = await services.sandbox.start(Workspace(draft / "home"), launch)
        try:
            said = await asyncio.wait_for(_follow(process, command, progress), MAX_SECONDS)
        except TimeoutError:
            late = f"Installing {command.title} took over {MAX_SECONDS // 60} minutes."
            raise FreeholdError(late) from None
        finally:
            if process.returncode is None:
                kill(process)
                await process.communicate()
    if not process.returncode:
        return
    if any(sign in said for sign in _NOT_FOUND):
        raise Invalid(f"The registry has no {command.title}, or not all that it needs: {said}")
    raise FreeholdError(f"Installing {command.title} failed: {' '.join([*proxy.refusals, said])}")


async def _follow(
    process: asyncio.subprocess.Process, command: PackageCommand, progress: Progress
) -> str:
    """Report the installer's progress until it ends, and return the last that it said."""
    assert process.stdout
    last, fetched, rest = deque[str](maxlen=12), 0, b""
    while chunk := await process.stdout.read(1 << 16):
        *lines, rest = (rest[-1000:] + chunk).split(b"\n")
        for line in (" ".join(line.decode(errors="replace").split())[:200] for line in lines):
            if line.startswith("npm http"):
                fetched += 1
                if fetched % 50 == 0:
                    progress(f"Installing {command.title}. Fetched {fetched} files.")
            elif line.startswith(("Resolved", "Downloading", "Prepared", "Installed")):
                progress(f"Installing {command.title}. {line}.")
            elif line and "A complete log" not in line:
                last.append(line.removeprefix("npm error").strip())
    await process.wait()
    return " ".join(last)[:600]
