"""Which folders of Freehold's own machine an admin may connect on the page.

An admin may have no access to the machine itself. Connecting a folder must not show them
Freehold's data, the machine's secrets, or a folder that is already somebody's collection.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from freehold.errors import Conflict, Forbidden, Invalid
from freehold.home import resolve_path
from freehold.knowledge.collections import Collection
from freehold.settings import Settings
from freehold.settings.values import OutsideSecret
from freehold.vault import secrets_in

_SYSTEM = (
    *("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr"),
    *("/var/backups", "/var/cache", "/var/lib", "/var/log", "/var/mail", "/var/spool"),
)
_REMOVABLE_DISKS = Path("/run/media")


def connectable_path(
    given: str, home: Path, settings: Settings, synced: Iterable[Collection]
) -> Path:
    """Return the folder's real path, or raise if it may not be connected."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises for an unknown user.)
    if not path.is_absolute():
        raise Invalid("Give the folder's whole path, such as /mnt/nas/Documents.")
    path = _real(path)
    require_allowed(path, home)
    if any(_overlap(path, _real(resolve_path(home, file))) for file in _secret_files(settings)):
        raise Forbidden("That folder holds a secret that freehold.toml names.")
    taken = [one.folder for one in synced] + [one.folder for one in settings.collections.values()]
    if any(_overlap(path, _real(resolve_path(home, other))) for other in taken if other):
        raise Conflict("That folder, or one inside it or around it, is connected already.")
    try:
        os.scandir(path).close()
    except OSError as error:
        raise Invalid(f"Freehold cannot open that folder: {error.strerror}.") from None
    return path


def require_allowed(path: Path, home: Path) -> None:
    # A part of the home, such as the library, may be a link to another disk.
    if any(_overlap(path, _real(own)) for own in (home, *home.iterdir())):
        raise Forbidden(
            "That folder holds Freehold's own data, or lies inside it. Choose another, such as "
            "the one with only your documents."
        )
    is_system = any(_overlap(path, _real(Path(one))) for one in _SYSTEM)
    is_hidden = any(part.startswith(".") for part in path.parts)
    if is_hidden or (is_system and not path.is_relative_to(_REMOVABLE_DISKS)):
        raise Forbidden("Hidden folders and the system's own cannot be connected on the page.")


def excluded(home: Path, settings: Settings, *, is_connected: bool) -> set[Path]:
    """Return the real paths that a synced folder must skip, should they come to be inside it.

    Two collections of freehold.toml may overlap, but a connected folder may overlap neither.
    """
    others = [one.folder for one in settings.collections.values()] if is_connected else []
    named = [*_secret_files(settings), *others]
    return {_real(resolve_path(home, path)) for path in named if path}


def _secret_files(settings: Settings) -> Iterator[str]:
    for _, secret in secrets_in(settings):
        if isinstance(secret, OutsideSecret) and secret.file is not None:
            yield secret.file


def _real(path: Path) -> Path:
    """Resolve links. `Path.resolve` would raise at a loop of them."""
    return Path(os.path.realpath(path))


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
