"""Where and when nightly backups are made, and which are kept."""

import os
import tempfile
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path
from secrets import token_hex
from zoneinfo import ZoneInfo

from freehold.configuration.sections import Key
from freehold.configuration.store import SettingsStore
from freehold.errors import FreeholdError, Invalid
from freehold.settings import upkeep
from freehold.store import age
from freehold.store.backup_history import CompletedBackup, changing_history, read_history
from freehold.store.schema import to_milliseconds
from freehold.upkeep.backup import check_folder
from freehold.vault import Vault

KEY = Key("backups")


class BackupPlan(upkeep.BackupPlan):
    """The plan in the settings, with what follows from it."""

    def read_passphrase(self, vault: Vault) -> str | None:
        if not self.passphrase:
            return None
        return age.check_passphrase(vault.reveal(self.passphrase, "backups.passphrase"))

    def night_before(self, at: int) -> int:
        """Return the latest time, up to `at`, at which a backup was due."""
        times = (self._due(at, days) for days in (0, -1, -2))
        return next(due for due in times if due <= at)

    def night_after(self, at: int) -> int:
        times = (self._due(at, days) for days in (0, 1, 2))
        return next(due for due in times if due > at)

    def new_path(self, at: int) -> Path:
        """Return a path for a backup. A random part keeps it unique even if the clock is wrong."""
        name = f"freehold_{self._local(at):%Y-%m-%d_%H%M}_{token_hex(3)}.tar.gz"
        return Path(self.folder, name + age.SUFFIX if self.passphrase else name)

    def require_folder(self) -> None:
        """Raise unless the folder is on its disk. An unmounted disk leaves an empty folder."""
        if not (folder := Path(self.folder)).is_dir():
            raise FreeholdError(
                f"The folder {folder} is missing. Is its disk connected? If the folder is gone "
                "for good, save the backup settings again, which makes a new one."
            )
        if not mount_point_of(folder).is_relative_to(self.mount_point):
            raise FreeholdError(
                f"The disk that held {folder} is not mounted at {self.mount_point}. Connect it. "
                "To use the folder as it is now, switch nightly backups off and on again."
            )

    def remake_folder(self) -> None:
        """Make the folder again, unless the disk that held it is away."""
        folder = Path(self.folder)
        if mount_point_of(folder.parent).is_relative_to(self.mount_point):
            # The backup that follows reports a folder that is still missing.
            with suppress(OSError):
                folder.mkdir(mode=0o700, exist_ok=True)

    def _local(self, at: int) -> datetime:
        return datetime.fromtimestamp(at / 1000, ZoneInfo(self.timezone))

    def _due(self, at: int, days_later: int) -> int:
        day = self._local(at).date() + timedelta(days=days_later)
        due = datetime.combine(day, time.fromisoformat(self.time), ZoneInfo(self.timezone))
        return to_milliseconds(due)


def plan_in(store: SettingsStore) -> BackupPlan | None:
    """Return the plan, or None if there is none. Raise if one is stored and not in force."""
    if problem := store.problems.get(KEY):
        raise FreeholdError(f"Their settings are not in force: {problem}")
    plan = store.current.backups
    return BackupPlan.model_construct(**dict(plan)) if plan else None


def prepare_folder(home: Path, folder: Path) -> Path:
    """Make sure that backups can be written to a newly chosen folder. Return its mount point."""
    try:
        check_folder(home, folder)
        # Its parents are not made, since a disk that is not mounted would be hidden that way.
        folder.mkdir(mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return mount_point_of(folder)
    except FileNotFoundError:
        raise Invalid(f"There is no folder {folder.parent}. Is its disk connected?") from None
    except FileExistsError:
        raise Invalid(f"{folder} is not a folder.") from None
    except OSError as error:
        raise Invalid(f"Freehold cannot write to {folder}: {error.strerror}.") from error


def mount_point_of(folder: Path) -> Path:
    real = Path(os.path.realpath(folder))
    return next(path for path in (real, *real.parents) if path.is_mount())


def is_in_place(made: CompletedBackup) -> bool:
    """Return whether the file is still there, and has the size with which it was written."""
    try:
        return Path(made.path).lstat().st_size == made.size
    except OSError:
        return False


def rotate(home: Path, newest: Path, keep: int) -> None:
    """Delete all but the newest `keep` nightly backups in the folder.

    Only good backups displace a good one, and a file that the history does not list stays.
    """
    nightly = [made for made in reversed(read_history(home).backups) if made.nightly]
    folder = newest.parent.resolve()
    newer: list[CompletedBackup] = []
    for made in nightly:
        # A database that began again empty must not push out the backups of the one before it.
        same_data = made.first_account == nightly[0].first_account
        if not (same_data and Path(made.path).parent == folder and is_in_place(made)):
            continue
        if sum(other.good or not made.good for other in newer) < keep:
            newer.append(made)
            continue
        Path(made.path).unlink()
        with changing_history(home) as history:
            history.backups = [other for other in history.backups if other != made]
