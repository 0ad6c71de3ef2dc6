"""Run programs under bubblewrap, which limits what they can see and how much they can use."""

import asyncio
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import psutil

from freehold.distribution import install_command
from freehold.errors import FreeholdError
from freehold.settings import SandboxSettings
from freehold.workspace import mounts
from freehold.workspace.files import MOUNT, Workspace
from freehold.workspace.watch import PROGRAM, SpaceWatch

PATH = "/usr/local/bin:/usr/bin:/bin"
#: The port on the sandbox's own loopback interface on which its proxy listens.
PROXY_PORT = 3128

_MIB = 1 << 20
_MAX_PROCESSES = 512
_ENVIRONMENT = {
    "PATH": PATH,
    "HOME": str(MOUNT),
    "USER": "agent",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
}
_PROXIED = {
    spelling: f"http://127.0.0.1:{PROXY_PORT}"
    for name in ("http_proxy", "https_proxy", "all_proxy")
    for spelling in (name, name.upper())
} | {"NODE_USE_ENV_PROXY": "1"}
# Bubblewrap arms --die-with-parent only after some milliseconds. So the command waits for a line
# from Freehold, and never starts if Freehold was killed or stopped in that gap.
_GATE = 'printf "\\0" && read -r && exec "$0" "$@"'
_BLOCKED_ADVICE = (
    "It needs bubblewrap 0.8 or later, and unprivileged user namespaces. On Ubuntu, allow those "
    "with an AppArmor profile for bwrap; in a container, with its seccomp and AppArmor options "
    "(see docs/sandbox.md). Then restart Freehold."
)


class SandboxProxy(Protocol):
    """A proxy that serves the one socket through which a sandbox can reach the network."""

    #: The reasons for which it has refused connections, in order.
    refusals: dict[str, None]

    async def serve(self, listener: socket.socket) -> None: ...

    def close(self) -> None: ...


class OpenMount(NamedTuple):
    """A file or folder that is mounted by its descriptor, so that no link can be swapped in."""

    descriptor: int
    at: str
    is_writable: bool = False

    @property
    def options(self) -> list[str]:
        kind = "--bind-fd" if self.is_writable else "--ro-bind-fd"
        return [*mounts.parent_options(self.at), kind, str(self.descriptor), self.at]


@dataclass(frozen=True)
class Launch:
    """A program, and what it gets beyond its workspace and the system's files."""

    words: Sequence[str]
    #: Without a proxy, the program has no network.
    proxy: SandboxProxy | None = None
    descriptors: Sequence[int] = ()
    #: Host folders to mount read-only, keyed by their path inside the sandbox.
    binds: Mapping[str, str] = field(default_factory=dict)
    open_mounts: Sequence[OpenMount] = ()
    #: The fields below are only for programs that the operator chose.
    host_network: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    #: Whether stdin stays open and stderr gets a pipe of its own.
    keeps_stdin_open: bool = False
    processes: int = _MAX_PROCESSES
    #: The largest file that it may write, where that is less than `sandbox.file_mib`.
    file_bytes: int | None = None

    @classmethod
    def shell(cls, line: str, **more: Any) -> Self:
        return cls(["bash", "-c", 'exec bash -c -- "$0" </dev/null', line], **more)


def kill(process: asyncio.subprocess.Process) -> None:
    """Kill a sandbox. Its process 1 is in this process group, and all the others die with it."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def kill_with_reason(process: asyncio.subprocess.Process, reason: str) -> None:
    """Kill a sandbox after writing `reason` to its stderr, whose last line callers report."""
    with suppress(OSError):
        errors = os.open(f"/proc/{process.pid}/fd/2", os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(errors, f"\n{reason}\n".encode())
        finally:
            os.close(errors)
    kill(process)


async def watched(
    workspace: Workspace, start: Callable[[], Awaitable[asyncio.subprocess.Process]]
) -> asyncio.subprocess.Process:
    """Start a process that writes to the workspace, and end it if it runs out of space."""
    if workspace.meter is None:
        return await start()
    watch = await SpaceWatch.prepare(workspace.meter, PROGRAM)
    process = await start()
    reason = "It ran out of space."
    watch.follow(process, lambda: kill_with_reason(process, f"{reason} {watch.limit.advice}"))
    return process


def _identity(user: pwd.struct_passwd | None) -> tuple[list[str], list[str]]:
    """Return bubblewrap's options for the user, and the command that switches to that user."""
    if user is None:
        return ["--unshare-user", "--disable-userns", "--uid", "1000", "--gid", "1000"], []
    # A mapped user cannot enter the home, so root mounts the workspace and then drops privileges.
    needed = ("CAP_SETUID", "CAP_SETGID", "CAP_DAC_READ_SEARCH")
    ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    options = [word for cap in needed for word in ("--cap-add", cap)]
    return options, ["setpriv", *ids, "--inh-caps=-all", "--"]


