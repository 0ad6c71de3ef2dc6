"""Delete old nightly backups."""

from pathlib import Path

from freehold.store.backup_history import CompletedBackup, changing_history, read_history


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
