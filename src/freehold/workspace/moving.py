"""Carry a chat's files between its own workspace and a project's. No link is ever followed.

Each function can be called again after a crash, and then does what is left.
"""

import itertools
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from freehold.errors import DiskFull, Invalid
from freehold.store.disk import Disk
from freehold.workspace.files import MOUNT, Workspace

#: Every chat has these folders, and the names in them rarely clash.
_COMMON_FOLDERS = ("files", ".freehold", ".freehold/output")
#: Folders that both workspaces have are compared to this depth.
_MAX_DEPTH = 8


@dataclass(frozen=True)
class FileMove:
    path: str
    new_path: str
    #: The other workspace already has the same bytes at that path.
    is_duplicate: bool = False


def plan_moves(source: Workspace, target: Workspace, folder: str = ".") -> list[FileMove]:
    """Say where each file or folder of `source` can go, so that nothing in `target` changes."""
    names, taken = _names_in(source, folder), _names_in(target, folder)
    reserved, moves = names | taken, []
    for name in sorted(names):
        path = str(PurePosixPath(folder, name))
        if name not in taken:
            moves.append(FileMove(path, path))
        elif (merged := _merged(source, target, path)) is not None:
            moves += merged
        else:
            free = _free_name(name, reserved)
            reserved.add(free)
            moves.append(FileMove(path, str(PurePosixPath(folder, free))))
    return moves


def make_moves(source: Workspace, target: Workspace, moves: list[FileMove]) -> None:
    """Carry out the moves. One whose target has appeared since is left for the next plan."""
    for move in moves:
        with (
            source.folder_of(move.path) as (old_folder, old_name),
            target.folder_of(move.new_path, create=True) as (new_folder, new_name),
        ):
            if move.is_duplicate:
                os.unlink(old_name, dir_fd=old_folder)
            elif not target.exists(move.new_path):
                os.rename(old_name, new_name, src_dir_fd=old_folder, dst_dir_fd=new_folder)


def copy_files(
    source: Workspace,
    target: Workspace,
    paths: Collection[str],
    new_path_of: Callable[[str], str],
    *,
    source_will_be_deleted: bool,
) -> None:
    """Copy these files and folders.

    No quota applies, since the chat already had them. If the source is about to be deleted, the
    first chat that wants a file gets a hard link to it, which needs no room.
    """
    for path in dict.fromkeys(found for top in paths for found in _walk(source, top)):
        if target.exists(new_path := new_path_of(path)):
            continue
        with (
            source.folder_of(path) as (old_folder, old_name),
            target.folder_of(new_path, create=True) as (new_folder, new_name),
            # Another chat's command may remove a file meanwhile, or make it unreadable.
            suppress(FileNotFoundError, PermissionError),
        ):
            info = os.lstat(old_name, dir_fd=old_folder)
            if stat.S_ISDIR(info.st_mode):
                with target.folder_of(f"{new_path}/_", create=True):
                    pass
            elif stat.S_ISLNK(info.st_mode):
                os.symlink(os.readlink(old_name, dir_fd=old_folder), new_name, dir_fd=new_folder)
            elif not stat.S_ISREG(info.st_mode):
                continue
            elif source_will_be_deleted and info.st_nlink == 1:
                folders = {"src_dir_fd": old_folder, "dst_dir_fd": new_folder}
                os.link(old_name, new_name, **folders, follow_symlinks=False)
            elif source.has(path):
                if Disk.of(target.root).spare < info.st_size:
                    raise DiskFull("The disk has no room for a copy of the chat's files.")
                with source.reading(path) as old, target.writing(new_path) as new:
                    shutil.copyfileobj(old, new)
                with target.reading(new_path) as written:
                    os.fchmod(written.fileno(), info.st_mode & 0o777)


def _merged(source: Workspace, target: Workspace, path: str) -> list[FileMove] | None:
    """Return how to merge what both have at a path, or None if it needs another name."""
    if source.is_folder(path) and target.is_folder(path) and path.count("/") < _MAX_DEPTH:
        inner = plan_moves(source, target, path)
        # The files of a folder belong together, so one clash renames the folder.
        has_clash = any(move.new_path != move.path for move in inner)
        return None if has_clash and path not in _COMMON_FOLDERS else inner
    return [FileMove(path, path, is_duplicate=True)] if _is_the_same(source, target, path) else None


def _is_the_same(source: Workspace, target: Workspace, path: str) -> bool:
    if link := source.link_target(MOUNT / path):
        return link == target.link_target(MOUNT / path)
    with suppress(Invalid), source.reading(path) as one, target.reading(path) as other:
        while (part := one.read(1 << 20)) == other.read(1 << 20):
            if not part:
                return True
    return False


def _free_name(name: str, taken: Collection[str]) -> str:
    parts = PurePosixPath(name)
    stem = os.fsdecode(os.fsencode(parts.stem)[:200]) if len(name) > 50 else parts.stem
    numbered = (f"{stem}-{number}{parts.suffix[:10]}" for number in itertools.count(2))
    return next(free for free in numbered if free not in taken)


def _names_in(workspace: Workspace, folder: str) -> set[str]:
    if not workspace.root.exists():
        return set()
    with workspace.folder_of(f"{folder}/_") as (descriptor, _):
        return set(os.listdir(descriptor))  # noqa: PTH208


def _walk(workspace: Workspace, top: str) -> Iterator[str]:
    """Yield `top`, if it exists, and the path of everything below it."""
    left = [top] if workspace.exists(top) else []
    while left:
        path = left.pop()
        yield path
        if workspace.is_folder(path):
            with suppress(Invalid):
                left += [str(PurePosixPath(path, name)) for name in _names_in(workspace, path)]
