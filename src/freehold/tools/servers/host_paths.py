"""Open the paths that a stored entry names.

A path was allowed when its entry was saved, but a link may have been swapped in since, even by a
tool server. So each use opens the path, checks what was opened, and goes on with that descriptor.
"""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from freehold.configuration.merging import page_limits
from freehold.configuration.operator_paths import holding_keys, program_folders, used_unchecked
from freehold.errors import FreeholdError
from freehold.services import Services
from freehold.settings import Settings
from freehold.settings.page import overlap, real_path


def require_allowed(home: Path, settings: Settings, path: str, *, is_writable: bool) -> None:
    """Raise `ValueError`, in words that follow the path, unless a stored entry may use it so."""
    page_limits(home, settings).require_allowed(path)
    real = real_path(path)
    # A mount takes in the hidden files too, which the page may not name by themselves.
    if any(real_path(own).is_relative_to(real) for own in holding_keys(home, settings)):
        raise ValueError("holds the keys or the hidden settings of Freehold's Linux user")
    if not is_writable:
        return
    for root in settings.roots:
        if _can_replace(real, root):
            raise ValueError(
                f"holds {root}, which is allowed by itself too, so it can be given only for "
                f"reading. To change that, run: freehold roots remove {shlex.quote(root)}"
            )
    if any(overlap(real, real_path(folder)) for folder in program_folders()):
        raise ValueError("has programs that the machine runs, so it can be given only for reading")
    if any(_can_replace(real, used) for used in used_unchecked(home, settings)):
        raise ValueError(
            "has a program that Freehold runs, or a path that freehold.toml names, so it can be "
            "given only for reading"
        )


def _can_replace(writable: Path, path: str | Path) -> bool:
    """Whoever can change the folder around a path can put a link to anywhere in its place."""
    parents, real = Path(os.path.expanduser(path)).parents, real_path(path)  # noqa: PTH111
    is_that_file = writable == real and not os.path.isdir(real)  # noqa: PTH112
    return is_that_file or writable in (*real.parents, *map(real_path, parents))


@contextmanager
def opened(services: Services, path: str, *, is_writable: bool = False) -> Iterator[int]:
    """Yield a descriptor of the file or folder. Raise unless the page may use it."""
    check = partial(require_allowed, services.home, services.settings, is_writable=is_writable)
    with ExitStack() as stack:
        try:
            check(path)
            descriptor = os.open(real_path(path), os.O_PATH)
            stack.callback(os.close, descriptor)
            check(str(_path_of(descriptor).readlink()))
            if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFDIR, stat.S_IFREG):
                raise ValueError("is neither a file nor a folder")
        except ValueError as error:
            raise FreeholdError(f"{path} {error}.") from None
        except OSError as error:
            raise FreeholdError(f"{path} cannot be opened ({error.strerror}).") from None
        yield descriptor


@contextmanager
def pinned(services: Services, path: str) -> Iterator[Path]:
    """Yield a path that leads to what was checked, whatever becomes of the given one."""
    with opened(services, path) as descriptor:
        yield _path_of(descriptor)


def _path_of(descriptor: int) -> Path:
    return Path(f"/proc/self/fd/{descriptor}")
