"""Restore a backup into a home. All is prepared beside the old contents, which are kept."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from freehold.cluster import presence
from freehold.configuration.sharing.service import AGREED
from freehold.errors import FreeholdError, Unavailable
from freehold.home import MACHINE, resolve_path, write_atomically
from freehold.ledger.chain import Ledger
from freehold.library.records import files
from freehold.library.stores import FOLDER, Stores
from freehold.machines import joining
from freehold.policy.files import LAST_GOOD, OLD_LAST_GOOD
from freehold.settings import Settings, load_settings
from freehold.store import revisions, snapshot
from freehold.store.archive import ArchiveReader
from freehold.store.database import Database
from freehold.store.disk import sync
from freehold.store.migrate import HALF_RESTORED, KEYS
from freehold.upkeep import objects, outside_secrets, pending_work, postgres, trees
from freehold.upkeep.backup import LIBRARY, is_database, is_disposable
from freehold.upkeep.integrity import SETTINGS, pop_lost_files, require_database
from freehold.upkeep.leftovers import RESTORE_SCRATCH
from freehold.upkeep.new_machine import SettingsEditor
from freehold.vault import Vault

#: A start makes these, even if nobody ever signs in.
_MADE_BY_STARTING = (*KEYS, LAST_GOOD, OLD_LAST_GOOD, AGREED, MACHINE)
_HOW = "Nothing was changed. With --replace, what is there is set aside first."


@dataclass
class Restore:
    """One restore. The caller must make sure that nothing serves the home."""

    home: Path
    backup: ArchiveReader
    replace: bool
    keep_settings: bool
    #: How much pending work of each kind was held back.
    held_back: Counter[str] = field(default_factory=Counter)
    #: Where the old contents are now.
    set_aside: list[str] = field(default_factory=list)
    #: How the backup's settings were changed to fit this machine.
    changes: list[str] = field(default_factory=list)
    #: The library files that were already lost or altered when the backup was made.
    lost: list[str] = field(default_factory=list)

    def carry_out(self) -> None:
        whole, aside = self.backup.header.whole, postgres.new_name()
        kept = self._kept() if self.keep_settings or not whole else set()
        self._require_unused(kept)
        with snapshot.scratch(self.home / RESTORE_SCRATCH) as stage, ExitStack() as stack:
            self._unpack(stage, kept)
            self.lost = pop_lost_files(stage)
            if self.backup.is_encrypted and whole:
                self._fit_settings(stage)
            settings = self._staged_settings(stage)
            target = None
            if url := settings.database_url(stage):
                target = stack.enter_context(closing(Database(stage, url)))
                with target.reading() as tx:
                    self._require_free(tx, settings)
            staged = stack.enter_context(closing(Database(stage, None)))
            with staged.writing() as tx:
                revisions.upgrade(tx)
                taken_at = self.backup.header.taken_at
                self.held_back = pending_work.hold_back(tx, Ledger.open(tx, stage), taken_at)
            if whole:
                self._fill_library(stage, staged, _stores(stage, staged, settings))
            home_id = presence.home_id(stage) if whole and target else None
            new = {path.name for path in stage.iterdir() if not is_database(path.name)} - kept
            if target is None:
                staged.close()
                stack.enter_context(self._exchanged(stage, {*new, snapshot.DATABASE}, kept, aside))
                return
            with staged.reading() as source, target.writing() as tx:
                self._require_free(tx, settings)
                with joining.restoring(tx, home_id) as folder:
                    if folder:
                        self.set_aside.append(f"the folder freehold/{folder}/ of the bucket")
                    if schema := postgres.set_aside(tx, aside):
                        self.set_aside.append(f"the schema {schema} of the database")
                    postgres.fill(tx, source)
                # It is undone if the transaction does not commit.
                stack.enter_context(self._exchanged(stage, new, kept, aside))

    def _fit_settings(self, stage: Path) -> None:
        """Adapt an encrypted backup's settings, so that its passphrase is all that it needs."""
        secrets, settings = outside_secrets.take(stage), self._staged_settings(stage)
        if self.keep_settings:
            if not settings.secrets_key:
                outside_secrets.place_key(stage, secrets)
            return
        editor = SettingsEditor(stage, self.changes.append)
        editor.supply_key(settings, secrets)
        # A home that has settings was set up before, so a store that is down is only down for now.
        if not (self.home / SETTINGS).exists():
            # They are tried without the backup's secrets, since the original may still use them.
            self._drop_missing_stores(stage, editor)
        editor.supply_secrets(self._staged_settings(stage), secrets)

    def _drop_missing_stores(self, stage: Path, editor: SettingsEditor) -> None:
        settings = self._staged_settings(stage)
        if cause := self._database_problem(stage, settings):
            editor.use_sqlite(cause)
            # Two databases must not share a bucket, or each would delete the other's files.
            cause = "The buckets belong to the PostgreSQL database."
        has_buckets = settings.library.s3 or settings.library.users
        if has_buckets and (cause := cause or _bucket_problem(stage, settings)):
            editor.use_folder(cause)

    def _database_problem(self, stage: Path, settings: Settings) -> str | None:
        try:
            if url := settings.database_url(stage):
                with closing(Database(stage, url)) as database, database.reading() as tx:
                    if postgres.is_used(tx) and not self.replace:
                        return "It holds an installation, which was left as it is."
        except FreeholdError as error:
            return str(error)
        return None

    def _kept(self) -> set[str]:
        """Name the home's settings, and the files that hold the secrets of its stores."""
        paths = (
            self._inside(secret.file)
            for key, secret in outside_secrets.named_in(load_settings(self.home))
            if secret.file and key[0] in ("database", "secrets_key", "library")
        )
        return {SETTINGS, *(path.parts[0] for path in paths if path)}

    def _staged_settings(self, stage: Path) -> Settings:
        """Load the backup's settings, with each secret's file as it will be after the exchange."""
        settings = load_settings(stage)
        for _, secret in outside_secrets.named_in(settings):
            if secret.file:
                inside = self._inside(secret.file)
                secret.file = str(
                    stage / inside if inside else resolve_path(self.home, secret.file)
                )
        return settings

    def _inside(self, file: str) -> Path | None:
        """Return a file's path from the home, if it is among what a restore replaces."""
        path = Path(os.path.relpath(resolve_path(self.home, file), self.home))
        top = path.parts[0] if path.parts else ".."
        return None if top == ".." or is_disposable(top) else path

    def _in_the_way(self, kept: set[str]) -> list[Path]:
        own = self.backup.path.resolve()
        return [
            path
            for path in sorted(self.home.iterdir())
            if not (is_disposable(path.name) or path.name in kept or path.resolve() == own)
        ]

    def _require_unused(self, kept: set[str]) -> None:
        used = [] if self.replace else [p.name for p in self._in_the_way(kept) if _is_used(p)]
        if used == [SETTINGS]:
            raise FreeholdError(
                f"The home {self.home} has a {SETTINGS}. Give --keep-settings to restore into the "
                "database and buckets that it names, or --replace to take the backup's."
            )
        if used:
            raise FreeholdError(f"The home {self.home} is in use: it has {', '.join(used)}. {_HOW}")

    def _require_free(self, tx: sa.Connection, settings: Settings) -> None:
        postgres.require_no_live_nodes(tx, settings.cluster)
        if not self.replace and postgres.is_used(tx):
            raise FreeholdError(
                f"The PostgreSQL database that the settings name is in use. {_HOW} To restore "
                f"into another, name it in this home's {SETTINGS}, and give --keep-settings."
            )

    def _unpack(self, stage: Path, kept: set[str]) -> None:
        """Unpack all but the library. This reads the whole backup, and so verifies it."""
        for entry, content in self.backup:
            top = entry.path.partition("/")[0]
            if top != LIBRARY and not is_disposable(top):
                try:
                    trees.place(stage, entry, content)
                except FileExistsError:
                    twice = f"{self.backup.path} is damaged: it holds {entry.path!a} twice."
                    raise FreeholdError(twice) from None
        require_database(self.backup, stage)
        for name in kept:
            if (stage / name).exists():
                (stage / name).replace(stage / f"{name}.from-backup")
            (stage / name).symlink_to(self.home / name)

    def _fill_library(self, stage: Path, staged: Database, stores: Stores) -> None:
        """Send each file straight to its store, so that the home needs no room for a bucket's."""
        objects.assign(staged, stores)
        for entry, content in self.backup:
            folder, _, file_id = entry.path.partition("/")
            if folder == LIBRARY and file_id.isalnum():
                with staged.reading() as tx:
                    store = tx.scalar(sa.select(files.c.store).filter_by(id=file_id))
                if store:
                    with objects.spooled(content, stage) as spooled:
                        objects.send(stores, store, file_id, spooled)

    @contextmanager
    def _exchanged(self, stage: Path, new: set[str], kept: set[str], aside: str) -> Iterator[None]:
        old, marker = self._in_the_way(kept), self.home / HALF_RESTORED
        if not self.backup.header.whole:
            on_sqlite = snapshot.DATABASE in new
            old = [p for p in old if p.name in new or (on_sqlite and is_database(p.name))]
        # The backup itself may lie in the home, under a name that it also holds.
        old += [p for p in self.home.iterdir() if p.name in new and p not in old]
        moves = [(path, self.home / aside / path.name) for path in old]
        moves += [(stage / name, self.home / name) for name in sorted(new)]
        was_whole, done = not marker.exists(), []
        os.sync()
        write_atomically(marker, b"")
        try:
            for source, target in moves:
                target.parent.mkdir(exist_ok=True)
                source.rename(target)
                done.append((source, target))
            sync(self.home)
            yield
        except BaseException:
            for source, target in reversed(done):
                target.rename(source)
            with suppress(OSError):
                (self.home / aside).rmdir()
            if was_whole:
                marker.unlink()
            raise
        marker.unlink()
        if old:
            self.set_aside.append(str(self.home / aside))


def _stores(stage: Path, staged: Database, settings: Settings) -> Stores:
    # A lost key must not bar the rest of the data. The next start will name it.
    vault = Vault(stage, staged, settings.secrets_key, checked=False)
    return Stores(stage, settings.library, vault)


def _bucket_problem(stage: Path, settings: Settings) -> str | None:
    try:
        with closing(Database(stage, None)) as staged:
            stores = _stores(stage, staged, settings)
        for name in {*stores.names} - {FOLDER}:
            asyncio.run(stores.keys(name))  # Only a listing shows that a bucket is missing.
    except FreeholdError as error:
        return str(error)
    return None


def _is_used(path: Path) -> bool:
    if path.name == snapshot.DATABASE:
        try:
            with closing(Database(path.parent, None)) as database, database.reading() as tx:
                return postgres.is_used(tx)
        except Unavailable:
            return True
    if path.name in _MADE_BY_STARTING or is_database(path.name):
        return False
    return not path.is_dir() or any(path.iterdir())
