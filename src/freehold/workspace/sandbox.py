"""Bubblewrap: what a command can see, and how much it can use."""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from freehold.errors import FreeholdError
from freehold.settings import SandboxSettings
from freehold.workspace.files import MOUNT, Workspace

_MIB = 1 << 20
_MAX_PROCESSES = 512
_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/ssl/certs",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust/extracted",
)
_PARENTS = ("/etc", "/etc/ssl", "/etc/pki", "/etc/pki/tls", "/etc/pki/ca-trust")
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf")
_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": str(MOUNT),
    "USER": "agent",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
}
# Bubblewrap arms --die-with-parent some milliseconds in. So the command waits for a word from us,
# and never begins if we were killed or stopped in that gap.
_GATE = 'printf "\\0" && read -r && exec bash -c -- "$0" </dev/null'
_MISSING = "bubblewrap is not installed. Install it (apt install bubblewrap) and restart Freehold."
_BLOCKED = (
    "It needs bubblewrap 0.8 or later, and unprivileged user namespaces. On Ubuntu, allow those "
    "with an AppArmor profile for bwrap; in a container, with its seccomp and AppArmor options "
    "(see docs/sandbox.md). Then restart Freehold."
)


def kill(process: asyncio.subprocess.Process) -> None:
    """End a sandbox. Its process 1 is in this group, and takes all the others with it."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _identity(user: pwd.struct_passwd | None) -> tuple[list[str], list[str]]:
    """Options for bubblewrap, and a command that runs first inside it."""
    if user is None:
        return ["--unshare-user", "--disable-userns", "--uid", "1000", "--gid", "1000"], []
    # That user cannot pass through the home, so root mounts the workspace and then steps down.
    needed = ("CAP_SETUID", "CAP_SETGID", "CAP_DAC_READ_SEARCH")
    ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    return [word for cap in needed for word in ("--cap-add", cap)], [
        "setpriv",
        *ids,
        "--inh-caps=-all",
        "--",
    ]


class Sandbox:
    def __init__(self, home: Path, limits: SandboxSettings) -> None:
        self.limits = limits
        self._home = home
        self._bwrap = shutil.which("bwrap") or ""
        #: Why commands cannot run here, with the remedy.
        self.problem: str | None = "The sandbox has not been tried yet."

    async def probe(self) -> None:
        if not self._bwrap:
            self.problem = f"The shell tool is off: {_MISSING}"
            return
        try:
            with tempfile.TemporaryDirectory() as folder:
                process = await self._spawn(Workspace(Path(folder)), "true", network=False)
                await process.communicate()
            self.problem = None
        except FreeholdError as error:
            self.problem = f"The shell tool is off. {error} {_BLOCKED}"

    def require(self, workspace: Workspace) -> None:
        if problem := self.problem or workspace.refusal:
            raise FreeholdError(problem)

    async def start(
        self, workspace: Workspace, command: str, *, network: bool, descriptors: Sequence[int] = ()
    ) -> asyncio.subprocess.Process:
        self.require(workspace)
        return await self._spawn(workspace, command, network=network, descriptors=descriptors)

    async def _spawn(
        self, workspace: Workspace, command: str, *, network: bool, descriptors: Sequence[int] = ()
    ) -> asyncio.subprocess.Process:
        await asyncio.to_thread(workspace.create)
        memory = self.limits.memory_mib * _MIB
        identity, becoming = _identity(workspace.user)
        process = await asyncio.create_subprocess_exec(
            self._bwrap,
            *("--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
            *("--cap-drop", "ALL", "--hostname", "sandbox", *identity),
            "--die-with-parent",
            *([] if network else ["--unshare-net"]),
            *self._mounts(workspace, network),
            *(
                "--",
                *becoming,
                "prlimit",
                "--core=0",
                f"--nproc={_MAX_PROCESSES}",
                f"--data={memory}",
            ),
            *(f"--fsize={self.limits.file_mib * _MIB}", "--", "bash", "-c", _GATE, command),
            # Bubblewrap stays behind as process 1, where /proc shows its own environment.
            # So it must never have had ours; --clearenv would not be enough.
            env=_ENVIRONMENT,
            pass_fds=descriptors,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # It has no terminal to type into, and is one process group that `kill` can end.
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        try:
            if (first := await process.stdout.read(1)) != b"\0":
                said = (first + await process.stdout.read()).decode(errors="replace").strip()
                raise FreeholdError(f"The sandbox does not start ({said}).")
            process.stdin.write(b"\n")
        finally:
            process.stdin.close()
        return process

    def _mounts(self, workspace: Workspace, network: bool) -> list[str]:
        # Made on the way to a mount, these would be closed to a mapped user.
        mounts = [word for path in _PARENTS for word in ("--dir", path)]
        for path in _SYSTEM + (_NETWORK if network else ()):
            mounts += ["--ro-bind-try", path, path]
            if self._home.is_relative_to(real := Path(path).resolve()):
                cover = str(path / self._home.relative_to(real))
                mounts += ["--tmpfs", cover, "--remount-ro", cover]
        mounts += ["--proc", "/proc", "--dev", "/dev"]
        for path in ("/tmp", "/dev/shm"):
            mounts += [
                "--perms",
                "1777",
                "--size",
                str(self.limits.memory_mib * _MIB // 4),
                "--tmpfs",
                path,
            ]
        mounts += ["--bind", str(workspace.root), str(MOUNT), "--chdir", str(MOUNT)]
        # Both are in memory with no bound on their size.
        return [*mounts, "--remount-ro", "/dev", "--remount-ro", "/"]
