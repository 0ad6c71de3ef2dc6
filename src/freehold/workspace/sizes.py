"""Measure how much of the disk a workspace takes, without following any link."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

#: An entry counts as at least this many bytes, so that a quota also bounds the number of files.
ENTRY_BYTES = 4096

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass
class TreeSize:
    bytes: int = 0
    entries: int = 0
    #: False if a folder was locked, or was moved during the count.
    complete: bool = True
    largest_file: int = 0
    _linked: set[int] = field(default_factory=set, repr=False)

    def add(self, info: os.stat_result) -> None:
        self.entries += 1
        if stat.S_ISREG(info.st_mode):
            self.largest_file = max(self.largest_file, min(info.st_size, info.st_blocks * 512))
        if info.st_nlink != 1 and not stat.S_ISDIR(info.st_mode):
            if info.st_ino in self._linked:
                return
            self._linked.add(info.st_ino)
        self.bytes += max(info.st_blocks * 512, ENTRY_BYTES)


def measure(roots: Iterable[Path], sandboxes: Iterable[int] = ()) -> TreeSize:
    """Count what is under the roots, and deleted files that these sandboxes still hold open."""
    size, devices = TreeSize(), set()
    for root in roots:
        try:
            devices.add(root.lstat().st_dev)
            _add_tree(size, root)
        except FileNotFoundError:
            continue
        except OSError:
            size.complete = False
    for info in _open_files(sandboxes):
        if info.st_nlink == 0 and info.st_dev in devices:
            size.add(info)
    return TreeSize(size.bytes, size.entries, size.complete, size.largest_file)


def _add_tree(size: TreeSize, root: Path) -> None:
    """Count a tree with only one folder open at a time, so that it can be of any depth."""
    here = os.open(root, OPEN_FOLDER)
    try:
        trail = [(os.fstat(here), _add_folder(size, here))]
        while trail:
            if subfolders := trail[-1][1]:
                if (inner := _enter(size, here, subfolders.pop())) is not None:
                    os.close(here)
                    here = inner
                    trail.append((os.fstat(here), _add_folder(size, here)))
                continue
            trail.pop()
            if trail:
                outer = os.open("..", OPEN_FOLDER, dir_fd=here)
                os.close(here)
                here = outer
                # A command has moved the folder, so going up any further could leave the workspace.
                if not os.path.samestat(os.fstat(here), trail[-1][0]):
                    size.complete = False
                    return
    finally:
        os.close(here)


def _enter(size: TreeSize, folder: int, name: str) -> int | None:
    try:
        inner = os.open(name, OPEN_FOLDER, dir_fd=folder)
    except OSError as error:  # It is locked, or a command has removed or replaced it.
        size.complete = size.complete and not isinstance(error, PermissionError)
        return None
    # A folder that can be listed but not searched could not be left again.
    if not os.access(".", os.X_OK, dir_fd=inner):
        os.close(inner)
        size.complete = False
        return None
    return inner


def _add_folder(size: TreeSize, folder: int) -> list[str]:
    """Count the folder's entries, and return the names of those that are folders."""
    subfolders = []
    with os.scandir(folder) as listing:
        for entry in listing:
            with suppress(FileNotFoundError):
                size.add(info := entry.stat(follow_symlinks=False))
                if stat.S_ISDIR(info.st_mode):
                    subfolders.append(entry.name)
    return subfolders


def _open_files(sandboxes: Iterable[int]) -> Iterator[os.stat_result]:
    processes = []
    for pid in sandboxes:
        with suppress(psutil.Error):
            processes += psutil.Process(pid).children(recursive=True)
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                with suppress(OSError):
                    yield descriptor.stat()