class Sandbox:
    def __init__(self, home: Path, limits: SandboxSettings) -> None:
        self.limits = limits
        self._home = home
        self._bwrap = shutil.which("bwrap") or ""
        #: Why commands cannot run here, with the remedy.
        self.problem: str | None = "The sandbox has not been tried yet."

    async def probe(self) -> None:
        if not self._bwrap:
            self.problem = (
                "The shell tool is off: bubblewrap is not installed. Install it "
                f"({install_command('bubblewrap')}) and restart Freehold."
            )
            return
        try:
            with tempfile.TemporaryDirectory() as folder:
                process = await self._spawn(Workspace(Path(folder)), Launch(["true"]))
                await process.communicate()
            self.problem = None
        except FreeholdError as error:
            self.problem = f"The shell tool is off. {error} {_BLOCKED_ADVICE}"

    def require(self, workspace: Workspace) -> None:
        if problem := self.problem or workspace.refusal:
            raise FreeholdError(problem)

    async def start(self, workspace: Workspace, launch: Launch) -> asyncio.subprocess.Process:
        """Start a program, and end it if it runs out of space. The caller closes its proxy."""
        return await watched(workspace, partial(self.start_unwatched, workspace, launch))

    async def start_unwatched(
        self, workspace: Workspace, launch: Launch
    ) -> asyncio.subprocess.Process:
        """Start a program for a caller that watches its use of space itself."""
        self.require(workspace)
        return await self._spawn(workspace, launch)

    async def _spawn(self, workspace: Workspace, launch: Launch) -> asyncio.subprocess.Process:
        await asyncio.to_thread(workspace.create)
        process = await asyncio.create_subprocess_exec(
            *self._command_line(workspace, launch),
            # Bubblewrap stays behind as process 1, where /proc shows its own environment.
            # So it must never have had ours; --clearenv would not be enough.
            env={**_ENVIRONMENT, **(_PROXIED if launch.proxy else {}), **launch.environment},
            pass_fds=[*launch.descriptors, *(mount.descriptor for mount in launch.open_mounts)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if launch.keeps_stdin_open else subprocess.STDOUT,
            # It has no terminal to type into, and is one process group that `kill` can end.
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        try:
            if (first := await process.stdout.read(1)) != b"\0":
                output = first + await (process.stderr or process.stdout).read()
                reason = output.decode(errors="replace").strip()
                if "Unknown option" in reason and "bind-fd" in reason:
                    reason = "this needs bubblewrap 0.10 or later, so update that package"
                raise FreeholdError(f"The sandbox does not start ({reason}).")
            if launch.proxy:
                await launch.proxy.serve(await asyncio.to_thread(_listen_inside, process.pid))
            process.stdin.write(b"\n")
        except BaseException:
            process.stdin.close()
            raise
        if not launch.keeps_stdin_open:
            process.stdin.close()
        return process

    def _command_line(self, workspace: Workspace, launch: Launch) -> list[str]:
        memory = self.limits.memory_mib * _MIB
        largest = self.limits.file_mib * _MIB
        if launch.file_bytes is not None:
            largest = min(largest, launch.file_bytes)
        identity, switch_user = _identity(workspace.user)
        names = mounts.NAME_SERVICE if launch.host_network else ()
        readable = [*mounts.SYSTEM, *names, *launch.readable]
        return [
            self._bwrap,
            *("--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
            *("--cap-drop", "ALL", "--hostname", "sandbox", *identity, "--die-with-parent"),
            *([] if launch.host_network else ["--unshare-net"]),
            *("--bind", str(workspace.root), str(MOUNT), "--chdir", str(MOUNT)),
            *mounts.options(self._home, readable, launch.writable, memory // 4),
            *(
                word
                for at, path in launch.binds.items()
                for word in ("--dir", str(Path(at).parent), "--ro-bind-try", path, at)
            ),
            *(word for mount in launch.open_mounts for word in mount.options),
            # Both are in memory with no bound on their size.
            *("--remount-ro", "/dev", "--remount-ro", "/"),
            *("--", *switch_user, "prlimit", "--core=0", f"--nproc={launch.processes}"),
            *(f"--data={memory}", f"--fsize={largest}"),
            *("--", "bash", "-c", _GATE, *launch.words),
        ]


def _listen_inside(bwrap: int) -> socket.socket:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        try:
            numbers = psutil.Process(bwrap).children()[0].pid, PROXY_PORT, theirs.fileno()
        except (psutil.Error, IndexError) as error:
            raise FreeholdError("The sandbox ended before its command began.") from error
        script = [sys.executable, "-IS", str(Path(__file__).with_name("listener.py"))]
        done = subprocess.run(
            [*script, *map(str, numbers)], pass_fds=numbers[2:], capture_output=True, text=True
        )
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise FreeholdError(f"The sandbox cannot be given a network ({reason}).")
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


async def read_tail(stream: asyncio.StreamReader | None, size: int = 1) -> bytes:
    """Read a pipe to its end, so that its writer is not blocked, and return the last bytes."""
    assert stream
    kept = b""
    while chunk := await stream.read(1 << 16):
        kept = (kept + chunk)[-size:]
    return kept
