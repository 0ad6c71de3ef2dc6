"""The working copies of the database that commands make, and removing those that a kill left."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from freehold.errors import Conflict
from freehold.store.migrate import BACKUPS

#: These two are in use only while the backup lock is held.
BACKUP_SCRATCH, CHECK_SCRATCH = "tmp/backup", "tmp/check"
#: These two are in use only while nothing serves the home.
MOVE_SCRATCH, RESTORE_SCRATCH = "tmp/move", ".restoring"


@contextmanager
def backup_lock(home: Path) -> Iterator[None]:
    try:
        held = FileLock(home / "backup.lock").acquire(blocking=False)
    except Timeout:
        raise Conflict("Another backup of this home is being written or checked.") from None
    with held:
        yield


def remove_leftovers(home: Path) -> None:
    """Only a process that serves the home may call this. A backup under way is left alone."""
    names = (BACKUP_SCRATCH, CHECK_SCRATCH, MOVE_SCRATCH, RESTORE_SCRATCH)
    if folders := [home / name for name in names if (home / name).exists()]:
        with suppress(Conflict), backup_lock(home):
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
            # A migration writes its own backup under another lock.
            with FileLock(home / "migrate.lock"):
                for draft in home.glob(f"{BACKUPS}/.*.unfinished"):
                    draft.unlink(missing_ok=True)
