"""What of the machine's files a sandbox sees."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from freehold.errors import FreeholdError

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime"),
    *("/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust/extracted"),
)
NAME_SERVICE = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf")

_OF_A_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg")
_MAX_LINKS = 20


def options(
    home: Path, readable: Sequence[str], writable: Sequence[str], scratch_bytes: int
) -> list[str]:
    """For bubblewrap. Where a path holds Freehold's home, that part is covered."""
    words = ["--proc", "/proc", "--dev", "/dev"]
    for path in ("/tmp", "/dev/shm"):
        words += ["--perms", "1777", "--size", str(scratch_bytes), "--tmpfs", path]
    covers = []
    for path in sorted({*readable, *writable}):
        # Made on the way to the mount, these would be closed to a mapped user.
        words += [word for parent in Path(path).parents[-2::-1] for word in ("--dir", str(parent))]
        words += ["--bind" if path in writable else "--ro-bind-try", path, path]
        if home.is_relative_to(real := Path(path).resolve()):
            covers.append(str(path / home.relative_to(real)))
            words += ["--tmpfs", covers[-1]]
    return words + [word for cover in covers for word in ("--remount-ro", cover)]


def of_program(program: str) -> tuple[str, list[str]]:
    """Where a program is, and the paths that it needs beyond the system's."""
    if (found := shutil.which(program)) is None:
        raise FreeholdError(f"The program {program} was not found.")
    paths = []
    for file in _with_interpreter(Path(found).absolute()):
        for step in _links(file):
            # Not the whole prefix, which for ~/bin/tool would be someone's home folder.
            beside = [step.parents[1] / name for name in _OF_A_PREFIX if step.parent.name == "bin"]
            paths += beside or [step]
    inside = [path for path in paths if not any(map(path.is_relative_to, SYSTEM))]
    outermost = [path for path in inside if not any(parent in inside for parent in path.parents)]
    return str(Path(found).absolute()), [str(path) for path in outermost]


def _with_interpreter(file: Path) -> Iterator[Path]:
    yield file
    with file.open("rb") as content:
        first = content.readline(1024)
    if first.startswith(b"#!"):
        for word in os.fsdecode(first[2:]).split():
            if found := shutil.which(word):
                yield Path(found)


def _links(path: Path) -> Iterator[Path]:
    for _ in range(_MAX_LINKS):
        yield path
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent / path.readlink()))
