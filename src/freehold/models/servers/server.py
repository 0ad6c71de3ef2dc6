"""One model server, and its latest list of models."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import aiohttp
from pydantic import ValidationError

from freehold.errors import Invalid
from freehold.home import write_atomically
from freehold.models.local.artifacts import usable_memory
from freehold.models.servers.descriptions import Listed
from freehold.models.servers.listing import Lister, Listing
from freehold.settings.model_servers import ModelServerSettings
from freehold.settings.models import Adjustment, ModelSettings
from freehold.settings.values import is_loopback

#: How old a list may be before it is asked for again, by whether somebody is looking at it.
_LOCAL_SECONDS = {True: 0.5, False: 10}
_CLOUD_SECONDS = {True: 300, False: 3600}
_RETRY_SECONDS = 30


class ModelServer:
    """The list is also kept on disk. So the models of a server that is down at the start are still
    offered, and their runs wait for it.
    """

    def __init__(
        self,
        home: Path,
        http: aiohttp.ClientSession,
        name: str,
        table: ModelServerSettings,
        key: str | None,
    ) -> None:
        self.name, self.table, self.key = name, table, key
        self.on_change: Callable[[], None] = lambda: None
        self.listing: Listing | None = None
        #: Why the latest try gave no list.
        self.problem: str | None = None
        self.asking: asyncio.Task[None] | None = None
        self._lister = Lister(http, table, key)
        self._asked_at: float | None = None
        digest = hashlib.sha256(f"{table.url} {table.api}".encode()).hexdigest()[:16]
        self._file = home / "cache" / "model-servers" / f"{digest}.json"
        with suppress(OSError, ValidationError):
            self.listing = Listing.model_validate_json(self._file.read_bytes())

    @property
    def may_have_local_models(self) -> bool:
        if self.table.location != "local":
            return False
        return self.listing is None or any(one.relay is None for one in self.listing.models)

    def models(self) -> list[Listed]:
        """Return its models, with the one that would make the best default first."""
        if self.listing is None:
            return []
        most = usable_memory() * 3 // 4 if is_loopback(self.table.url) else float("inf")
        return sorted(
            self.listing.models,
            key=lambda one: (bool(one.relay), (one.size or 0) > most, not one.has_tools),
        )

    def groups_of(self, adjustment: Adjustment, *, is_relayed: bool) -> list[str]:
        # Groups that were chosen for a local model do not follow it into the cloud.
        if is_relayed:
            return adjustment.relayed_groups or []
        return self.table.groups if adjustment.groups is None else adjustment.groups

    def settings_of(self, listed: Listed, adjustment: Adjustment) -> ModelSettings:
        assert self.listing
        is_paid = self.table.location == "cloud"
        table = ModelSettings(
            url=self.listing.url,
            api=self.listing.api,
            model=listed.id,
            location="local",
            groups=self.groups_of(adjustment, is_relayed=False),
            context=adjustment.context or (listed.window if is_paid else None),
        )
        # Unlike a model in the settings, one in the cloud may lack a price. It is then assumed.
        return table.model_copy(update={"location": self.table.location, "price": listed.price})

    async def list_now(self) -> Listing:
        """Ask for the list, and keep it. Raise `Invalid` if the server gives none."""
        try:
            listing = await self._lister.ask()
        except Invalid as error:
            self.problem, self._asked_at = str(error), time.monotonic()
            raise
        self.problem, self._asked_at = None, time.monotonic()
        if listing != self.listing:
            self.listing = listing
            with suppress(OSError):  # It can be asked for again.
                self._file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self._file, listing.model_dump_json().encode())
            self.on_change()
        return listing

    async def refresh(self, seconds: float, *, is_watched: bool) -> None:
        """Ask for the list if it is old, and wait for the answer for this long at most."""
        if (self.asking is None or self.asking.done()) and self._is_due(is_watched):
            self.asking = asyncio.create_task(self._ask())
        if self.asking and not self.asking.done():
            await asyncio.wait([self.asking], timeout=seconds)

    def _is_due(self, is_watched: bool) -> bool:
        seconds = (_LOCAL_SECONDS if self.table.location == "local" else _CLOUD_SECONDS)[is_watched]
        if self.problem:
            seconds = min(seconds, _RETRY_SECONDS)
        return self._asked_at is None or time.monotonic() - self._asked_at >= seconds

    async def _ask(self) -> None:
        with suppress(Invalid):
            await self.list_now()
