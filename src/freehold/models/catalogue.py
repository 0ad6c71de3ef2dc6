"""The configured models, and who may send what to each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from freehold.accounts.people import Account
from freehold.errors import Forbidden, NotFound
from freehold.labels import Labels
from freehold.models.endpoint import Endpoint, open_session
from freehold.models.engine import Engine
from freehold.models.prefixes.slot import CachedSlot
from freehold.settings import EMBEDDED, MEMBERS, Settings


@dataclass(frozen=True)
class Model:
    name: str
    location: str
    groups: Sequence[str]
    source: Endpoint | Engine

    def is_granted(self, account: Account) -> bool:
        return not set(self.groups).isdisjoint(account.groups)


class Catalogue:
    def __init__(self, home: Path, settings: Settings, slot: CachedSlot | None = None) -> None:
        keys = {
            name: table.api_key.reveal(home, f"models.{name}.api_key")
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
        self.default = settings.default_model or local_first.name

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
        if model.location == "cloud" and labels.data_class == "local-only":
            raise Forbidden(f"This chat is local-only, and {name} is a cloud model.")
        if model.location == "cloud" and labels.data_class == "private" and not picked:
            raise Forbidden(
                f"{name} is a cloud model, which a private chat reaches only if you pick it."
            )
        return model

    async def close(self) -> None:
        if self.engine:
            await self.engine.close()
        await self._http.close()
