"""Make a workspace's folders match a manifest. No link is followed, and no name leads outside."""

import os
import secrets
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from freehold.errors import DiskFull, FreeholdError
from freehold.machines.manifest import Entry, Tree
from freehold.machines.parallel import Start, in_parallel
from freehold.machines.scanning import Stamps, opened, stamp_of
from freehold.store.disk import Disk
from freehold.workspace.files import Workspace

NO_ROOM = "This machine's disk has no room for a copy of the workspace. Free some space."


@dataclass
class Placing:
    #: The home's `workspaces`.
    parent: Path
    tree: Tree
    earlier: Tree
    earlier_stamps: Stamps
    #: This returns a file's parts. A number stands for so many zeros.
    content_of: Callable[[Entry], Iterable[bytes | int]]
    stamps: Stamps = field(default_factory=dict)
    has_changed: bool = False
    _inside: defaultdict[str, dict[str, Entry]] = field(default_factory=lambda: defaultdict(dict))

    def place_all(self, names: Sequence[str]) -> None:
        for path, entry in self.tree.items():
            steps = path.split("/")
            is_a_top = len(steps) == 1 and entry.kind != "folder"
            if steps[0] not in names or is_a_top or {"", ".", ".."} & {*steps} or "\0" in path:
                raise FreeholdError("The list of this workspace's files in the bucket is damaged.")
            self._inside["/".join(steps[:-1])][steps[-1]] = entry
        self.parent.mkdir(exist_ok=True)
        folder = os.open(self.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with in_parallel() as start:
                self._fill(folder, "", names, start)
        finally:
            os.close(folder)
        for path, entry in self.tree.items():
            if entry.kind == "twin":
                self._link(entry.target, path)

    def _fill(self, folder: int, path: str, present: Iterable[str], start: Start) -> None:
        wanted = self._inside[path]
        for name in {*present} - wanted.keys():
            self._remove(folder, name, path or name)
        for name, entry in wanted.items():
            inner = f"{path}/{name}" if path else name
            if not (is_there := self._is_there(folder, name, inner, entry)):
                self._remove(folder, name, inner)
                self.has_changed = True
            if entry.kind == "folder":
                if not is_there:
                    os.mkdir(name, 0o700, dir_fd=folder)
                with opened(folder, name, 0o700) as (below, info):
                    if path and not is_there:
                        _give_to_owner_of(folder, below)
                    self._fill(below, inner, os.listdir(below), start)  # noqa: PTH208
                    if info.st_mode & 0o777 != entry.mode | 0o700:
                        os.fchmod(below, entry.mode & 0o777 | 0o700)
            elif entry.kind == "link" and not is_there:
                os.symlink(entry.target, name, dir_fd=folder)
            elif entry.kind == "file" and not is_there:
                start(partial(self._write, os.dup(folder), name, inner, entry))

    def _is_there(self, folder: int, name: str, path: str, entry: Entry) -> bool:
        try:
            info = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            return False
        if entry.kind == "folder":
            # Its files are written in other threads, after the permissions would be taken back.
            return stat.S_ISDIR(info.st_mode) and info.st_mode & 0o700 == 0o700
        if entry.kind == "link":
            return stat.S_ISLNK(info.st_mode) and os.readlink(name, dir_fd=folder) == entry.target
        if self.earlier_stamps.get(path) == stamp_of(info) and self.earlier.get(path) == entry:
            self.stamps[path] = stamp_of(info)
            return True
        return False

    def _write(self, folder: int, name: str, path: str, entry: Entry) -> None:
        draft = f".draft-{secrets.token_hex(8)}"
        try:
            handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(handle, "wb") as file:  # noqa: PTH123
                for part in self.content_of(entry):
                    if isinstance(part, int):
                        file.seek(part, os.SEEK_CUR)
                    elif Disk.of(self.parent).spare < len(part):
                        raise DiskFull(NO_ROOM)
                    else:
                        file.write(part)
                file.truncate()
                _give_to_owner_of(folder, handle)
                os.fchmod(handle, entry.mode & 0o777)
                os.utime(handle, ns=(entry.modified_ns, entry.modified_ns))
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
                self.stamps[path] = stamp_of(os.fstat(handle))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            os.close(folder)

    def _link(self, first: str, path: str) -> None:
        if first not in self.stamps:
            raise FreeholdError("The list of this workspace's files in the bucket is damaged.")
        everything = Workspace(self.parent.resolve())
        with (
            everything.folder_of(first) as (old_folder, old_name),
            everything.folder_of(path) as (new_folder, new_name),
        ):
            folders = {"src_dir_fd": old_folder, "dst_dir_fd": new_folder}
            os.link(old_name, new_name, **folders, follow_symlinks=False)
            self.stamps[first] = stamp_of(os.lstat(old_name, dir_fd=old_folder))

    def _remove(self, folder: int, name: str, path: str) -> None:
        try:
            os.unlink(name, dir_fd=folder)
        except FileNotFoundError:
            return
        except IsADirectoryError:
            # Outside the workspace, no program can put a link in its place while it is deleted.
            aside = self.parent / f"{path.partition('/')[0]}.+old-{secrets.token_hex(4)}"
            with opened(folder, name, 0o700):
                os.rename(name, aside, src_dir_fd=folder)
            Workspace(aside).delete()
        self.has_changed = True


def _give_to_owner_of(folder: int, handle: int) -> None:
    """Where accounts have Linux users, a new entry belongs to the user of its workspace."""
    if os.geteuid() == 0:
        owner = os.fstat(folder)
        os.fchown(handle, owner.st_uid, owner.st_gid)
