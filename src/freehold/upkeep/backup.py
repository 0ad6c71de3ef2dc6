"""Write the whole installation to one file, while it runs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from freehold.accounts.people import accounts
from freehold.configuration.old_model_files import require_model_keys
from freehold.errors import DiskFull, FreeholdError, Invalid, Unavailable
from freehold.home import MACHINE
from freehold.library.records import files
from freehold.library.stores import ObjectMissing, Stores
from freehold.runs.tables import chats, projects, runs
from freehold.settings import Settings
from freehold.store import age, archive, cleanups, snapshot
from freehold.store.archive import ArchiveEntry, ArchiveWriter
from freehold.store.backup_history import HISTORY, CompletedBackup, changing_history, read_history
from freehold.store.database import Database
from freehold.store.disk import Disk
from freehold.store.migrate import BACKUPS, HALF_RESTORED
from freehold.store.schema import Row
from freehold.upkeep import leftovers, objects, outside_secrets, trees
from freehold.upkeep.homes.reading import LOST, WorkspaceReader
from freehold.upkeep.integrity import LOST_FILES, broken_chains
from freehold.vault import Vault

LIBRARY, WORKSPACES = "library", "workspaces"
#: The suffix of a browser profile among the workspaces. Its cookies are live sign-ins.
BROWSER = ".+browser"

_DISPOSABLE = (
    *("models", "cache", "tmp", "nodes", "*.lock", "freehold.log*", "lost+found"),
    *(BACKUPS, "replaced-*", leftovers.RESTORE_SCRATCH, HALF_RESTORED, HISTORY),
)


def is_disposable(name: str) -> bool:
    """Return whether backups and restores leave alone this entry at the top of the home."""
    return any(fnmatchcase(name, pattern) for pattern in _DISPOSABLE)


def is_database(name: str) -> bool:
    return name in (snapshot.DATABASE + ending for ending in ("", "-wal", "-shm", "-journal"))


def check_folder(home: Path, folder: Path) -> None:
    """Refuse a folder in the home, where agents could read a backup and the next would hold it."""
    home, folder = home.resolve(), folder.resolve()
    if folder.is_relative_to(home) and not folder.is_relative_to(home / BACKUPS):
        raise Invalid(
            f"The next backup would hold this one. Put it outside the home, or in {home / BACKUPS}."
        )


@dataclass
class Backup:
    home: Path
    database: Database
    stores: Stores
    #: This is given a sentence for each file or secret that could not be copied.
    tell: Callable[[str], None]
    passphrase: str | None = None
    #: An encrypted backup holds the secrets that these read from variables and files.
    settings: Settings | None = None
    nightly: bool = False
    #: Broken chains, and library files whose objects are lost or damaged.
    faults: list[str] = field(default_factory=list)
    _shares_disk: bool = field(default=False, init=False)

    @classmethod
    def of(
        cls,
        home: Path,
        settings: Settings,
        vault: Vault,
        tell: Callable[[str], None],
        **options: Any,
    ) -> Self:
        """Prepare a backup of the home, once its keys have been found to fit."""
        require_model_keys(vault, home)
        stores = Stores(home, settings.library, vault)
        return cls(home, vault.database, stores, tell, settings=settings, **options)

    def write(self, path: Path) -> Path:
        """Write the backup and return its path. One with faults never replaces an earlier one."""
        self._check_place(path)
        has_earlier = path.exists() and path.stat().st_size > 0
        self._shares_disk = path.parent.stat().st_dev == self.home.stat().st_dev
        if self.database.is_sqlite:
            self._require_room((self.home / snapshot.DATABASE).stat().st_size)
        with (
            leftovers.backup_lock(self.home),
            leftovers.noting_destination(self.home, path),
            snapshot.taken(self.database, self.home / leftovers.BACKUP_SCRATCH) as copy,
        ):
            self.faults += broken_chains(copy.database, self.home)
            with copy.database.reading() as tx:
                first_account = tx.scalar(sa.select(sa.func.min(accounts.c.id)))
            if not first_account:
                self._require_new_home(has_earlier)
            header = copy.header(whole=True)
            with archive.writing(path, header, self.passphrase, copy.folder) as writer:
                self._add_home(writer)
                self._add_outside_secrets(writer)
                self._add_workspaces(writer, copy.database)
                self._add_library(writer, copy)
                for entry, content in trees.walk(copy.finished(), snapshot.DATABASE, self._fail):
                    self._add(writer, entry, content)
                if self.faults and (has_earlier or self.nightly):
                    writer.path = path.with_name(f"{path.name}.incomplete")
                    self._check_place(writer.path)
            self._record(writer.path, header.taken_at, first_account)
        return writer.path

    def _check_place(self, path: Path) -> None:
        if not (folder := path.parent.resolve()).is_dir() and folder != self.home / BACKUPS:
            raise FreeholdError(f"There is no folder {path.parent}.")
        check_folder(self.home, folder)
        folder.mkdir(exist_ok=True)
        if path.exists() and not (path.is_file() and _can_be_replaced(path, self.passphrase)):
            is_encrypted = path.is_file() and age.is_encrypted(path)
            what = "a backup with this passphrase" if is_encrypted else "a backup"
            raise FreeholdError(f"{path} exists and is not {what}. Choose another name.")

    def _require_new_home(self, has_earlier: bool) -> None:
        """Raise if the database has no accounts because it has lost its data."""
        if has_earlier or any(made.first_account for made in read_history(self.home).backups):
            raise FreeholdError(
                "The database has no accounts, so its data may have been lost. No backup was "
                "written or replaced. Restore an earlier one, or create an account."
            )

    def _record(self, path: Path, taken_at: int, first_account: str | None) -> None:
        made = CompletedBackup(
            path=str(path.parent.resolve() / path.name).encode(errors="replace").decode(),
            size=path.stat().st_size,
            taken_at=taken_at,
            good=not self.faults,
            encrypted=bool(self.passphrase),
            nightly=self.nightly,
            first_account=first_account,
        )
        with changing_history(self.home) as history:
            history.add(made)

    def _add(self, writer: ArchiveWriter, entry: ArchiveEntry, content: Iterable[bytes]) -> None:
        writer.add(entry, self._leaving_room(content) if self._shares_disk else content)

    def _leaving_room(self, content: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in content:
            self._require_room(len(chunk))
            yield chunk

    def _require_room(self, needed: int) -> None:
        """Raise if the backup would fill the home's disk, which would stop everyone's chats."""
        if Disk.of(self.home).spare < needed:
            raise DiskFull("The backup would fill the disk that Freehold runs on. Free some space.")

    def _note(self, name: str, reason: str) -> None:
        (self.faults.append if reason == LOST else self.tell)(f"{name!r}: {reason}.")

    def _fail(self, path: str, reason: str) -> None:
        raise FreeholdError(f"Cannot back up {self.home / path}: {reason}.")

    def _add_home(self, writer: ArchiveWriter) -> None:
        added_apart = (LIBRARY, WORKSPACES, outside_secrets.FILE)
        for top in sorted(self.home.iterdir()):
            name = top.name
            if not (is_disposable(name) or is_database(name) or name in (*added_apart, MACHINE)):
                for entry, content in trees.walk(top.resolve(), name, self._fail):
                    self._add(writer, entry, content)

    def _add_outside_secrets(self, writer: ArchiveWriter) -> None:
        if self.passphrase and self.settings:
            content, unread = outside_secrets.collect(self.home, self.settings)
            writer.add(ArchiveEntry(outside_secrets.FILE, size=len(content)), [content])
            for name in unread:
                self._note(name, "its secret cannot be read here, so the backup lacks it")

    def _add_workspaces(self, writer: ArchiveWriter, copy: Database) -> None:
        """Add the workspaces. They are newer than the snapshot, so they hold all that it names."""
        writer.add(ArchiveEntry(WORKSPACES, "folder", mode=0o700))
        reader = WorkspaceReader(self.home, self.database, self.stores)
        for name in reader.folders():
            if not name.endswith(BROWSER) and has_owner(copy, name):
                for entry, content in reader.walk(name, f"{WORKSPACES}/{name}", self._note):
                    self._add(writer, entry, content)

    def _add_library(self, writer: ArchiveWriter, copy: snapshot.DatabaseSnapshot) -> None:
        """Add the library, and remove from the snapshot each file that could not be added."""
        writer.add(ArchiveEntry(LIBRARY, "folder", mode=0o700))
        earlier = len(self.faults)
        for file in objects.each_row(copy.database, files):
            if not (file.ready and self._add_object(writer, file, copy.folder)):
                with copy.database.writing() as tx:
                    tx.execute(files.delete().filter_by(id=file.id))
        if lost := "\n".join(self.faults[earlier:]).encode():
            writer.add(ArchiveEntry(LOST_FILES, size=len(lost)), [lost])

    def _add_object(self, writer: ArchiveWriter, file: Row, scratch: Path) -> bool:
        try:
            with objects.spooled(self.stores.read(file.store, file.id), scratch) as spooled:
                changed = file.created_at // 1000
                entry = ArchiveEntry(f"{LIBRARY}/{file.id}", size=spooled.size, changed=changed)
                self._add(writer, entry, spooled.chunks())
        except Unavailable as error:
            with self.database.reading() as tx:
                if not tx.scalar(sa.select(files.c.ready).filter_by(id=file.id)):
                    return False  # Its owner has deleted it since.
            if not isinstance(error, ObjectMissing):
                raise
            self.faults.append(f"{file.store}: the file {file.id} has no object")
            return False
        if spooled.sha256 != file.sha256:
            self.faults.append(f"{file.store}: the file {file.id} is not as it was stored")
        return True


def _can_be_replaced(path: Path, passphrase: str | None) -> bool:
    try:
        return not path.stat().st_size or bool(archive.ArchiveReader(path, passphrase).header)
    except FreeholdError:
        return False


def has_owner(database: Database, workspace: str) -> bool:
    """Return whether a workspace's owner exists. One without an owner could never be erased."""
    owner = workspace.partition(".")[0]
    with database.reading() as tx:
        if owner.isprintable() and any(
            tx.scalar(sa.select(table.c.id).filter_by(id=owner))
            for table in (chats, projects, accounts, runs)
        ):
            return True
        # A project that is being deleted may still hold the files of its chats. This comes last,
        # so that a deletion between the two queries is seen.
        return any(owner == cleanup.about.get("project_id") for cleanup in cleanups.unfinished(tx))
