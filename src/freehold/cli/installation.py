"""The home as commands meet it: its settings, its database, and the process that serves it."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock, Timeout
from pydantic import BaseModel

from freehold.home import open_home, write_atomically
from freehold.settings import load_settings

if TYPE_CHECKING:
    from freehold.agents.roster import Roster
    from freehold.store.database import Database
    from freehold.vault import Vault

DEFAULT_ADDRESS = "http://127.0.0.1:8420"


class Host(BaseModel):
    """The one process whose worker serves the home."""

    address: str
    #: It is a `freehold ask`, which ends by itself.
    temporary: bool


class Installation:
    def __init__(self) -> None:
        self.home = open_home()
        self.settings = load_settings(self.home)
        self._lock = FileLock(self.home / "worker.lock")
        self._host_file: Path = self.home / "host.json"

    @contextmanager
    def database(self) -> Iterator["Database"]:
        from freehold.store.migrate import open_database

        with open_database(self.home, self.settings.database_url(self.home)) as database:
            yield database

    @contextmanager
    def vault(self) -> Iterator["Vault"]:
        from freehold.vault import Vault

        with self.database() as database:
            yield Vault(self.home, database, self.settings.secrets_key)

    def agents(self) -> "Roster":
        from freehold.agents.roster import Roster
        from freehold.tools.builtin import BUILT_IN
        from freehold.tools.servers.load import names_of

        return Roster(self.home, BUILT_IN, names_of(self.settings), self.settings.named_agents)

    def try_to_host(self) -> bool:
        """Become the home's host for as long as this process lives, unless there is one."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        self.withdraw()
        return True

    def is_hosted(self) -> bool:
        if (host := self.host()) is None:
            return False
        address = urlsplit(host.address)
        with suppress(OSError), socket.create_connection((address.hostname, address.port), 2):
            return True
        return False

    def announce(self, host: Host) -> None:
        write_atomically(self._host_file, host.model_dump_json().encode())

    def withdraw(self) -> None:
        self._host_file.unlink(missing_ok=True)

    def host(self) -> Host | None:
        """The host that announced itself last. It may have died since."""
        try:
            return Host.model_validate_json(self._host_file.read_bytes())
        except FileNotFoundError:
            return None

    @property
    def public_address(self) -> str:
        host = self.host()
        served = host.address if host and not host.temporary else DEFAULT_ADDRESS
        return self.settings.public_url or served
