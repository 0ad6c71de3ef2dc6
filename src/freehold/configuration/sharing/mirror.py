"""Keep a copy of the published files in a home that does not have them itself."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from freehold.configuration.sharing import published
from freehold.configuration.sharing.published import EXECUTABLE, Listing
from freehold.errors import FreeholdError
from freehold.home import MIRROR, write_atomically
from freehold.vault import Vault


def update(tx: sa.Connection, home: Path, vault: Vault, listing: Listing) -> None:
    """Make the mirror match. Only what differs is touched, since sandboxes may be using it."""
    mirror = home / MIRROR
    # As soon as the folder exists it is read in place of the home, so it must appear whole.
    folder = mirror if mirror.exists() else home / f"{MIRROR}.new"
    folder.mkdir(exist_ok=True)
    for name, listed in listing.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise FreeholdError(f"The published file {name} would lie outside the mirror.")
        if _listed_as(folder / name) != listed:
            _make_room(folder, name)
            mode = 0o755 if listed.endswith(EXECUTABLE) else 0o644
            write_atomically(folder / name, published.content(tx, vault, listed), mode=mode)
    # Deleting comes last, so that a policy file which was renamed is never missing.
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir():
            with suppress(OSError):  # It is not empty.
                path.rmdir()
        elif path.relative_to(folder).as_posix() not in listing:
            path.unlink()
    folder.rename(mirror)


def remove(home: Path) -> None:
    if (home / MIRROR).exists():
        shutil.rmtree(old := home / f"{MIRROR}.new", ignore_errors=True)
        shutil.rmtree((home / MIRROR).rename(old))


def _listed_as(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return digest + (EXECUTABLE if path.stat().st_mode & 0o100 else "")


def _make_room(folder: Path, name: str) -> None:
    """Make a file's folders, which a mapped Linux user must be able to enter."""
    for parent in (folder / part for part in Path(name).parents[-2::-1]):
        if parent.is_file():
            parent.unlink()
        parent.mkdir(exist_ok=True)
        parent.chmod(0o755)
    if (folder / name).is_dir():
        shutil.rmtree(folder / name)
