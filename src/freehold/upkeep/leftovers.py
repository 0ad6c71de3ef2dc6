"""The working copies of the database that commands make, and removing those that a kill left."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from freehold.errors import Conflict
from freehold.store import archive

#: These two are in use only while the backup lock is held.
BACKUP_SCRATCH, CHECK_SCRATCH = "tmp/backup", "tmp/check"
#: These two are in use only while nothing serves the home.
MOVE_SCRATCH, RESTORE_SCRATCH = "tmp/move", ".restoring"

#: Holds the path of the backup that is being written, whose draft may be on another disk.
_DESTINATION = "tmp/backup-destination"


@contextmanager
def backup_lock(home: Path) -> Iterator[None]:
    try:
        held = FileLock(home / "backup.lock").acquire(blocking=False)
    except Timeout:
        raise Conflict("Another backup of this home is being written or checked.") from None
    with held:
        yield


@contextmanager
def noting_destination(home: Path, path: Path) -> Iterator[None]:
    """Note where a backup goes, so that its draft is found after a kill. Hold the backup lock."""
    _remove_draft(home)
    note = home / _DESTINATION
    note.parent.mkdir(exist_ok=True)
    note.write_bytes(os.fsencode(path.absolute()))
    try:
        yield
    finally:
        note.unlink(missing_ok=True)


def remove_leftovers(home: Path) -> None:
    """Delete the working copies that killed commands left, unless a backup is under way.

    Only a process that serves the home may call this.
    """
    folders = (BACKUP_SCRATCH, CHECK_SCRATCH, MOVE_SCRATCH, RESTORE_SCRATCH)
    if any((home / name).exists() for name in (*folders, _DESTINATION)):
        with suppress(Conflict), backup_lock(home):
            for name in folders:
                shutil.rmtree(home / name, ignore_errors=True)
            _remove_draft(home)


def _remove_draft(home: Path) -> None:
    # Its disk may be away or read-only by now, and that must not keep Freehold from starting.
    with suppress(OSError, ValueError):
        path = Path(os.fsdecode((home / _DESTINATION).read_bytes()))
        if path.parent.is_dir():
            archive.draft_of(path).unlink(missing_ok=True)
            (home / _DESTINATION).unlink()
