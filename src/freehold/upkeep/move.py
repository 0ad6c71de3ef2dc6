"""Move an installation from SQLite and a folder to PostgreSQL and S3. The old data is only read."""

import re
import tomllib
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from freehold.errors import FreeholdError
from freehold.home import read_text, write_atomically
from freehold.library.records import files
from freehold.library.stores import FOLDER, ObjectMissing, Stores
from freehold.settings import Settings, settings_errors
from freehold.store import revisions, snapshot
from freehold.store.database import Database
from freehold.upkeep import objects, postgres
from freehold.upkeep.integrity import SETTINGS
from freehold.upkeep.leftovers import MOVE_SCRATCH
from freehold.vault import Vault

_TABLE = re.compile(r"^[ \t]*\[", re.MULTILINE)


class Destination:
    """The settings that name the new database and buckets, merged with the present ones."""

    def __init__(self, home: Path, now: Settings, path: Path) -> None:
        self._path = home / SETTINGS
        self._old = read_text(self._path) if self._path.exists() else ""
        self.lines = read_text(path)
        with settings_errors(path):
            given = tomllib.loads(self.lines)
            self._merged = _merged(tomllib.loads(self._old), given)
            self.settings = Settings.model_validate(self._merged)
        if not given.get("database") or given.keys() - {"database", "library"}:
            raise FreeholdError(f"{path} must set database, and may set library. Nothing else.")
        # A file's record names its store by the table, so it would seem to be there already.
        if replaced := _buckets(now) - _buckets(self.settings):
            key = min(replaced)[0]
            raise FreeholdError(
                f"{path} names another bucket for {key}, which this installation has already. "
                "Leave it out. To change buckets, restore a backup with --keep-settings."
            )

    def adopt(self) -> bool:
        """Add the new lines to the settings file, if that is safe. Return whether it was done."""
        table = _TABLE.search(self.lines)
        first = table.start() if table else len(self.lines)
        parts = (self.lines[:first], self._old, self.lines[first:])
        text = "\n\n".join(part.strip() for part in parts if part.strip()) + "\n"
        with suppress(tomllib.TOMLDecodeError, OSError):
            if tomllib.loads(text) == self._merged and not self._path.is_symlink():
                write_atomically(
                    self._path.with_name(f"{SETTINGS}.before-move"), self._old.encode()
                )
                write_atomically(self._path, text.encode())
                return True
        return False


@dataclass
class DatabaseMove:
    """One move. The caller must make sure that nothing serves the home."""

    home: Path
    vault: Vault
    to: Settings
    replace: bool
    #: The number of rows that were copied, or None if an earlier try had copied them.
    rows: int | None = None
    files: int = 0
    set_aside: str | None = None
    faults: list[str] = field(default_factory=list)

    def carry_out(self) -> None:
        stores = Stores(self.home, self.to.library, self.vault)
        with (
            closing(Database(self.home, self.to.database_url(self.home))) as target,
            snapshot.taken(self.vault.database, self.home / MOVE_SCRATCH) as copy,
        ):
            with copy.database.writing() as tx:
                tx.execute(files.delete().where(~files.c.ready, files.c.store == FOLDER))
            objects.assign(copy.database, stores)
            with copy.database.reading() as source, target.reading() as tx:
                arrived = self._is_already_copied(tx, source)
            self._send_files(copy, stores)
            if not arrived:
                with copy.database.reading() as source, target.writing() as tx:
                    self.set_aside = postgres.set_aside(tx, postgres.new_name())
                    self.rows = postgres.fill(tx, source)

    def _is_already_copied(self, tx: sa.Connection, source: sa.Connection) -> bool:
        postgres.require_no_live_nodes(tx, self.to.cluster)
        if not postgres.is_used(tx):
            return False
        current = revisions.current(tx) == revisions.current(source)
        if current and not postgres.differences(tx, source, snapshot.persistent_tables("head")):
            return True
        if not self.replace:
            raise FreeholdError(
                "The PostgreSQL database is in use, and is not a copy of this one. Nothing was "
                "changed. With --replace, what is there is set aside first."
            )
        return False

    def _send_files(self, copy: snapshot.DatabaseSnapshot, stores: Stores) -> None:
        for file in objects.each_row(self.vault.database, files, files.c.ready):
            with copy.database.reading() as tx:
                store = tx.execute(sa.select(files.c.store).filter_by(id=file.id)).scalar_one()
            if store == file.store:
                continue
            with ExitStack() as stack:
                try:
                    source = stores.read(file.store, file.id)
                    spooled = stack.enter_context(objects.spooled(source, copy.folder))
                except ObjectMissing:
                    self.faults.append(f"{file.store}: the file {file.id} has no object")
                    continue
                if not objects.has_object(stores, store, file.id, spooled.sha256):
                    objects.send(stores, store, file.id, spooled)
            self.files += 1


def _buckets(settings: Settings) -> set[tuple[str, str, str]]:
    named = {f"library.users.{name}": one for name, one in settings.library.users.items()}
    every = {"library.s3": settings.library.s3, **named}
    return {(key, one.url, one.bucket) for key, one in every.items() if one}


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    both = (key for key in old.keys() & new.keys() if key in ("library", "users"))
    deeper = (key for key in both if isinstance(new[key], dict))
    return old | new | {key: _merged(old[key], new[key]) for key in deeper}
