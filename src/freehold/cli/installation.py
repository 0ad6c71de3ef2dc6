"""Give commands access to the home's settings, its database and the processes that serve it."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel

from freehold.cluster import presence
from freehold.errors import FreeholdError
from freehold.home import open_home
from freehold.settings import Settings, load_settings
from freehold.store.reserve import Reserve

if TYPE_CHECKING:
    from freehold.configuration.store import SettingsStore
    from freehold.library.library import Library
    from freehold.models.changes import ModelChanges
    from freehold.store.database import Database
    from freehold.vault import Vault

DEFAULT_ADDRESS = "http://127.0.0.1:8420"


class ServerProcess(BaseModel):
    """A process that serves the API."""

    address: str
    #: Whether the process is a command such as `freehold ask`, which ends by itself.
    temporary: bool


class Installation:
    def __init__(self) -> None:
        self.home = open_home()
        #: What `freehold.toml` alone says, which is enough to open the database.
        self.file = load_settings(self.home)
        self._lock: int | None = None

    @cached_property
    def settings(self) -> Settings:
        """The settings in force. Reading them opens the database."""
        with self.settings_store() as store:
            return store.current

    @contextmanager
    def settings_store(self) -> Iterator["SettingsStore"]:
        from freehold.configuration.store import SettingsStore

        with self.vault() as vault:
            yield SettingsStore(self.home, self.file, vault)

    @asynccontextmanager
    async def model_changes(self) -> AsyncIterator["ModelChanges"]:
        """Yield the means to change the models. Its catalogue has the servers' present lists."""
        from freehold.configuration.editor import SettingsEditor
        from freehold.models.catalogue import Catalogue
        from freehold.models.changes import ModelChanges

        with self.settings_store() as store:
            catalogue = Catalogue(self.home, store.current, store.vault, needs_keys=False)
            try:
                catalogue.follow(store)
                await catalogue.refresh(seconds=5)
                yield ModelChanges(catalogue, SettingsEditor(store))
            finally:
                await catalogue.close()

    @contextmanager
    def database(self) -> Iterator["Database"]:
        from freehold.store.migrate import open_database

        url = self.file.database_url(self.home)
        with Reserve(self.home).lent(), open_database(self.home, url) as database:
            if url:
                from freehold.machines import keys

                keys.fetch(self.home, database, self.file.secrets_key)
            yield database

    @contextmanager
    def vault(self) -> Iterator["Vault"]:
        from freehold.vault import Vault

        with self.database() as database:
            vault = Vault(self.home, database, self.file.secrets_key)
            if self.file.database:
                from freehold.configuration.sharing.service import OperatorFiles

                OperatorFiles(self.home, vault).fetch()
                self.file = load_settings(self.home)
            yield vault

    def library(self, vault: "Vault") -> "Library":
        from freehold.library.library import Library
        from freehold.library.stores import Stores

        return Library(vault.database, Stores(self.home, self.file.library, vault))

    def try_to_host(self) -> bool:
        """Try to become the only process that works on the home, until this one exits."""
        return self._try_lock(fcntl.LOCK_EX)

    def require_stopped(self) -> None:
        """Take the home for this process alone, or raise if Freehold is running on it."""
        if not self.try_to_host():
            raise FreeholdError("Freehold is running on this home. Stop it first.")

    def try_to_join(self) -> bool:
        """Try to start working on the home. Only on PostgreSQL can several processes do so."""
        return self._try_lock(fcntl.LOCK_SH if self.file.database else fcntl.LOCK_EX)

    def host(self) -> ServerProcess | None:
        """Return a process on this machine that serves the API, preferably a permanent one."""
        hosts = map(ServerProcess.model_validate_json, presence.announcements(self.home))
        return min(hosts, key=lambda host: host.temporary, default=None)

    def _try_lock(self, kind: int) -> bool:
        if self._lock is None:
            self._lock = os.open(self.home / "worker.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    @property
    def public_address(self) -> str:
        host = self.host()
        served = host.address if host and not host.temporary else DEFAULT_ADDRESS
        return self.settings.public_url or served
