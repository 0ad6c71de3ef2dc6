"""The settings of quotas, retention and nightly backups."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from freehold.settings.automation import Zone
from freehold.settings.forms import about
from freehold.settings.page import real_path
from freehold.settings.values import Secret, Table

Days = Annotated[float, Field(gt=0, le=36500)]
Mebibytes = Annotated[int, Field(ge=1, le=1 << 40)]
TimeOfDay = Annotated[str, Field(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]
Keep = Annotated[int, Field(ge=1, le=365)]


class RetentionSettings(Table):
    # A chat's runs go together, as each prompt rests on the last.
    run_days: Annotated[
        Days | None,
        about("Days to keep chats", "Counted from a chat's last use. Empty keeps them for ever."),
    ] = None
    file_days: Annotated[
        Days | None,
        about("Days to keep files", "For files that nothing uses. Empty keeps them for ever."),
    ] = None


class QuotaSettings(Table):
    workspace_mib: Annotated[
        Mebibytes | None, about("Each workspace", "The most that one may hold, in MiB.")
    ] = None
    person_mib: Annotated[
        Mebibytes | None, about("Each person", "The most that one may hold, in MiB.")
    ] = None
    people: Annotated[
        dict[str, Mebibytes], about("Single people", "Quotas in MiB, by the id of the account.")
    ] = {}


def _check_backup_folder(folder: str, info: ValidationInfo) -> str:
    """Whoever can read a backup has every key, so the page cannot choose where one goes."""
    if not Path(folder).is_absolute():
        raise ValueError("must be a whole path, such as /mnt/backup/freehold")
    if not (limits := info.context):
        return folder
    path, own = real_path(folder), real_path(limits.home / "backups")
    if path.is_relative_to(own) or path in map(real_path, limits.backup_roots):
        return str(path)  # A link on the way could be changed after this check.
    if path.is_relative_to(real_path(limits.home)):
        raise ValueError(f"lies in Freehold's home, where backups can go only to {own}")
    raise ValueError(
        "has not been named for backups. On Freehold's machine, run "
        f"`freehold roots add --backups {shlex.quote(str(path))}` and then save again"
    )


class BackupPlan(Table):
    folder: Annotated[
        str, AfterValidator(_check_backup_folder), about("Folder", "Where backups are written.")
    ]
    mount_point: Annotated[
        str, about("Mount point", "No backup is made unless the folder's disk is mounted here.")
    ] = "/"
    time: Annotated[TimeOfDay, about("Time", "When a backup is made, such as 03:30.")] = "03:30"
    timezone: Annotated[Zone, about("Time zone", "The zone of that time.")] = "UTC"
    keep: Annotated[Keep, about("Backups to keep", "Older ones are deleted.")] = 7
    passphrase: Annotated[
        Secret | None, about("Passphrase", "Without one, backups are not encrypted.")
    ] = None
