"""Safe access to a workspace's files. The agent controls them all, including symbolic links.

A path is first resolved as the sandbox would resolve it, so that policy judges the real target. It
is then opened one name at a time without following links, so that a command that swaps a folder for
a link in the meantime causes an error and not an escape.
"""

import errno
import itertools
import os
import pwd
import re
import secrets
import stat
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

from pydantic import BaseModel

from freehold.errors import FreeholdError, Invalid
from freehold.workspace.sizes import OPEN_FOLDER
from freehold.workspace.space import EVIDENCE, Space, WorkspaceMeter

MOUNT = PurePosixPath("/workspace")

_MAX_STEPS = 256
_UNDECODABLE = re.compile("[\udc80-\udcff]")
MAX_ENTRIES = 5000

Kind = Literal["file", "folder", "other"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}


class Entry(BaseModel):
    name: str
    path: str
    kind: Kind
    size: int


@dataclass(eq=False)
class Workspace:
    root: Path
    #: The Linux user that its commands run as, where accounts are mapped to users.
    user: pwd.struct_passwd | None = None
    #: If it is not empty, the reason why no command may run in this workspace.
    refusal: str = ""
    #: Set if the workspace's files count against someone's quota.
    meter: WorkspaceMeter | None = None
    #: Whether the root may itself be a link, as the path of an open descriptor is.
    follows_root: bool = False

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        if self.user and self.root.stat().st_uid != self.user.pw_uid:
            owner = f"{self.user.pw_uid}:{self.user.pw_gid}"
            subprocess.run(["chown", "-RhP", owner, self.root], check=False)

    def has(self, path: str) -> bool:
        """Return whether the path is a regular file that can be read."""
        with suppress(FreeholdError), self.reading(path):
            return True
        return False

    def exists(self, path: str) -> bool:
        return self._mode(path) is not None

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self._mode(path) or 0)

    def size_of(self, path: str) -> int:
        """Return a file's size in bytes, or 0 if there is no such file."""
        with suppress(FreeholdError), self.reading(path) as file:
            return file.seek(0, 2)
        return 0

    def _mode(self, path: str) -> int | None:
        with suppress(FreeholdError), self.folder_of(path) as (folder, name):
            return os.lstat(name, dir_fd=folder).st_mode
        return None

    def entries(self, path: str) -> list[Entry]:
        if path == "." and not self.root.exists():
            return []
        found = []
        with self.folder_of(f"{path}/_") as (folder, _), os.scandir(folder) as listing:
            for entry in itertools.islice(listing, MAX_ENTRIES):
                with suppress(FileNotFoundError):
                    info = entry.stat(follow_symlinks=False)
                    name = _UNDECODABLE.sub("\ufffd", entry.name)
                    kind = _KINDS.get(stat.S_IFMT(info.st_mode), "other")
                    entry_path = str(PurePosixPath(path, name))
                    found.append(Entry(name=name, path=entry_path, kind=kind, size=info.st_size))
        return sorted(found, key=lambda entry: (entry.kind != "folder", entry.name.casefold()))

    def unlock(self) -> None:
        """Restore permissions that a command removed. Call this only when none is running."""
        if self.root.exists():
            subprocess.run(["chmod", "-R", "u+rwX", self.root], check=False)

    def delete(self) -> None:
        """Delete the whole workspace. Call this only when no command is running in it."""
        self.unlock()
        # It follows no link, and unlike shutil.rmtree it copes with any depth of folders.
        if self.root.exists() and subprocess.run(["rm", "-rf", self.root], check=False).returncode:
            raise FreeholdError(f"Not all of the folder {self.root} can be deleted.")

    def remove(self, path: str) -> None:
        """Delete a file, a link or a whole folder. The path `.` deletes all that it holds."""
        if path == "." and not self.root.exists():
            return
        with self.folder_of(path) as (folder, name):
            os.lstat(name, dir_fd=folder)
            # It follows no link, even one that a running command puts in a folder's place.
            done = subprocess.run(
                ["find", name if name == "." else f"./{name}", "-ignore_readdir_race", "-delete"],
                cwd=f"/proc/self/fd/{folder}",
                pass_fds=[folder],
                stderr=subprocess.DEVNULL,
            )
        if self.meter:
            self.meter.count()
        if done.returncode:
            raise Invalid(
                f"Some of {path} is still there. Stop any command that writes to it. If a folder "
                "in it is read-only, run this in the terminal first: chmod -R u+rwX ."
            )

    def remove_given(self, path: str) -> None:
        """Delete a path as a person gave it. A link goes, and its target stays."""
        if (given := PurePosixPath(path)).name == "..":
            raise Invalid(f"{path} does not name a file or a folder.")
        self.remove(str(PurePosixPath(self.resolve(str(given.parent)), given.name)))

    def require_room(self, path: str, size: int) -> None:
        """Raise TooLarge if a file of this size at `path` would go past a quota."""
        if self.meter and (growth := size - self.size_of(path)) > 0:
            self.meter.require_room(growth)

    def resolve(self, path: str) -> str:
        """Return the path relative to the workspace, with no link, `.` or `..` left in it."""
        here, remaining, steps = MOUNT, list(PurePosixPath(path).parts), 0
        while remaining:
            steps += 1
            if steps > _MAX_STEPS:
                raise Invalid(f"{path} is a loop of links, or over {_MAX_STEPS} names long.")
            name = remaining.pop(0)
            here = here.parent if name == ".." else here / name
            if target := self.link_target(here):
                here, remaining = here.parent, [*PurePosixPath(target).parts, *remaining]
        if _UNDECODABLE.search(str(here)):
            raise Invalid(f"{path} leads to a name that is not UTF-8. Use shell for it.")
        if not here.is_relative_to(MOUNT):
            raise Invalid(f"{path} leads outside the workspace. Use a path inside it.")
        return str(here.relative_to(MOUNT))

    @contextmanager
    def reading(self, path: str) -> Iterator[BinaryIO]:
        with self.folder_of(path) as (folder, name):
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            handle = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                _require_file(path, os.fstat(handle).st_mode)
                with open(handle, "rb", closefd=False) as file:
                    yield file
            finally:
                os.close(handle)

    def append(self, path: str, content: bytes) -> None:
        """Append in place, so that the file keeps its owner and other writers lose nothing."""
        with self.folder_of(path) as (folder, name):
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(name, flags, dir_fd=folder), "ab") as file:
                _require_file(path, os.fstat(file.fileno()).st_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def write(self, path: str, content: bytes) -> None:
        self.require_room(path, len(content))
        with self.writing(path) as file:
            file.write(content)

    @contextmanager
    def writing(self, path: str) -> Iterator[BinaryIO]:
        """Replace the file whole, so that a full disk or a crash leaves the old one.

        This does not check the quota. Call `require_room` first.
        """
        with self.folder_of(path, create=True) as (folder, name):
            mode, replaced = 0o644, 0
            with suppress(FileNotFoundError):
                old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                mode, replaced = old.st_mode, old.st_size
                _require_file(path, mode)
            draft = f".draft-{secrets.token_hex(8)}"
            try:
                with _new_file(folder, draft) as file:
                    self._set_owner(file.fileno())
                    yield file
                    file.flush()
                    os.fchmod(file.fileno(), mode & 0o777)
                    os.fsync(file.fileno())
                    written = os.fstat(file.fileno()).st_size
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
                if self.meter:
                    self.meter.add(written - replaced)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def new_file(self, path: str) -> BinaryIO:
        with self.folder_of(path, create=True) as (folder, name):
            return _new_file(folder, name)

    def _set_owner(self, descriptor: int) -> None:
        if self.user:
            os.fchown(descriptor, self.user.pw_uid, self.user.pw_gid)

    def link_target(self, seen_inside: PurePosixPath) -> str | None:
        if seen_inside == MOUNT or not seen_inside.is_relative_to(MOUNT):
            return None
        path = str(seen_inside.relative_to(MOUNT))
        with suppress(FreeholdError), self.folder_of(path) as (folder, name):
            return os.readlink(name, dir_fd=folder)
        return None

    @contextmanager
    def folder_of(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Yield a descriptor of the path's parent folder, and the last name in the path."""
        *parents, name = PurePosixPath(path).parts or (".",)
        if path.startswith("/") or ".." in (*parents, name):
            raise ValueError(f"{path} was not resolved")
        folder = None
        try:
            if create:
                self.create()
            folder = os.open(f"{self.root}/." if self.follows_root else self.root, OPEN_FOLDER)
            for parent in parents:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(parent, dir_fd=folder)
                outer, folder = folder, os.open(parent, OPEN_FOLDER, dir_fd=folder)
                os.close(outer)
                if create:
                    self._set_owner(folder)
            yield folder, name
        except OSError as error:
            reason = "The disk is full" if error.errno == errno.ENOSPC else error.strerror
            raise Invalid(f"{path}: {reason}.") from error
        finally:
            if folder is not None:
                os.close(folder)


class Workspaces:
    def __init__(
        self, home: Path, linux_users: Mapping[str, str] | None, space: Space | None
    ) -> None:
        self.space = space
        self._folder = home / "workspaces"
        self._linux_users = linux_users

    def evidence_of(self, workspace_id: str, account_name: str = "") -> Workspace:
        """Return the folder for a task's evidence. It is beside the workspace, out of reach."""
        return self.of(workspace_id + EVIDENCE, account_name)

    def with_evidence(self) -> set[str]:
        return {path.stem for path in self._folder.glob(f"*{EVIDENCE}")}

    def delete(self, workspace_id: str) -> None:
        self.of(workspace_id).delete()
        self.evidence_of(workspace_id).delete()

    def of(self, workspace_id: str, account_name: str = "") -> Workspace:
        root = self._folder / workspace_id
        meter = None
        if self.space and account_name:
            meter = WorkspaceMeter(self.space, account_name, workspace_id.removesuffix(EVIDENCE))
        return Workspace(root, *self._linux_user(account_name), meter)

    def _linux_user(self, account_name: str) -> tuple[pwd.struct_passwd | None, str]:
        """Return the Linux user for the account's commands, or the reason why it runs none."""
        if self._linux_users is None:
            return None, ""
        with suppress(KeyError):
            user = pwd.getpwnam(self._linux_users[account_name])
            if os.geteuid() != 0:
                return None, "sandbox.users needs Freehold to run as root."
            if user.pw_uid != 0:
                return user, ""
        unmapped = f"sandbox.users maps {account_name} to no ordinary Linux user"
        return None, f"{unmapped}, so it runs no command."


def renamed_path(path: str, renames: Mapping[str, str]) -> str:
    """Return where a path is once these files and folders have their new paths."""
    for old, new in renames.items():
        if path == old or path.startswith(f"{old}/"):
            return new + path.removeprefix(old)
    return path


def _new_file(folder: int, name: str) -> BinaryIO:
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
    return os.fdopen(descriptor, "wb")


def _require_file(path: str, mode: int) -> None:
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
        raise Invalid(f"{path} is {kind}.")
