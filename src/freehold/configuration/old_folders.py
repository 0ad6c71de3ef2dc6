"""Keep the folders of an older home in use, though no root has been named for them.

They do not become roots, which would let the page write to them and give them to programs.
"""

from pathlib import Path

import sqlalchemy as sa
from pydantic import JsonValue

from freehold.configuration import history
from freehold.configuration.merging import BACKUP_ROOTS, IMPORTED_FOLDERS
from freehold.configuration.sections import Key
from freehold.policy.files import OLD_LAST_GOOD
from freehold.settings.page import real_path
from freehold.store.database import Database, advisory_lock

_folder = sa.table("collections", sa.column("folder")).c.folder


def import_folders(home: Path, database: Database) -> None:
    """Call this after the backup plan is imported, and before `import_agents` ends the upgrade."""
    if not (home / OLD_LAST_GOOD).exists():
        return
    with database.writing() as tx:
        advisory_lock(tx, history.table.name)
        entries = history.entries(tx)
        if entries.keys() & {BACKUP_ROOTS, IMPORTED_FOLDERS}:
            return
        folders: dict[Key, JsonValue] = {}
        if connected := tx.scalars(sa.select(_folder).where(_folder.is_not(None))).all():
            folders[IMPORTED_FOLDERS] = [*sorted(connected)]
        plan = entries[Key("backups")].value if Key("backups") in entries else None
        if isinstance(plan, dict) and isinstance(folder := plan.get("folder"), str):
            folders[BACKUP_ROOTS] = [str(real_path(folder))]
        if folders:
            history.append(tx, folders, history.UPGRADE)
