"""Write the whole installation to one file, while it runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import sqlalchemy as sa

from freehold.accounts.people import accounts
from freehold.errors import FreeholdError, Unavailable
from freehold.library.records import files
from freehold.library.stores import Missing, Stores
from freehold.runs.tables import chats, projects, runs
from freehold.store import archive, snapshot
from freehold.store.archive import Entry, Writer
from freehold.store.database import Database
from freehold.store.migrate import BACKUPS, HALF_RESTORED
from freehold.store.schema import Row
from freehold.upkeep import objects, trees
from freehold.upkeep.leftovers import BACKUP_SCRATCH, RESTORE_SCRATCH, backup_lock
from freehold.upkeep.soundness import broken_chains

LIBRARY, WORKSPACES = "library", "workspaces"
#: After an account's id, among the workspaces. Its cookies are live sign-ins to other sites.
BROWSER = ".+browser"

_DISPOSABLE = (
    *("models", "cache", "tmp", "nodes", "*.lock", "freehold.log*", "lost+found"),
    *(BACKUPS, "replaced-*", RESTORE_SCRATCH, HALF_RESTORED),
)
_AT_ONCE = 500


def is_disposable(name: str) -> bool:
    """Of the names right in the home: those that no backup holds, and no restore touches."""
    return any(fnmatchcase(name, pattern) for pattern in _DISPOSABLE)


def is_database(name: str) -> bool:
    return name in (snapshot.DATABASE + ending for ending in ("", "-wal", "-shm", "-journal"))


def each_file(database: Database, *conditions: sa.ColumnElement[bool]) -> Iterator[Row]:
    """With no transaction open in between."""
    query, after = sa.select(files).where(*conditions).order_by(files.c.id).limit(_AT_ONCE), ""
    while True:
        with database.reading() as tx:
            rows = tx.execute(query.where(files.c.id > after)).all()
        if not rows:
            return
        yield from rows
        after = rows[-1].id


@dataclass
class Backup:
    home: Path
    database: Database
    stores: Stores
    #: Of what is in workspaces and could not be copied.
    note: trees.Report
    #: Broken chains, and library files whose objects are lost or damaged.
    faults: list[str] = field(default_factory=list)

    def write(self, path: Path) -> Path:
        """Return where it went. A backup with faults goes beside an earlier one, which stays."""
        self._check_place(path)
        has_earlier = path.exists() and path.stat().st_size > 0
        with (
            backup_lock(self.home),
            snapshot.taken(self.database, self.home / BACKUP_SCRATCH) as copy,
            archive.writing(path, copy.header(whole=True)) as writer,
        ):
            self.faults += broken_chains(copy.database, self.home)
            if has_earlier and not _has_accounts(copy.database):
                raise FreeholdError(
                    f"The database has no accounts, so its data may have been lost. {path} was "
                    "not replaced. To back up this home anyway, choose another name."
                )
            self._add_home(writer)
            self._add_workspaces(writer, copy.database)
            self._add_library(writer, copy)
            writer.add_path(snapshot.DATABASE, copy.finished())
            if self.faults and has_earlier:
                writer.path = path.with_name(f"{path.name}.incomplete")
                self._check_place(writer.path)
        return writer.path

    def _check_place(self, path: Path) -> None:
        if not (folder := path.parent.resolve()).is_dir() and folder != self.home / BACKUPS:
            raise FreeholdError(f"There is no folder {path.parent}.")
        home = self.home.resolve()
        if folder.is_relative_to(home) and not folder.is_relative_to(home / BACKUPS):
            raise FreeholdError(
                f"The next backup would hold this one. Put it outside the home, or in {BACKUPS}/."
            )
        folder.mkdir(exist_ok=True)
        if path.exists() and not (path.is_file() and _can_be_replaced(path)):
            raise FreeholdError(f"{path} exists and is not a backup. Choose another name.")

    def _add_home(self, writer: Writer) -> None:
        def fail(path: str, reason: str) -> None:
            raise FreeholdError(f"Cannot back up {self.home / path}: {reason}.")

        for top in sorted(self.home.iterdir()):
            name = top.name
            if not (is_disposable(name) or is_database(name) or name in (LIBRARY, WORKSPACES)):
                for entry, content in trees.walk(top, name, fail, follow=True):
                    writer.add(entry, content)

    def _add_workspaces(self, writer: Writer, copy: Database) -> None:
        """After the snapshot, so that each has at least what the ledger says was written."""
        writer.add(Entry(WORKSPACES, "folder", mode=0o700))
        for root in sorted((self.home / WORKSPACES).glob("*")):
            if not root.name.endswith(BROWSER) and _knows(copy, root.name.partition(".")[0]):
                for entry, content in trees.walk(root, f"{WORKSPACES}/{root.name}", self.note):
                    writer.add(entry, content)

    def _add_library(self, writer: Writer, copy: snapshot.Snapshot) -> None:
        """The snapshot then names exactly the files that the backup holds."""
        writer.add(Entry(LIBRARY, "folder", mode=0o700))
        for file in each_file(copy.database):
            if not (file.ready and self._add_object(writer, file, copy.folder)):
                with copy.database.writing() as tx:
                    tx.execute(files.delete().filter_by(id=file.id))

    def _add_object(self, writer: Writer, file: Row, scratch: Path) -> bool:
        try:
            with objects.held(self.stores.read(file.store, file.id), scratch) as held:
                changed = file.created_at // 1000
                entry = Entry(f"{LIBRARY}/{file.id}", size=held.size, changed=changed)
                writer.add(entry, held.chunks())
        except Unavailable as error:
            with self.database.reading() as tx:
                if not tx.scalar(sa.select(files.c.ready).filter_by(id=file.id)):
                    return False  # Its owner has deleted it since.
            if not isinstance(error, Missing):
                raise
            self.faults.append(f"{file.store}: the file {file.id} has no object")
            return False
        if held.sha256 != file.sha256:
            self.faults.append(f"{file.store}: the file {file.id} is not as it was stored")
        return True


def _can_be_replaced(path: Path) -> bool:
    try:
        return not path.stat().st_size or bool(archive.Reader(path).header)
    except FreeholdError:
        return False


def _has_accounts(copy: Database) -> bool:
    with copy.reading() as tx:
        return tx.execute(sa.select(accounts.c.id).limit(1)).first() is not None


def _knows(copy: Database, owner: str) -> bool:
    """A workspace that is newer than the snapshot would be nobody's, and could never be erased."""
    with copy.reading() as tx:
        return owner.isprintable() and any(
            tx.scalar(sa.select(table.c.id).filter_by(id=owner))
            for table in (chats, projects, accounts, runs)
        )
