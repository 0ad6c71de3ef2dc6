"""List a workspace's files. An agent controls every name, so no link is followed."""

import errno
import logging
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from freehold.machines.manifest import PART_BYTES, ZEROS, Entry, Tree
from freehold.workspace.sizes import TreeSize

MAX_DEPTH = 200

#: For each file, a text that changes whenever the file does.
Stamps = dict[str, str]

log = logging.getLogger(__name__)


def stamp_of(info: os.stat_result) -> str:
    # A program can set a file's modification time back, but not the time of its last change.
    return f"{info.st_ino} {info.st_size} {info.st_ctime_ns}"


@contextmanager
def opened(folder: int, name: str, needs: int) -> Iterator[tuple[int, os.stat_result]]:
    """Open a file or a folder, even one from which a command has taken the permissions `needs`."""
    found = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        info, itself = os.fstat(found), Path(f"/proc/self/fd/{found}")
        if not (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)):
            raise FileNotFoundError(name)  # A link or a pipe has just taken its place.
        if is_locked := info.st_mode & needs != needs and os.geteuid() != 0:
            itself.chmod(stat.S_IMODE(info.st_mode) | needs)
        handle = os.open(itself, os.O_RDONLY)
    finally:
        os.close(found)
    try:
        yield handle, info
    finally:
        if is_locked:
            os.fchmod(handle, stat.S_IMODE(info.st_mode))
        os.close(handle)


@dataclass
class Scan:
    """One pass over a workspace. Only the files that have changed since the last one are read."""

    earlier: Tree
    earlier_stamps: Stamps
    #: This is given each part that is read, and returns its digest.
    keep: Callable[[bytes], str]
    #: The disk's own time. A file of the same tick can change again without a new stamp.
    began_ns: int
    tree: Tree = field(default_factory=dict)
    stamps: Stamps = field(default_factory=dict)
    size: TreeSize = field(default_factory=TreeSize)
    _first_names: dict[int, str] = field(default_factory=dict)

    def add_all(self, parent: Path, names: Sequence[str]) -> None:
        with suppress(FileNotFoundError):
            folder = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
            try:
                for name in names:
                    self._add(folder, name, name)
            finally:
                os.close(folder)
        if self.tree.keys() <= {*names}:
            self.tree.clear()  # A workspace without files is the same as none.

    def _add(self, folder: int, name: str, path: str) -> None:
        try:
            info = os.lstat(name, dir_fd=folder)
            if "/" in path:
                self.size.add(info)
            if stat.S_ISLNK(info.st_mode):
                self.tree[path] = Entry("link", target=os.readlink(name, dir_fd=folder))
            elif stat.S_ISDIR(info.st_mode):
                self._add_folder(folder, name, path)
            elif stat.S_ISREG(info.st_mode):
                self._add_file(folder, name, path, info)
        except OSError as error:
            # A running command has removed it, or has put something else in its place.
            if error.errno not in (None, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EINVAL):
                raise

    def _add_folder(self, parent: int, name: str, path: str) -> None:
        if path.count("/") > MAX_DEPTH:
            log.warning("A folder is over %d deep, so it stays on this machine.", MAX_DEPTH)
            return
        with opened(parent, name, 0o500) as (folder, info):
            inside = sorted(os.listdir(folder))  # noqa: PTH208
            self.tree[path] = Entry("folder", info.st_mode & 0o777)
            for inner in inside:
                self._add(folder, inner, f"{path}/{inner}")

    def _add_file(self, folder: int, name: str, path: str, info: os.stat_result) -> None:
        if info.st_nlink > 1 and info.st_ino in self._first_names:
            self.tree[path] = Entry("twin", target=self._first_names[info.st_ino])
            return
        if self.earlier_stamps.get(path) == stamp_of(info):
            self.tree[path] = self.earlier[path]
        else:
            with opened(folder, name, 0o400) as (file, info):
                parts = tuple(self._parts(file, info.st_size))
            mode = info.st_mode & 0o777
            self.tree[path] = Entry("file", mode, info.st_size, info.st_mtime_ns, parts)
        if info.st_ctime_ns < self.began_ns:
            self.stamps[path] = stamp_of(info)
        if info.st_nlink > 1:
            self._first_names[info.st_ino] = path

    def _parts(self, file: int, size: int) -> Iterator[str]:
        for start in range(0, size, PART_BYTES):
            length = min(PART_BYTES, size - start)
            part = b"" if _is_a_hole(file, start, length) else os.pread(file, length, start)
            yield ZEROS if part.count(0) == len(part) else self.keep(part.ljust(length, b"\0"))


def _is_a_hole(file: int, start: int, length: int) -> bool:
    try:
        return os.lseek(file, start, os.SEEK_DATA) >= start + length
    except OSError as error:
        return error.errno == errno.ENXIO
