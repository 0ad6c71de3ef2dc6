"""Which folders of Freehold's own machine an admin may connect on the page.

It must be within the page's limits, and must not be somebody's collection already.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from freehold.configuration.merging import page_limits
from freehold.errors import Conflict, FreeholdError, Invalid, Unavailable
from freehold.home import resolve_path
from freehold.knowledge.collections import Collection
from freehold.settings import Settings
from freehold.settings.page import PageLimits, overlap, real_path
from freehold.settings.values import OutsideSecret
from freehold.vault import secrets_in


def connectable_path(
    given: str, home: Path, settings: Settings, synced: Iterable[Collection]
) -> Path:
    """Return the folder's real path, or raise if it may not be connected."""
    _require_within(page_limits(home, settings), given, Invalid)
    path = real_path(given)
    require_usable(path, home, settings, synced)
    return path


def require_usable(
    path: Path, home: Path, settings: Settings, synced: Iterable[Collection], *, but: str = ""
) -> None:
    """Raise unless the folder opens, and overlaps no collection other than the one named `but`."""
    taken = [one.folder for one in synced]
    taken += [one.folder for name, one in settings.collections.items() if name != but]
    if any(overlap(path, real_path(resolve_path(home, other))) for other in taken if other):
        raise Conflict("That folder, or one inside it or around it, is connected already.")
    try:
        os.scandir(path).close()
    except OSError as error:
        raise Invalid(f"Freehold cannot open that folder: {error.strerror}.") from None


def require_still_allowed(path: Path, home: Path, settings: Settings) -> None:
    """Check a connected folder again. A secret that has come to be inside it is only skipped."""
    limits, skipped = page_limits(home, settings), excluded(home, settings, is_connected=False)
    limits.protected = [own for own in limits.protected if real_path(own) not in skipped]
    if str(path) in settings.imported_folders:
        # It may lie inside the folder for backups, though it may not hold that.
        limits.backups = [*limits.backups, *limits.backup_roots]
        limits.roots, limits.backup_roots = [str(path)], []
    _require_within(limits, str(path), Unavailable)


def _require_within(limits: PageLimits, path: str, failure: type[FreeholdError]) -> None:
    try:
        limits.require_allowed(path)
    except ValueError as error:
        raise failure(f"That folder {error}.") from None


def excluded(home: Path, settings: Settings, *, is_connected: bool) -> set[Path]:
    """Return the real paths that a synced folder must skip, should they come to be inside it.

    Two collections of the settings may overlap, but a connected folder may overlap neither.
    """
    others = [one.folder for one in settings.collections.values()] if is_connected else []
    named = [*_secret_files(settings), *others]
    return {real_path(resolve_path(home, path)) for path in named if path}


def _secret_files(settings: Settings) -> Iterator[str]:
    for _, secret in secrets_in(settings):
        if isinstance(secret, OutsideSecret) and secret.file is not None:
            yield secret.file
