"""The models that there are, and the way to reach each."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from freehold.accounts.people import Account
from freehold.errors import Forbidden, NotFound
from freehold.labels import Labels
from freehold.models.added import Added, load_added
from freehold.models.endpoint import Endpoint
from freehold.models.hosted import Hosted
from freehold.models.local.engines.runtime import Runtime
from freehold.models.local.prefixes.tiers import Tiers
from freehold.models.model import Model
from freehold.models.routing import Route, RouteRequest, RoutingConditions, route
from freehold.models.switches import Switches, reason_not_default, require_usable_as_default
from freehold.models.transport import open_session
from freehold.settings import Settings
from freehold.settings.models import Price, Tuning
from freehold.vault import INSTALLATION, Vault

#: How long routing and the pages wait for a server to say where its model runs. A request to
#: the model always waits for the answer.
_LOCATE_SECONDS = 1
_LOCATE_AGAIN_SECONDS = 5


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
            name: Model(name, "local", table, self.runtime.managed_engines[name].engine)
            for name, table in settings.profiles.items()
        }
        #: The models that run on somebody else's server.
        self.hosted: dict[str, Hosted] = {}
        for name, table in settings.models.items():
            self._include(Hosted(name, table, keys.get(name), self._http, self._reusing))
        self.added: dict[str, Added] = {}
        self.read_added()
        self.read_tunings()

    def read_tunings(self) -> None:
        """Apply what was set on the page, perhaps through another process."""
        tunings, untuned, prices = self.switches.tunings, Tuning(), self.switches.prices
        for name, hosted in self.hosted.items():
            hosted.set_price(prices.get(name))
        for name, model in self.models.items():
            model.tune(tunings.get(name, untuned))

    def tune(self, name: str, tuning: Tuning) -> None:
        self.switches.set_tuning(name, tuning)
        self.read_tunings()

    def set_price(self, name: str, price: Price | None) -> None:
        self.switches.set_price(name, price)
        self.read_tunings()

    def read_added(self) -> None:
        found = load_added(self._home)
        for gone in self.added.keys() - {added.name for added in found}:
            self.follow(gone, None)
        for added in found:
            if added.name not in self.models:
                self._include_added(added)

    async def locate(self, models: Iterable[Model]) -> None:
        """Ask these models' servers where they run, without waiting long for any of them."""
        hosted = [self.hosted[model.name] for model in models if model.name in self.hosted]
        await asyncio.gather(*(one.locate(_LOCATE_SECONDS) for one in hosted))

    async def locate_forever(self) -> None:
        """Ask the servers that have not answered yet, and those that relay.

        A model in the cloud is refused most requests, so no request would notice that it is back.
        """
        while True:
            unsettled = (one for one in self.hosted.values() if one.relay or not one.is_located)
            await self.locate([one.model for one in unsettled])
            await asyncio.sleep(_LOCATE_AGAIN_SECONDS)

    @property
    def preferred(self) -> str:
        """The model that was made the default. If it is in the cloud, only public chats get it."""
        if (chosen := self.switches.model) in self.models:
            return chosen
        if self._settings.default_model:
            return self._settings.default_model
        return min(
            self.models.values(),
            key=lambda model: (model.location != "local", not _can_be_default(model)),
        ).name

    @property
    def default(self) -> str:
        """The model that a new chat gets. If none qualifies, this is the preferred one."""
        return self.default_for(None) or self.preferred

    def default_for(self, account: Account | None) -> str | None:
        """Return the model that this account's new private chats get, unless it has just failed."""
        for model in (self.models[self.preferred], *self.models.values()):
            if _can_be_default(model) and (account is None or model.is_granted(account)):
                return model.name
        return None

    async def make_default(self, name: str) -> None:
        await self.locate([self.models[name]])
        require_usable_as_default(name, self.models[name].location, self.models[name].offer)
        self.switches.set_model(name)

    def routing_conditions(self) -> RoutingConditions:
        mode = self._settings.mode(name := self.switches.mode)
        barred = [
            profile
            for profile in self._settings.profiles
            if not any(fnmatchcase(profile, pattern) for pattern in mode.profiles)
        ]
        escalate_to = self._settings.cloud.escalate_to
        return RoutingConditions(
            [*self.models.values()], self.preferred, escalate_to, name, barred, mode.background
        )

    def can_escalate(self, account: Account) -> bool:
        """Return whether the account is granted one of the cloud models that runs escalate to."""
        return any(self.models[n].is_granted(account) for n in self._settings.cloud.escalate_to)

    def route(self, wanted: RouteRequest) -> Route:
        """Route by what is known of the models now, without asking any server."""
        if wanted.picked:
            self.named(wanted.picked, wanted.account)
        return route(wanted, self.routing_conditions())

    async def preflight(self, wanted: RouteRequest) -> Route:
        """Route, after asking the chosen model's server where it runs and, if needed, its size."""
        asked = set[Hosted]()
        while hosted := self.hosted.get((found := self.route(wanted)).model or ""):
            if hosted in asked or not (wanted.needs.context or hosted.needs_location_check):
                break
            asked.add(hosted)
            await hosted.locate(_LOCATE_SECONDS)
            if wanted.needs.context and not hosted.model.window_is_settled:
                await hosted.endpoint.connect()
        return found

    @asynccontextmanager
    async def connected(self, model: Model) -> AsyncIterator[Endpoint]:
        """Yield the model's endpoint. A profile is started if need be, and stays up meanwhile."""
        if isinstance(model.source, Endpoint):
            yield await model.source.connect()
            return
        endpoint = await self.runtime.acquire(model.name)
        try:
            yield endpoint
        finally:
            self.runtime.release(model.name)

    async def add(self, added: Added, key: str | None, *, default: bool) -> None:
        """Add an endpoint. Raise unless it answers and, with `default`, can be the default."""
        added.sealed_key = key and self._vault.seal(key, added.name)
        hosted = self._hosted_added(added)
        await hosted.locate(None)
        if default:
            require_usable_as_default(added.name, hosted.model.location, hosted.model.offer)
        await hosted.endpoint.connect()
        await hosted.endpoint.ping()
        added.save(self._home)
        self._include_added(added, hosted)
        if default:
            self.switches.set_model(added.name)

    def remove(self, name: str) -> None:
        if name not in self.added:
            raise NotFound("No model of that name was added here. Others are in freehold.toml.")
        self.added[name].delete(self._home)
        self.follow(name, None)
        self.tune(name, Tuning())
        self.set_price(name, None)
        if self.switches.model == name:
            self.switches.set_model("")

    def follow(self, name: str, added: str | None) -> None:
        """Apply a change that any process made. `added` is an endpoint's JSON, or None if gone."""
        if added:
            if name not in self.added or self.added[name].model_dump_json() != added:
                self._include_added(Added.model_validate_json(added))
        elif self.added.pop(name, None):
            del self.hosted[name]
            self.models = {key: model for key, model in self.models.items() if key != name}

    def _hosted_added(self, added: Added) -> Hosted:
        sealed, vault = added.sealed_key, self._vault
        key = sealed and vault.learn(INSTALLATION, vault.unseal(sealed, added.name))
        return Hosted(added.name, added.settings, key, self._http, self._reusing)

    def _include_added(self, added: Added, hosted: Hosted | None = None) -> None:
        self.added[added.name] = added
        self._include(hosted or self._hosted_added(added))

    def _include(self, hosted: Hosted) -> None:
        self.hosted[hosted.name] = hosted
        hosted.on_move = partial(self._follow_move, hosted)
        # Other threads may be reading the old dictionary.
        self.models = self.models | {hosted.name: hosted.model}
        self.read_tunings()

    def _follow_move(self, hosted: Hosted) -> None:
        if self.hosted.get(hosted.name) is hosted:
            self._include(hosted)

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
        if reason := model.refusal_reason(account, labels.data_class, picked=picked):
            raise Forbidden(reason)
        return model

    async def close(self) -> None:
        await self.runtime.close()
        await self._http.close()
        await self._reusing.close()


def _can_be_default(model: Model) -> bool:
    return reason_not_default(model.name, model.location, model.offer) is None
