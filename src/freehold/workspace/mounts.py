"""Decide which of the machine's files a sandbox can see."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from freehold.errors import FreeholdError

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime"),
    # These hold the public certificates on Debian, Arch and Fedora, but no private keys.
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ca-certificates/extracted"),
    *("/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust/extracted"),
)
NAME_SERVICE = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf")

_PREFIX_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg")
_MAX_LINKS = 20


def options(
    home: Path, readable: Sequence[str], writable: Sequence[str], scratch_bytes: int
) -> list[str]:
    """Return bubblewrap's mount options. If a mounted path contains the home, that is hidden."""
    args = ["--proc", "/proc", "--dev", "/dev"]
    for path in ("/tmp", "/dev/shm"):
        args += ["--perms", "1777", "--size", str(scratch_bytes), "--tmpfs", path]
    hidden = []
    for path in sorted({*readable, *writable}):
        args += parent_options(path)
        args += ["--bind" if path in writable else "--ro-bind-try", path, path]
        if home.is_relative_to(real := Path(path).resolve()):
            hidden.append(str(path / home.relative_to(real)))
            args += ["--tmpfs", hidden[-1]]
    return args + [arg for folder in hidden for arg in ("--remount-ro", folder)]


def parent_options(path: str) -> list[str]:
    """If bubblewrap created a mount's parents implicitly, a mapped user could not enter them."""
    return [arg for parent in Path(path).parents[-2::-1] for arg in ("--dir", str(parent))]


def of_program(program: str) -> tuple[str, list[str]]:
    """Return a program's path, and the paths outside the system's that it needs mounted."""
    if (found := shutil.which(program)) is None:
        raise FreeholdError(f"The program {program} was not found.")
    paths = []
    for file in _with_interpreter(Path(found).absolute()):
        for step in _links(file):
            # Mount only parts of the prefix, since that of ~/bin/tool is someone's home folder.
            beside = [step.parents[1] / name for name in _PREFIX_PARTS if step.parent.name == "bin"]
            paths += beside or [step]
    inside = [path for path in paths if not any(map(path.is_relative_to, SYSTEM))]
    outermost = [path for path in inside if not any(parent in inside for parent in path.parents)]
    return str(Path(found).absolute()), [str(path) for path in outermost]


def _with_interpreter(file: Path) -> Iterator[Path]:
    yield file
    with file.open("rb") as content:
        first = content.readline(1024)
    if first.startswith(b"#!"):
        for arg in os.fsdecode(first[2:]).split():
            if found := shutil.which(arg):
                yield Path(found)


def _links(path: Path) -> Iterator[Path]:
    for _ in range(_MAX_LINKS):
        yield path
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent / path.readlink()))
