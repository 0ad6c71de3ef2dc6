"""Find the operator's files that a home has of its own."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from freehold.errors import FreeholdError
from freehold.policy import files as policy_files
from freehold.settings import SETTINGS_FILE, sharing

#: Skills, brand packs and the documents that the settings name are left out past these sizes.
MAX_FILE_MIB, MAX_TOTAL_MIB = 32, 256

#: The files in these folders apply as soon as they change. The others are read at the start.
_LIVE_FOLDERS = ("policies", "schedules", "skills", "assets")


@dataclass(frozen=True)
class OwnFile:
    #: The file, or the content that stands for it.
    source: Path | bytes
    digest: str
    is_executable: bool = False

    @classmethod
    def of_text(cls, text: str) -> "OwnFile":
        return cls(text.encode(), hashlib.sha256(text.encode()).hexdigest())

    def read(self) -> bytes:
        content = self.source.read_bytes() if isinstance(self.source, Path) else self.source
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise FreeholdError("One of the operator's files changed while it was read. Try again.")
        return content


def is_live(name: str) -> bool:
    return name.partition("/")[0] in _LIVE_FOLDERS


class OwnFiles:
    def __init__(self, home: Path) -> None:
        self._home = home
        #: The files that were too large or unreadable, at the last look.
        self.left_out: set[str] = set()

    @cached_property
    def settings(self) -> dict[str, Any]:
        return sharing.read(self._home / SETTINGS_FILE)

    @cached_property
    def at_start(self) -> dict[str, OwnFile]:
        """The files that are read only at the start, by their paths in the home."""
        import tomlkit

        home, shared = self._home, sharing.for_other_homes(self.settings)
        paths = [*home.glob("instructions.md"), *sorted(home.glob("agents/[!.]*.md"))]
        found = {self._name(path): _own_file(path) for path in paths}
        if shared:
            found[SETTINGS_FILE] = OwnFile.of_text(tomlkit.dumps(shared))
        return found | self._within_limits([home / name for name in sharing.files_named(shared)])

    def live(self) -> dict[str, OwnFile]:
        home = self._home
        policies = policy_files.valid_files(home).items()
        found = {f"{policy_files.FOLDER}/{name}": OwnFile.of_text(text) for name, text in policies}
        found |= {self._name(path): _schedule(path) for path in _schedules_in(home / "schedules")}
        packs = sorted([*home.glob("skills/[!.]*"), *home.glob("assets/[!.]*")])
        return found | self._within_limits([path for pack in packs for path in _files_of(pack)])

    def are_any(self) -> bool:
        """Return whether the home has more than the settings of its own machine."""
        others = self.at_start.keys() - {SETTINGS_FILE}
        return bool(others or self.live() or sharing.is_for_all_machines(self.settings))

    def _within_limits(self, paths: list[Path]) -> dict[str, OwnFile]:
        found, room = {}, MAX_TOTAL_MIB << 20
        for path in paths:
            name = self._name(path)
            with suppress(OSError):
                size = path.stat().st_size
                if name.isprintable() and size <= min(room, MAX_FILE_MIB << 20):
                    found[name], room = _own_file(path), room - size
        self.left_out = (self.left_out | {*map(self._name, paths)}) - found.keys()
        self.left_out = {name for name in self.left_out if (self._home / name).exists()}
        return found

    def _name(self, path: Path) -> str:
        return path.relative_to(self._home).as_posix()


def _schedules_in(folder: Path) -> list[Path]:
    # Unlike glob, this fails on a folder that cannot be read, and does not find it empty.
    paths = folder.iterdir() if folder.exists() else ()
    return [path for path in paths if path.suffix.lower() == ".md" and path.name[0] != "."]


def _schedule(path: Path) -> OwnFile:
    try:
        return _own_file(path)
    except OSError:
        # A missing file deletes its schedule, while an empty one keeps its last definition.
        return OwnFile.of_text("")


def _files_of(pack: Path) -> Iterator[Path]:
    """Yield the files of a skill or a brand pack. A sandbox cannot follow a link out of one."""
    real = Path(os.path.realpath(pack))
    for folder, inside, names in os.walk(pack):
        inside[:] = sorted({*inside} - {".git"})
        for path in (Path(folder, name) for name in sorted(names)):
            leads_out = path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(real)
            if path.is_file() and (path == pack / "SKILL.md" or not leads_out):
                yield path


def _own_file(path: Path) -> OwnFile:
    info = path.stat()
    digest = _digest(path, (info.st_ino, info.st_size, info.st_ctime_ns))
    return OwnFile(path, digest, bool(info.st_mode & 0o100))


@lru_cache(maxsize=50_000)
def _digest(path: Path, state: object) -> str:
    """`state` is only a part of the cache's key, so that edits are seen."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
