"""Decide whether a home publishes the operator's files or mirrors them, and keep doing so.

A home remembers the digest of the published files when its own last matched them. It may publish
only while that is still what is published, or it was the last to publish. So no home overwrites
files that it has not seen.
"""

import asyncio
import logging
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from freehold import vault as vaults
from freehold.cluster import presence
from freehold.configuration.sharing import mirror, published
from freehold.configuration.sharing.own import (
    MAX_FILE_MIB,
    MAX_TOTAL_MIB,
    OwnFile,
    OwnFiles,
    is_live,
)
from freehold.configuration.sharing.published import Listing, digest_of, listing_of
from freehold.errors import FreeholdError, Unavailable
from freehold.home import MIRROR, write_atomically
from freehold.policy.files import WatchedPolicy, was_started
from freehold.settings import Settings, load_settings, sharing
from freehold.settings.values import Secret
from freehold.store.database import advisory_lock, after_commit
from freehold.vault import INSTALLATION, PUBLISHED_SECRET, Vault, secrets_in

#: The home's record of the digests that it has agreed with, one on each line.
AGREED = "operator-files.digest"
#: This variable is set in a process that has started again by itself, to read the mirror.
STARTED_AGAIN = "FREEHOLD_STARTED_AGAIN"

#: A home with thousands of files is polled less often, so that looking takes little of its time.
_POLL_SECONDS, _LONGEST_POLL_SECONDS, _IDLE_FACTOR = 0.5, 3, 20
_NO_FILES = digest_of({})

log = logging.getLogger(__name__)


class NotPublished(FreeholdError):
    """This home is empty, and the one that has the operator's files has not started yet."""


