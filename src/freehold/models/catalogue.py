"""The models that there are, and the way to reach each."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from freehold.accounts.people import Account
from freehold.errors import Forbidden, NotFound
from freehold.labels import Labels
from freehold.models.added import Added, load_added
from freehold.models.endpoint import Endpoint, open_session
from freehold.models.engines.engine import Engine
from freehold.models.engines.runtime import Runtime
from freehold.models.model import Model
from freehold.models.prefixes.tiers import Tiers
from freehold.models.routing import Circumstances, Route, Wanted, route
from freehold.models.switches import Switches
from freehold.needs import CHAT
from freehold.settings import Settings
from freehold.settings.models import Tuning
from freehold.vault import INSTALLATION, Vault


class Catalogue:
    def __init__(
        self, home: Path, settings: Settings, vault: Vault, tiers: Tiers | None = None
    ) -> None:
        keys = {
            name: vault.reveal(table.api_key, f"models.{name}.api_key")
            for name, table in settings.models.items()
            if table.api_key
        }
        self._http, self._home, self._settings, self._vault = open_session(), home, settings, vault
        self._reusing = open_session(reusing=True)
        self.switches = Switches(home, settings)
        self.runtime = Runtime(self._http, home, settings, tiers)
        self.models = {
            name: Model(name, "local", table.groups, table, self.runtime.tenants[name].engine)
            for name, table in settings.profiles.items()
        }
        for name, endpoint in settings.models.items():
            reached = Endpoint(self._http, name, endpoint, keys.get(name), self._reusing)
            self.models[name] = Model.at(reached)
        usual = min(
            self.models.values(),
            key=lambda model: (model.location != "local", CHAT not in model.offer.capabilities),
        )
        self._configured_default = settings.default_model or usual.name
        self.added: dict[str, Added] = {}
        self.read_added()
        self.read_tunings()

    def read_tunings(self) -> None:
        """Apply what was set on the page, perhaps through another process."""
        tunings, untuned = self.switches.tunings, Tuning()
        for name, model in self.models.items():
            model.tune(tunings.get(name, untuned))

    def tune(self, name: str, tuning: Tuning) -> None:
        self.switches.set_tuning(name, tuning)
        self.read_tunings()

    def read_added(self) -> None:
        found = load_added(self._home)
        for gone in self.added.keys() - {added.name for added in found}:
            self.follow(gone, None)
        for added in found:
            if added.name not in self.models:
                self._include(added, self._endpoint(added))

    @property
    def default(self) -> str:
        return (
            chosen if (chosen := self.switches.model) in self.models else self._configured_default
        )

    def circumstances(self) -> Circumstances:
        mode = self._settings.mode(name := self.switches.mode)
        barred = [
            profile
            for profile in self._settings.profiles
            if not any(fnmatchcase(profile, pattern) for pattern in mode.profiles)
        ]
        lane = self._settings.cloud.escalate_to
        return Circumstances(
            [*self.models.values()], self.default, lane, name, barred, mode.background
        )

    def has_lane(self, account: Account) -> bool:
        return any(self.models[n].is_granted(account) for n in self._settings.cloud.escalate_to)

    def route(self, wanted: Wanted) -> Route:
        """By what is known of the models now."""
        if wanted.picked:
            self.named(wanted.picked, wanted.account)
        return route(wanted, self.circumstances())

    async def preflight(self, wanted: Wanted) -> Route:
        """Where a window is needed, servers that have not told theirs are asked first."""
        asked = set[str]()
        while (found := self.route(wanted)).model and wanted.needs.context:
            model = self.models[found.model]
            if model.window_is_settled or model.name in asked or isinstance(model.source, Engine):
                break
            asked.add(model.name)
            await model.source.connect()
        return found

    @asynccontextmanager
    async def reaching(self, model: Model) -> AsyncIterator[Endpoint]:
        """A profile is started if need be, and stays up for this block."""
        if isinstance(model.source, Endpoint):
            yield await model.source.connect()
            return
        endpoint = await self.runtime.acquire(model.name)
        try:
            yield endpoint
        finally:
            self.runtime.release(model.name)

    async def add(self, added: Added, key: str | None) -> Model:
        added.sealed_key = key and self._vault.seal(key, added.name)
        endpoint = await self._endpoint(added).connect()
        await endpoint.greet()
        added.save(self._home)
        return self._include(added, endpoint)

    def remove(self, name: str) -> None:
        if name not in self.added:
            raise NotFound("No model of that name was added here. Others are in freehold.toml.")
        self.added[name].delete(self._home)
        self.follow(name, None)
        self.tune(name, Tuning())
        if self.switches.model == name:
            self.switches.set_model("")

    def follow(self, name: str, added: str | None) -> None:
        """An endpoint has been added, as JSON, or removed, perhaps by another process."""
        if added:
            self._include(known := Added.model_validate_json(added), self._endpoint(known))
        elif self.added.pop(name, None):
            self.models = {key: model for key, model in self.models.items() if key != name}

    def _endpoint(self, added: Added) -> Endpoint:
        sealed, vault = added.sealed_key, self._vault
        key = sealed and vault.learn(INSTALLATION, vault.unseal(sealed, added.name))
        return Endpoint(self._http, added.name, added.settings, key, self._reusing)

    def _include(self, added: Added, endpoint: Endpoint) -> Model:
        self.added[added.name] = added
        # Other threads may be reading the old one.
        self.models = self.models | {added.name: (model := Model.at(endpoint))}
        self.read_tunings()
        return model

    def granted(self, account: Account) -> list[Model]:
        return [model for model in self.models.values() if model.is_granted(account)]

    def named(self, name: str, account: Account) -> Model:
        if model := self.models.get(name):
            return model
        names = ", ".join(model.name for model in self.granted(account)) or "none"
        raise NotFound(f"There is no model {name}. Your models: {names}.")

    def admit(self, name: str, account: Account, labels: Labels, *, picked: bool) -> Model:
        """Return the model, if this account may send it data with these labels."""
        model = self.named(name, account)
        if barrier := model.barrier(account, labels.data_class, picked=picked):
            raise Forbidden(barrier)
        return model

    async def close(self) -> None:
        await self.runtime.close()
        await self._http.close()
        await self._reusing.close()
