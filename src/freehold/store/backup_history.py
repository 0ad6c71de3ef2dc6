"""The backups that this home has made, and the state of its nightly backups.

The history is a file, so that it can be read and written while the database is damaged.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from freehold.home import write_atomically

HISTORY = "backup-history.json"

_REMEMBERED_BY_HAND, _REMEMBERED_NIGHTLY = 10, 1000


class CompletedBackup(BaseModel):
    path: str
    size: int
    taken_at: int
    #: No chain in it is broken, and no file of the library is lost or altered.
    good: bool
    encrypted: bool
    #: Whether it is a nightly backup. One that `freehold backup` made is never removed.
    nightly: bool
    #: The id of the oldest account, which tells this database from one that began again empty.
    first_account: str | None


class Failure(BaseModel):
    at: int
    cause: str


class BackupHistory(BaseModel):
    #: These are in the order in which they were made, even if the clock was wrong.
    backups: list[CompletedBackup] = []
    #: The time in the plan for which the latest nightly backup was made.
    night: int | None = None
    #: An admin has asked for a backup that has not begun yet.
    requested: bool = False
    running: bool = False
    #: Why the latest nightly backup failed or is incomplete.
    failure: Failure | None = None

    @property
    def last_good(self) -> CompletedBackup | None:
        return next((made for made in reversed(self.backups) if made.good), None)

    @property
    def problem(self) -> str | None:
        return f"The last nightly backup failed. {self.failure.cause}" if self.failure else None

    def add(self, new: CompletedBackup) -> None:
        others = [made for made in self.backups if made.path != new.path]
        alike = [made for made in others if (made.nightly, made.good) == (new.nightly, new.good)]
        too_old = alike[: -(_REMEMBERED_NIGHTLY if new.nightly else _REMEMBERED_BY_HAND)]
        self.backups = [*(made for made in others if made not in too_old), new]


def read_history(home: Path) -> BackupHistory:
    """Return the history, or an empty one if it is unreadable, so that no backup is removed."""
    try:
        return BackupHistory.model_validate_json((home / HISTORY).read_bytes())
    except (OSError, ValidationError):
        return BackupHistory()


@contextmanager
def changing_history(home: Path) -> Iterator[BackupHistory]:
    with FileLock(home / "backup-history.lock"):
        history = read_history(home)
        yield history
        write_atomically(home / HISTORY, history.model_dump_json(indent=2).encode())
