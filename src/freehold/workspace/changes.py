"""Find out which files of a workspace changed, by comparing it before and after.

The comparison follows no link, and gives up on a workspace with very many files. It goes by each
file's size and times. Small files are hashed too, so writing the same content is no change.
"""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from freehold.errors import FreeholdError
from freehold.workspace.files import Workspace
from freehold.workspace.sizes import OPEN_FOLDER

MAX_FILES = 20_000

_IGNORED = frozenset(
    {".freehold", ".git", ".cache", ".npm", ".venv", "node_modules", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
_MAX_DEPTH = 32
_HASHED_FILE_BYTES, _HASHED_BYTES, _HASHED_FILES = 4 << 20, 16 << 20, 300


@dataclass(frozen=True)
class _FileVersion:
    size: int
    mode: int
    inode: int
    #: A program can set a file's modification time back, but not this one.
    changed_ns: int


@dataclass(frozen=True)
class Changes:
    created: list[str]
    changed: list[str]
    removed: list[str]


class WorkspaceSnapshot:
    """The state of a workspace's files at one moment, to compare with later."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._versions = _versions(workspace)
        self._digests: dict[str, bytes | None] = {}
        # The files that changed last are the likeliest to be written again.
        latest = sorted((self._versions or {}).items(), key=lambda item: -item[1].changed_ns)
        budget = _HASHED_BYTES
        for path, version in latest[:_HASHED_FILES]:
            if version.size <= min(budget, _HASHED_FILE_BYTES):
                self._digests[path] = _digest(workspace, path)
                budget -= version.size

    def changes(self) -> Changes | None:
        """Return what has changed since the snapshot, or None if there are too many files."""
        before = self._versions
        if before is None or (after := _versions(self._workspace)) is None:
            return None
        kept = sorted(before.keys() & after.keys())
        return Changes(
            _names(sorted(after.keys() - before.keys())),
            _names([path for path in kept if self._differs(path, before[path], after[path])]),
            _names(sorted(before.keys() - after.keys())),
        )

    def _differs(self, path: str, old: _FileVersion, new: _FileVersion) -> bool:
        if (old.size, old.mode) != (new.size, new.mode):
            return True
        if old == new:
            return False
        digest = self._digests.get(path)
        return digest is None or digest != _digest(self._workspace, path)


def file_paths(workspace: Workspace, limit: int) -> list[str]:
    """Return up to `limit` paths of files that are not hidden, the shallowest first."""
    paths = [path for path in _versions(workspace) or () if "/." not in f"/{path}"]
    return _names(sorted(paths, key=lambda path: (path.count("/"), path))[:limit])


def _versions(workspace: Workspace) -> dict[str, _FileVersion] | None:
    versions = {}
    for count, (path, info) in enumerate(_walk(str(workspace.root), None, "")):
        if count >= MAX_FILES:
            return None
        if not stat.S_ISDIR(info.st_mode):
            versions[path] = _FileVersion(info.st_size, info.st_mode, info.st_ino, info.st_ctime_ns)
    return versions


def _walk(name: str, parent: int | None, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    try:
        folder = os.open(name, OPEN_FOLDER, dir_fd=parent)
    except OSError:  # It is not there yet, or a command has removed, locked or replaced it.
        return
    try:
        with os.scandir(folder) as listing:
            for entry in listing:
                if entry.name in _IGNORED:
                    continue
                with suppress(OSError):
                    info = entry.stat(follow_symlinks=False)
                    yield prefix + entry.name, info
                    if stat.S_ISDIR(info.st_mode) and prefix.count("/") < _MAX_DEPTH:
                        yield from _walk(entry.name, folder, f"{prefix}{entry.name}/")
    finally:
        os.close(folder)


def _digest(workspace: Workspace, path: str) -> bytes | None:
    with suppress(FreeholdError), workspace.reading(path) as file:
        return hashlib.sha256(file.read(_HASHED_FILE_BYTES + 1)).digest()
    return None


def _names(paths: list[str]) -> list[str]:
    """Return the paths as text that can be stored, since a file's name need not be UTF-8."""
    return [os.fsencode(path).decode(errors="replace") for path in paths]
