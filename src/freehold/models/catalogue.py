"""The models that there are, and the way to reach each."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from freehold.accounts.people import Account
from freehold.agents import SUPERVISOR
from freehold.cluster.background import cancel_and_wait
from freehold.configuration.store import SettingsStore
from freehold.errors import Forbidden, FreeholdError, NotFound
from freehold.labels import Labels
from freehold.models.default import chosen_in, reason_not_default
from freehold.models.endpoint import Endpoint
from freehold.models.hosted import Hosted
from freehold.models.local.artifacts import has_built_in
from freehold.models.local.engines.runtime import Runtime
from freehold.models.local.prefixes.tiers import Tiers
from freehold.models.model import Model
from freehold.models.routing import Route, RouteRequest, RoutingConditions, route
from freehold.models.servers.descriptions import Listed
from freehold.models.servers.server import ModelServer
from freehold.models.transport import open_session
from freehold.settings import Settings
from freehold.settings.model_servers import ModelServerSettings, prefix_of
from freehold.settings.models import BUILT_IN_PROFILE, EMBEDDED, Adjustment, ModelSettings
from freehold.settings.values import Secret
from freehold.vault import Vault

#: The sections of the settings that decide which model a run gets.
SECTIONS = (
    *("model_servers", "models", "artifacts", "profiles", "engine", "modes", "cloud"),
    *("host_mode", "chosen_model", "built_in_model", "adjustments"),
)

#: How long routing and the pages wait for a server to list its models, or to say where one runs.
#: A request to the model always waits for the latter.
_LOCATE_SECONDS = 1
_LOCATE_AGAIN_SECONDS = 5
_MAX_NAMES_IN_ERROR = 20
_UNADJUSTED = Adjustment()


class ServerModel(NamedTuple):
    server: ModelServer
    listed: Listed


class Catalogue:
    """A change replaces the dictionaries here, since other threads may be reading them."""

    settings: Settings
    #: The model that was made the default. If it is in the cloud, only public chats get it. This
    #: is empty while there is no model.
    preferred: str

    def __init__(
        self,
        home: Path,
        settings: Settings,
        vault: Vault,
        tiers: Tiers | None = None,
        *,
        needs_keys: bool = True,
    ) -> None:
        """A command may lack the variables that hold keys, and does without `needs_keys`."""
        self._home, self._vault, self._file, self._needs_keys = home, vault, settings, needs_keys
        # A missing key raises here, before there is anything to close.
        for section in ("models", "model_servers"):
            for name, table in getattr(settings, section).items():
                self._key(table.api_key, f"{section}.{name}")
        self.http, self._reusing = open_session(), open_session(reusing=True)
        self.runtime = Runtime(self.http, home, tiers)
        #: The models that are offered.
        self.models: dict[str, Model] = {}
        #: Those of them that run on somebody else's server.
        self.hosted: dict[str, Hosted] = {}
        self.servers: dict[str, ModelServer] = {}
        #: Every chat model of the servers, by its name here. The hidden ones are among them.
        self.listed: dict[str, ServerModel] = {}
        #: This rises with every change, so one that was undone again is noticed too.
        self.revision = 0
        #: Whether a name belongs to an agent, so that no model may have it.
        self.is_reserved: Callable[[str], bool] = lambda name: name == SUPERVISOR
        self.apply(settings)

    def follow(self, store: SettingsStore) -> None:
        self._file = store.file
        store.follow(self.apply, *SECTIONS)
        self.apply(store.current)

    def apply(self, settings: Settings) -> None:
        """Adopt new settings. A model whose own settings are unchanged is left as it is."""
        self.settings, servers = settings, {}
        for name, table in settings.model_servers.items():
            old = self.servers.get(name)
            servers[name] = old if old and old.table == table else self.new_server(name, table)
            servers[name].on_change = self._rebuild
        self.servers = servers
        self._rebuild()

    def new_server(self, name: str, table: ModelServerSettings) -> ModelServer:
        key = self._key(table.api_key, f"model_servers.{name}")
        return ModelServer(self._home, self.http, name, table, key)

    def new_hosted(self, name: str, table: ModelSettings) -> Hosted:
        key = self._key(table.api_key, f"models.{name}")
        return Hosted(name, table, key, self.http, self._reusing)

    def adjustment_of(self, name: str) -> Adjustment:
        return self.settings.adjustments.get(name, _UNADJUSTED)

    def is_relayed(self, name: str) -> bool:
        """Return whether a local server is known to pass this model of its list on to a cloud."""
        server, listed = self.listed[name]
        relay = self.hosted[name].relay if name in self.hosted else listed.relay
        return server.table.location == "local" and relay is not None

    async def refresh(self, *, is_watched: bool = True, seconds: float = _LOCATE_SECONDS) -> None:
        """Bring the servers' lists up to date, without waiting long for any of them."""
        if servers := self.servers.values():
            await asyncio.gather(*(one.refresh(seconds, is_watched=is_watched) for one in servers))
        is_left_out = EMBEDDED in self.settings.profiles and EMBEDDED not in self.models
        if is_left_out and not self._can_do_without_built_in():
            self._rebuild()

    async def locate(self, models: Iterable[Model], seconds: float = _LOCATE_SECONDS) -> None:
        """Ask these models' servers where they run, without waiting long for any of them."""
        hosted = [self.hosted[model.name] for model in models if model.name in self.hosted]
        unplaced = [one for one in hosted if one.needs_location_check and not one.is_placed_by_list]
        await asyncio.gather(*(one.locate(seconds) for one in unplaced))

    async def refresh_forever(self) -> None:
        """Ask for the lists, and ask the servers that have not answered yet, and those that relay.

        A model in the cloud is refused most requests, so no request would notice that it is back.
        """
        while True:
            await self.refresh(is_watched=False)
            unsettled = (one for one in self.hosted.values() if one.relay or not one.is_located)
            await self.locate([one.model for one in unsettled])
            await asyncio.sleep(_LOCATE_AGAIN_SECONDS)

    @property
    def default(self) -> str:
        """The model that a new chat gets. If none qualifies, this is the preferred one."""
        return self.default_for(None) or self.preferred

    def default_for(self, account: Account | None) -> str | None:
        """Return the model that this account's new private chats get, unless it has just failed."""
        for model in (self.models.get(self.preferred), *self._local):
            if model and _can_be_default(model) and (account is None or model.is_granted(account)):
                return model.name
        return None

    def routing_conditions(self) -> RoutingConditions:
        settings, models = self.settings, self.models
        mode = settings.mode(name := settings.host_mode)
        barred = [
            profile
            for profile in settings.profiles
            if not any(fnmatchcase(profile, pattern) for pattern in mode.profiles)
        ]
        escalate_to = [one for one in settings.cloud.escalate_to if one in models]
        return RoutingConditions(
            [*models.values()], self.preferred, escalate_to, name, barred, mode.background
        )

    def can_escalate(self, account: Account) -> bool:
        """Return whether the account is granted one of the cloud models that runs escalate to."""
        stronger = (self.models.get(name) for name in self.settings.cloud.escalate_to)
        return any(model and model.is_granted(account) for model in stronger)

    def route(self, wanted: RouteRequest) -> Route:
        """Route by what is known of the models now, without asking any server."""
        if wanted.picked:
            self.named(wanted.picked, wanted.account)
        return route(wanted, self.routing_conditions())

    async def preflight(self, wanted: RouteRequest) -> Route:
        """Route, after asking the chosen model's server where it runs and, if needed, its size."""
        if (wanted.picked or chosen_in(self.settings) or self.preferred) not in self.models:
            await self.refresh()  # Another process may have seen a newer list.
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
        async with self.runtime.running(model.name) as endpoint:
            yield endpoint

    def granted(self, account: Account) -> list[Model]:
        return [model for model in self.models.values() if model.is_granted(account)]

    def named(self, name: str, account: Account) -> Model:
        if model := self.models.get(name):
            return model
        raise NotFound(f"There is no model {name}. Your models: {in_words(self.granted(account))}.")

    def cloud_model(self, name: str) -> Hosted:
        """Return a cloud model that the settings name. Its server may have dropped it."""
        if (hosted := self.hosted.get(name)) and hosted.model.location == "cloud":
            return hosted
        raise NotFound(f"No cloud model {name} is offered. See Admin > Models.")

    def admit(self, name: str, account: Account, labels: Labels, *, picked: bool) -> Model:
        """Return the model, if this account may send it data with these labels."""
        model = self.named(name, account)
        if reason := model.refusal_reason(account, labels.data_class, picked=picked):
            raise Forbidden(reason)
        return model

    async def close(self) -> None:
        await cancel_and_wait(filter(None, (server.asking for server in self.servers.values())))
        await self.runtime.close()
        await self.http.close()
        await self._reusing.close()

    def _key(self, secret: Secret | None, entry: str) -> str | None:
        try:
            return self._vault.reveal(secret, f"{entry}.api_key") if secret else None
        except FreeholdError:
            if self._needs_keys:
                raise
            return None

    def _rebuild(self) -> None:
        settings, profiles = self.settings, dict(self.settings.profiles)
        if self._can_do_without_built_in():
            del profiles[EMBEDDED]
        self.runtime.apply(settings, profiles)
        self.listed = self._name_listed()
        hosted = {}
        for name, table in settings.models.items():
            old = self.hosted.get(name)
            hosted[name] = old if old and old.table == table else self.new_hosted(name, table)
        for name, (server, listed) in self.listed.items():
            hidden = self.adjustment_of(name).hidden
            if server.table.offer_all if hidden is None else not hidden:
                hosted[name] = self._host_listed(name, server, listed)
        for one in hosted.values():
            one.on_move = partial(self._follow_move, one)
        self.hosted = hosted
        self._publish()

    def _can_do_without_built_in(self) -> bool:
        """The built-in model is left out, and so never downloaded, while others take its place."""
        settings = self.settings
        if settings.profiles.get(EMBEDDED) is not BUILT_IN_PROFILE or settings.built_in_model:
            return False
        if EMBEDDED in (chosen_in(settings), settings.default_model):
            return False
        is_served = any(server.may_have_local_models for server in self.servers.values())
        return (is_served or len(settings.profiles) > 1) and not has_built_in(self._home)

    def _name_listed(self) -> dict[str, ServerModel]:
        """A model goes by its server's id for it, after the server's name if that id is taken.

        One on a cloud server always has the server's name, so that it can never take the name of
        a local model that has gone, and with it the requests of programs that name that model.
        """
        named: dict[str, ServerModel] = {}
        taken = {*self.settings.models, *self.settings.profiles}
        for server in sorted(self.servers.values(), key=lambda one: one.table.location != "local"):
            prefixes = [prefix_of(server.name)]
            if server.table.location == "local":
                prefixes.insert(0, "")
            for listed in server.models():
                for name in (prefix + listed.title for prefix in prefixes):
                    if not (name in named or name in taken or self.is_reserved(name)):
                        named[name] = ServerModel(server, listed)
                        break
        return named

    def _host_listed(self, name: str, server: ModelServer, listed: Listed) -> Hosted:
        table, hosted = server.settings_of(listed, self.adjustment_of(name)), self.hosted.get(name)
        if (
            hosted is None
            or (hosted.table, hosted.key, hosted.server) != (table, server.key, server.name)
            or (hosted.is_placed_by_list and bool(hosted.relay) != bool(listed.relay))
        ):
            hosted = Hosted(name, table, server.key, self.http, self._reusing, server.name)
            if server.listing and server.listing.kind == "ollama":
                hosted.place(listed.relay)
        hosted.set_relayed_groups(server.groups_of(self.adjustment_of(name), is_relayed=True))
        return hosted

    def _publish(self) -> None:
        """Make `models` from the engines and the hosted models, and settle which is preferred."""
        profiles = {}
        for name, managed in self.runtime.managed_engines.items():
            old, engine = self.models.get(name), managed.engine
            is_same = old and old.source is engine
            profiles[name] = (
                old if old and is_same else Model(name, "local", engine.profile, engine)
            )
        # A profile that was added on the page comes last, so that it does not become the default.
        first = {name: model for name, model in profiles.items() if name in self._file.profiles}
        models = first | {name: one.model for name, one in self.hosted.items()} | profiles
        for name, model in models.items():
            if name in self.hosted:
                self.hosted[name].set_price(self.adjustment_of(name).price)
            model.tune(self.adjustment_of(name))
        self._local = [model for model in models.values() if model.location == "local"]
        ranked = sorted(self._local, key=lambda model: not _can_be_default(model))
        # Of a provider's hundreds of models, none is sent public chats just for coming first.
        wanted = [chosen_in(self.settings), self.settings.default_model]
        wanted += [*(model.name for model in ranked), *self.settings.models]
        self.preferred = next((name for name in wanted if name and name in models), "")
        self.models, self.revision = models, self.revision + 1

    def _follow_move(self, hosted: Hosted) -> None:
        if self.hosted.get(hosted.name) is hosted:
            self._publish()


def in_words(models: Iterable[Model]) -> str:
    names = [model.name for model in models]
    more = len(names) - _MAX_NAMES_IN_ERROR
    return (", ".join(names[:_MAX_NAMES_IN_ERROR]) or "none") + (
        f" and {more} more" if more > 0 else ""
    )


def _can_be_default(model: Model) -> bool:
    return reason_not_default(model.name, model.location, model.offer) is None
