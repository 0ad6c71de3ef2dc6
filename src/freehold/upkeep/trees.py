"""Reading and writing whole folders, in which an agent may control every name and every link."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from freehold.store.archive import ArchiveEntry

#: This is called with each path that is left out or incomplete, and the reason.
Report = Callable[[str, str], None]

_MAX_DEPTH, _MAX_PATH_BYTES = 200, 3000
_CHUNK = 1 << 20


def walk(
    root: Path | str, path: str, report: Report, folder: int | None = None
) -> Iterator[tuple[ArchiveEntry, Iterator[bytes]]]:
    """Yield `root` and all below it, under the name `path`. No link is followed.

    With `folder`, which is an open folder's descriptor, `root` is a name in it.
    """
    if is_too_long(path):
        return report(path, "its path is too long")
    with ExitStack() as stack:
        try:
            info = os.stat(root, dir_fd=folder, follow_symlinks=False)
            if stat.S_ISLNK(info.st_mode):
                yield ArchiveEntry.of(path, info, os.readlink(root, dir_fd=folder)), iter(())
                return None
            if not _has_content(info):
                return None
            # It may have become a link or a pipe since.
            handle = os.open(root, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            stack.callback(os.close, handle)
            if not _has_content(info := os.fstat(handle)):
                return None
            entry = ArchiveEntry.of(path, info)
            inside = sorted(os.listdir(handle)) if entry.kind == "folder" else []  # noqa: PTH208
        except FileNotFoundError:
            return None
        except OSError as error:
            return report(path, f"it cannot be read ({error.strerror})")
        yield entry, _read_exactly(handle, entry, report)
        for inner in inside:
            yield from walk(inner, f"{path}/{inner}", report, handle)
    return None


def is_too_long(path: str) -> bool:
    return path.count("/") > _MAX_DEPTH or len(os.fsencode(path)) > _MAX_PATH_BYTES


def _has_content(info: os.stat_result) -> bool:
    return stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)


def _read_exactly(handle: int, entry: ArchiveEntry, report: Report) -> Iterator[bytes]:
    """Yield exactly the size that the entry states, even if the file changes meanwhile."""
    left = entry.size
    while left and (chunk := os.read(handle, min(left, _CHUNK))):
        left -= len(chunk)
        yield chunk
    if left:
        report(entry.path, "it shrank while it was being read, so its copy ends in zeros")
    for start in range(0, left, _CHUNK):
        yield bytes(min(left - start, _CHUNK))


def place(root: Path, entry: ArchiveEntry, content: Iterator[bytes]) -> None:
    """Create an entry below `root`. Nothing that exists already is written to or followed."""
    path = root / entry.path
    if entry.kind == "link":
        path.symlink_to(entry.target)
    elif entry.kind == "folder":
        path.mkdir()
        path.chmod(entry.mode | 0o700)
    else:
        with path.open("xb") as file:
            for chunk in content:
                if chunk.count(0) == len(chunk):  # A sparse file must not come back full.
                    file.seek(len(chunk), os.SEEK_CUR)
                else:
                    file.write(chunk)
            file.truncate()
        path.chmod(entry.mode)
        os.utime(path, (entry.changed, entry.changed))
