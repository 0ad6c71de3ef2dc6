"""The configured models, and who may send what to each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from freehold.accounts.people import Account
from freehold.errors import Forbidden, NotFound
from freehold.labels import DataClass, Labels
from freehold.models.added import Added, load_added
from freehold.models.endpoint import Endpoint, open_session
from freehold.models.engine import Engine
from freehold.models.prefixes.slot import CachedSlot
from freehold.settings import EMBEDDED, Settings
from freehold.settings.values import MEMBERS
from freehold.vault import INSTALLATION, Vault


@dataclass(frozen=True)
class Model:
    name: str
    location: str
    groups: Sequence[str]
    source: Endpoint | Engine

    def is_granted(self, account: Account) -> bool:
        by_group = not set(self.groups).isdisjoint(account.groups)
        return not account.disabled and (by_group or f"model:{self.name}" in account.grants)

    def readable(self, *, picked: bool) -> list[DataClass]:
        """The classes of data that may be sent to it."""
        return list(get_args(DataClass)[: 3 if self.location == "local" else 2 if picked else 1])


class Catalogue:
    def __init__(
        self, home: Path, settings: Settings, vault: Vault, slot: CachedSlot | None = None
    ) -> None:
        keys = {
            name: vault.reveal(table.api_key, f"models.{name}.api_key")
            for name, table in settings.models.items()
            if table.api_key
        }
        self._http = open_session()
        self.models = {
            name: Model(
                name,
                table.location,
                table.groups,
                Endpoint(self._http, name, table, keys.get(name)),
            )
            for name, table in settings.models.items()
        }
        self.engine = None
        if not self.models:
            self.engine = Engine(self._http, home, settings.engine, slot)
            self.models[EMBEDDED] = Model(EMBEDDED, "local", [MEMBERS], self.engine)
        local_first = min(self.models.values(), key=lambda model: model.location != "local")
        self._home, self._vault = home, vault
        self._configured_default = settings.default_model or local_first.name
        self.added: dict[str, Added] = {}
        for added in load_added(home):
            if added.name not in self.models:
                self._include(added, self._endpoint(added))

    @property
    def default(self) -> str:
        chosen = (added.name for added in reversed(self.added.values()) if added.default)
        return next(chosen, self._configured_default)

    def default_for(self, account: Account) -> str:
        """The default, or for someone who lacks it, a local model that they have."""
        local = [model.name for model in self.granted(account) if model.location == "local"]
        return (
            local[0]
            if local and not self.models[self.default].is_granted(account)
            else self.default
        )

    async def add(self, added: Added, key: str | None) -> Model:
        added.sealed_key = key and self._vault.seal(key, added.name)
        endpoint = await self._endpoint(added).connect()
        await endpoint.greet()
        added.save(self._home)
        return self._include(added, endpoint)

    def remove(self, name: str) -> None:
        if name not in self.added:
            raise NotFound("No model of that name was added here. Others are in freehold.toml.")
        self.added.pop(name).delete(self._home)
        self.models = {key: model for key, model in self.models.items() if key != name}

    def _endpoint(self, added: Added) -> Endpoint:
        sealed, vault = added.sealed_key, self._vault
        key = sealed and vault.learn(INSTALLATION, vault.unseal(sealed, added.name))
        return Endpoint(self._http, added.name, added.settings, key)

    def _include(self, added: Added, endpoint: Endpoint) -> Model:
        model = Model(added.name, added.settings.location, added.settings.groups, endpoint)
        self.added[added.name] = added
        self.models = self.models | {added.name: model}  # Other threads may be reading the old one.
        return model

    def granted(self, account: Account) -> list[Model]:
        return [model for model in self.models.values() if model.is_granted(account)]

    def admit(self, name: str, account: Account, labels: Labels, *, picked: bool) -> Model:
        """Return the model, if this account may send it data with these labels."""
        model = self.models.get(name)
        if model is None:
            names = ", ".join(model.name for model in self.granted(account)) or "none"
            raise NotFound(f"There is no model {name}. Your models: {names}.")
        if not model.is_granted(account):
            raise Forbidden(f"The model {name} is not granted to any group of {account.name}.")
        if labels.data_class not in model.readable(picked=picked):
            if labels.data_class == "local-only":
                raise Forbidden(f"This chat is local-only, and {name} is a cloud model.")
            raise Forbidden(
                f"{name} is a cloud model, which a private chat reaches only if you pick it."
            )
        return model

    async def close(self) -> None:
        if self.engine:
            await self.engine.close()
        await self._http.close()
