"""One model, which runs on somebody else's server or as a profile that Freehold starts."""

import time
from dataclasses import dataclass, field
from functools import cached_property

from freehold.accounts.people import Account
from freehold.labels import DataClass
from freehold.ledger.events import Json
from freehold.models.endpoint import Endpoint
from freehold.models.local.engines.engine import Engine
from freehold.settings.models import ModelSettings, Price, ProfileSettings, Tuning
from freehold.settings.values import Location, is_loopback

_DOWN_SECONDS = 30
_TUNED = {*Tuning.model_fields}


@dataclass(eq=False)
class Model:
    name: str
    location: Location
    offer: ModelSettings | ProfileSettings
    source: Endpoint | Engine
    #: The name of the model server that lists it, if one does.
    server: str | None = None
    _down_until: float = 0
    #: What an admin has set on the page, and the settings as they were before that.
    tuning: Json = field(default_factory=dict)
    _configured: Json = field(init=False)

    def __post_init__(self) -> None:
        self._configured = self.offer.model_dump(include=_TUNED)

    def tune(self, tuning: Tuning) -> None:
        """Override the model's settings with the fields that are set in `tuning`."""
        if (
            wanted := tuning.model_dump(include=_TUNED, exclude_unset=True, exclude_none=True)
        ) == self.tuning:
            return
        self.tuning, changes, source = wanted, self._configured | wanted, self.source
        if isinstance(source, Engine):
            self.offer = source.profile = source.profile.model_copy(update=changes)
            source.retune()
        else:
            self.offer = source.settings = source.settings.model_copy(update=changes)

    @property
    def is_healthy(self) -> bool:
        return time.monotonic() >= self._down_until

    def note_health(self, *, answered: bool) -> None:
        self._down_until = 0 if answered else time.monotonic() + _DOWN_SECONDS

    @cached_property
    def is_on_this_machine(self) -> bool:
        source = self.source
        return isinstance(source, Engine) or (
            self.location == "local" and is_loopback(source.settings.url)
        )

    @property
    def is_small(self) -> bool:
        """Whether it is a small model. Unless its settings say, that is learnt on connecting."""
        return self.source.is_small

    @property
    def is_slow(self) -> bool:
        """Whether it runs on a CPU. If its device is unknown, a small model counts as slow."""
        if isinstance(self.source, Engine) and self.source.configuration:
            return not self.source.configuration["gpu"]
        return self.is_small

    @property
    def can_think(self) -> bool:
        """Whether a chat can turn its thinking on and off."""
        source = self.source
        return source.can_think if isinstance(source, Engine) else source.traits.can_think

    @property
    def sees_images(self) -> bool:
        """Whether it can be shown images. That is assumed until its server says otherwise."""
        return self.endpoint is None or self.endpoint.dialect.images

    @property
    def endpoint(self) -> Endpoint | None:
        """The client of its server, or None for a profile that is not up."""
        return self.source.endpoint if isinstance(self.source, Engine) else self.source

    @property
    def window(self) -> int | None:
        if isinstance(self.source, Engine):
            return self.source.window
        return budget.window if (budget := self.source.budget) else None

    @property
    def window_is_settled(self) -> bool:
        """Whether its window is known, or its server has been asked and did not say."""
        return isinstance(self.source, Engine) or self.source.was_probed or bool(self.window)

    @property
    def parallel(self) -> int | None:
        if isinstance(self.source, Engine):
            return self.source.parallel
        return self.offer.parallel or self.source.traits.slots

    @property
    def price(self) -> Price | None:
        paid = isinstance(self.source, Endpoint) and self.location == "cloud"
        return getattr(self.offer, "price", None) if paid else None

    def is_granted(self, account: Account) -> bool:
        by_group = not set(self.offer.groups).isdisjoint(account.groups)
        return not account.disabled and (by_group or f"model:{self.name}" in account.grants)

    def readable(self, *, picked: bool) -> list[DataClass]:
        if self.location == "local":
            return ["public", "private", "local-only"]
        return ["public", "private"] if picked else ["public"]

    def refusal_reason(
        self, account: Account, data_class: DataClass, *, picked: bool
    ) -> str | None:
        """Return why this account may not send the model such data, or None if it may."""
        if not self.is_granted(account):
            return f"The model {self.name} is not granted to any group of {account.name}."
        if data_class in self.readable(picked=picked):
            return None
        if data_class == "local-only":
            return f"This chat is local-only, and {self.name} is a cloud model."
        return f"{self.name} is a cloud model, which a private chat reaches only if you pick it."
