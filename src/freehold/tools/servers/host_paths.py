"""Open the paths that a stored entry names.

A path was allowed when its entry was saved, but a link may have been swapped in since, even by a
tool server. So each use opens the path, checks what was opened, and goes on with that descriptor.
"""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from freehold.configuration.merging import page_limits
from freehold.errors import FreeholdError
from freehold.services import Services
from freehold.settings.page import PageLimits, real_path


def require_allowed(limits: PageLimits, path: str, *, is_writable: bool) -> None:
    """Raise `ValueError`, in words that follow the path, unless a stored entry may use it so."""
    limits.require_allowed(path)
    if not is_writable:
        return
    real = real_path(path)
    for root in limits.roots:
        # Whoever can change the folder around a root can replace that root with a link.
        parents = Path(os.path.expanduser(root)).parents  # noqa: PTH111
        if real in map(real_path, parents) or real in real_path(root).parents:
            raise ValueError(
                f"holds {root}, which is allowed by itself too, so it can be given only for "
                f"reading. To change that, run: freehold roots remove {shlex.quote(root)}"
            )


@contextmanager
def opened(services: Services, path: str, *, is_writable: bool = False) -> Iterator[int]:
    """Yield a descriptor of the file or folder. Raise unless the page may use it."""
    limits = page_limits(services.home, services.settings)
    with ExitStack() as stack:
        try:
            require_allowed(limits, path, is_writable=is_writable)
            descriptor = os.open(real_path(path), os.O_PATH)
            stack.callback(os.close, descriptor)
            require_allowed(limits, str(_path_of(descriptor).readlink()), is_writable=is_writable)
            if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFDIR, stat.S_IFREG):
                raise ValueError("is neither a file nor a folder")
        except ValueError as error:
            raise FreeholdError(f"{path} {error}.") from None
        except OSError as error:
            raise FreeholdError(f"{path} cannot be opened ({error.strerror}).") from None
        yield descriptor


@contextmanager
def pinned(services: Services, path: str, *, is_writable: bool = False) -> Iterator[Path]:
    """Yield a path that leads to what was checked, whatever becomes of the given one."""
    with opened(services, path, is_writable=is_writable) as descriptor:
        yield _path_of(descriptor)


def _path_of(descriptor: int) -> Path:
    return Path(f"/proc/self/fd/{descriptor}")