class OperatorFiles:
    def __init__(self, home: Path, vault: Vault) -> None:
        self._home, self._vault, self._database = home, vault, vault.database
        self._own = OwnFiles(home)
        #: Set when this process must start again, to read files that have changed in the mirror.
        self.outdated = asyncio.Event()
        #: Why the home's files could not be published at the last try.
        self.problem: str | None = None
        self._is_mirroring = False
        #: The digest of the listing that this process last mirrored.
        self._mirrored: str | None = None
        #: The part of the published listing that this process read at its start.
        self._started_with: Listing = {}
        #: The home's live files at the last poll, and the published digest that last had them.
        self._last_seen: Listing | None = None
        self._published_in: str | None = None
        self._secrets: dict[str, str] = {}

    @property
    def is_needed(self) -> bool:
        """On SQLite there is one home. It has a mirror only if a worker's backup was restored."""
        return not self._database.is_sqlite or (self._home / MIRROR).exists()

    def fetch(self) -> None:
        """Bring the mirror up to date for a command, unless this is the main home."""
        if self.is_needed:
            with self._lock(), self._database.reading() as tx:
                if not self._may_publish(tx):
                    self._update_mirror(tx)

    def join(self, file: Settings, *, is_worker: bool) -> Settings:
        """Return the `freehold.toml` that is in force, or raise if this home may not start."""
        if not self.is_needed:
            return file
        with self._lock(), self._database.reading() as tx:
            if published.digest(tx, self._vault) is None:
                self._require_main_home(tx, is_worker)
            self._is_mirroring = not self._may_publish(tx)
            if self._is_mirroring:
                self._require_no_rival_files(tx)
                self._started_with = _at_start(self._update_mirror(tx))
            else:
                mirror.remove(self._home)
                self._started_with = listing_of(self._own.at_start)
            return load_settings(self._home)

    def publish_at_start(self, file: Settings) -> None:
        """Publish all the home's files. Call this once they have proved good enough to start on."""
        if self.is_needed and not self._is_mirroring:
            with self._lock(), self._database.writing() as tx:
                advisory_lock(tx, AGREED)
                if not self._may_publish(tx):
                    raise FreeholdError(self._rivalry(tx))
                files = self._own.at_start | self._own.live()
                self._publish(tx, listing_of(files), files)
                self._publish_secrets(tx, self._read_secrets(file), delete_others=True)

    async def keep_in_step(self, file: Settings, policy: WatchedPolicy) -> None:
        took = 0.0
        while self.is_needed and not self.outdated.is_set():
            await asyncio.sleep(min(max(_POLL_SECONDS, took * _IDLE_FACTOR), _LONGEST_POLL_SECONDS))
            began = time.monotonic()
            try:
                # If a file then gets an error, the last good policy is the one that was published.
                await policy.current()
                is_current, self.problem = await asyncio.to_thread(self._poll, file), None
            except Unavailable:
                continue
            except Exception as error:  # Whatever it is, the polling must not end unnoticed.
                problem = f"The operator's files are not the same on every machine. {error}"
                if problem != self.problem:
                    log.error(problem, exc_info=not isinstance(error, FreeholdError | OSError))
                # A process that cannot keep its mirror must not go on with old policies.
                is_current, self.problem = not self._is_mirroring, problem
            took = time.monotonic() - began
            if not is_current:
                self.outdated.set()

    def describe(self) -> str:
        """Say where the files in force come from, or raise if some are not in force everywhere."""
        with self._database.reading() as tx:
            if not (may_publish := self._may_publish(tx)):
                self._require_no_rival_files(tx)
            if not may_publish or (self._home / MIRROR).exists():
                return f"they come from the main home, and are mirrored in {self._home / MIRROR}"
        count = len(self._listing())
        if names := sorted(self._own.left_out):
            raise FreeholdError(
                f"Other homes do not get {', '.join(names[:5])}. A file must be readable and have "
                f"at most {MAX_FILE_MIB} MiB, and all together {MAX_TOTAL_MIB} MiB."
            )
        return f"this is the main home, and every other gets its {count} files"

    def _may_publish(self, tx: sa.Connection) -> bool:
        if (current := published.digest(tx, self._vault)) in (None, *self._agreed()):
            return True
        # A database that was put back to an earlier copy has this home's own earlier files.
        if published.publisher(tx, self._vault) == presence.home_id(self._home):
            return True
        if sharing.is_main_home(self._own.settings):
            # Otherwise two such homes would take over from each other, and restart, without end.
            return not (STARTED_AGAIN in os.environ and self._is_only_behind())
        return self._own.are_any() and current in (_NO_FILES, digest_of(self._listing()))

    def _require_main_home(self, tx: sa.Connection, is_worker: bool) -> None:
        """An empty home that went first would delete what the operator's files have defined."""
        if self._own.are_any() or sharing.is_main_home(self._own.settings):
            return
        tables = (sa.table(name) for name in ("runs", "schedules", "collections"))
        is_used = any(tx.scalar(sa.select(sa.exists().select_from(table))) for table in tables)
        is_new = not was_started(self._home)
        if (self._home / MIRROR).exists() or (is_new and (is_worker or is_used)):
            raise NotPublished(
                "Waiting for freehold serve to start on the main home, which has the operator's "
                "files. If this is the main home, set cluster.main_home = true in freehold.toml."
            )

    def _require_no_rival_files(self, tx: sa.Connection) -> None:
        if self._own.are_any() and not self._is_only_behind():
            raise FreeholdError(self._rivalry(tx))

    def _is_only_behind(self) -> bool:
        """Return whether the home's files were once the published ones, as in a rolling update."""
        return digest_of(self._listing()) in self._agreed()

    def _rivalry(self, tx: sa.Connection) -> str:
        ours, theirs = self._listing(), published.listing(tx, self._vault)
        names = sorted(name for name in ours if ours[name] != theirs.get(name))
        names = names or sorted(theirs.keys() - ours.keys())
        return (
            f"The files of the home {self._home} differ from those of the main home: "
            f"{', '.join(names[:5])}. Keep them in the main home only, and here only this "
            "machine's own settings. To put this home's files in force everywhere instead, set "
            "cluster.main_home = true in its freehold.toml."
        )

    def _poll(self, file: Settings) -> bool:
        """Publish or mirror what has changed. Return False if this process must start again."""
        with self._database.reading() as tx:
            current = published.digest(tx, self._vault)
        is_mirrored = self._is_mirroring and (self._home / MIRROR).exists()
        if current is None or (is_mirrored and current == self._mirrored):
            return True
        if not self._is_mirroring and current in self._agreed():
            self._publish_changes(file, current)
            return True
        with self._lock(), self._database.reading() as tx:
            if published.digest(tx, self._vault) in self._agreed():
                # Another process of this home has just published, or has made it the main one.
                return not self._is_mirroring
            self._is_mirroring = True
            return _at_start(self._update_mirror(tx)) == self._started_with

    def _publish_changes(self, file: Settings, current: str) -> None:
        files, secrets = self._own.live(), self._read_secrets(file)
        # An editor that saves a file empties or removes it for a moment, so it must be seen twice.
        if (seen := listing_of(files)) != self._last_seen:
            self._last_seen, self._published_in = seen, None
        elif self._published_in != current:
            with self._lock(), self._database.writing() as tx:
                advisory_lock(tx, AGREED)
                if published.digest(tx, self._vault) != current:
                    return
                listing = _at_start(published.listing(tx, self._vault)) | seen
                self._publish(tx, listing, files)
            self._published_in = digest_of(listing)
        if secrets != self._secrets:
            with self._database.writing() as tx:
                advisory_lock(tx, AGREED)
                self._publish_secrets(tx, secrets)

    def _publish(self, tx: sa.Connection, listing: Listing, files: dict[str, OwnFile]) -> None:
        old, new = published.digest(tx, self._vault), digest_of(listing)
        record = partial(write_atomically, self._home / AGREED)
        if new != old:
            # Until the transaction has committed, either may turn out to be the published one.
            record(f"{new}\n{old or ''}".encode())
            published.replace(tx, self._vault, listing, files)
        published.note_publisher(tx, self._vault, presence.home_id(self._home))
        if self._agreed() != [new]:
            after_commit(tx, partial(record, new.encode()))

    def _read_secrets(self, file: Settings) -> dict[str, str]:
        found = {}
        for _, secret in secrets_in(file):
            if isinstance(secret, Secret) and (secret.env or secret.file):
                with suppress(FreeholdError):  # Whatever needs it will say what is wrong.
                    found[vaults.published_name(secret)] = secret.read(self._home, "")
        return found

    def _publish_secrets(
        self, tx: sa.Connection, secrets: dict[str, str], *, delete_others: bool = False
    ) -> None:
        row = vaults.table.c
        ours = row.owner_id == INSTALLATION, row.name.startswith(PUBLISHED_SECRET)
        gone = sa.true() if delete_others else row.name.in_(self._secrets)
        tx.execute(vaults.table.delete().where(*ours, gone))
        for name, value in secrets.items():
            self._vault.put(tx, INSTALLATION, name, value)
        self._secrets = secrets

    def _update_mirror(self, tx: sa.Connection) -> Listing:
        listing = published.listing(tx, self._vault)
        mirror.update(tx, self._home, self._vault, listing)
        self._mirrored = digest_of(listing)
        return listing

    def _listing(self) -> Listing:
        return listing_of(self._own.at_start | self._own.live())

    def _agreed(self) -> list[str]:
        path = self._home / AGREED
        return path.read_text().split() if path.exists() else []

    def _lock(self) -> FileLock:
        return FileLock(self._home / "operator-files.lock")


def _at_start(listing: Listing) -> Listing:
    return {name: listed for name, listed in listing.items() if not is_live(name)}
