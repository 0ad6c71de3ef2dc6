"""The host mode, the default model, and the tuning and prices set on the page, kept as files."""

import os
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from freehold.errors import Invalid
from freehold.home import write_atomically
from freehold.needs import CHAT
from freehold.settings import Settings
from freehold.settings.models import MODES, Mode, Offer, Price, Tuning
from freehold.settings.values import Location

T = TypeVar("T")
_TUNINGS = TypeAdapter(dict[str, Tuning])
_PRICES = TypeAdapter(dict[str, Price])


class Switches:
    def __init__(self, home: Path, settings: Settings) -> None:
        self._folder, self._configured = home / "switches", settings.default_model or ""

    @property
    def mode(self) -> Mode:
        return name if (name := self._read("mode")) in MODES else "compute"

    @property
    def model(self) -> str:
        """The default model that an admin chose. It lapses when `default_model` is changed."""
        name, _, configured = self._read("model").partition("\n")
        return name if configured == self._configured else ""

    @property
    def tunings(self) -> dict[str, Tuning]:
        """Each model's tuning. The fields that are set override those in its settings."""
        return self._read_json("tuning", _TUNINGS)

    def set_tuning(self, name: str, tuning: Tuning) -> None:
        tunings = self.tunings | {name: tuning}
        kept = {model: one for model, one in tunings.items() if one.model_fields_set}
        self._write("tuning", _TUNINGS.dump_json(kept, exclude_unset=True).decode())

    @property
    def prices(self) -> dict[str, Price]:
        """Each model's price, which overrides the one in its settings."""
        return self._read_json("prices", _PRICES)

    def set_price(self, name: str, price: Price | None) -> None:
        prices = {model: one for model, one in (self.prices | {name: price}).items() if one}
        self._write("prices", _PRICES.dump_json(prices).decode())

    def set_mode(self, mode: Mode) -> None:
        self._write("mode", mode)

    def set_model(self, name: str) -> None:
        self._write("model", f"{name}\n{self._configured}")

    def _read_json(self, name: str, adapter: TypeAdapter[dict[str, T]]) -> dict[str, T]:
        try:
            return adapter.validate_json(self._read(name) or "{}")
        except ValidationError:
            return {}

    def _read(self, name: str) -> str:
        # This runs at every step, and most homes have no such folder.
        if not os.access(self._folder, os.F_OK):
            return ""
        try:
            return (self._folder / name).read_text("utf-8", "replace").strip()
        except FileNotFoundError:
            return ""

    def _write(self, name: str, text: str) -> None:
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._folder / name, text.encode())


def reason_not_default(name: str, location: Location, offer: Offer) -> str | None:
    """Say why a new chat, which is private, would not go to this model by itself."""
    if location == "cloud":
        return (
            f"{name} is a cloud model, and a private chat goes to one only when its owner picks it"
        )
    if CHAT not in offer.capabilities:
        return f"{name} lacks the capability {CHAT}"
    if offer.latency == "background":
        return f"{name} is only for background work"
    return None


def require_usable_as_default(name: str, location: Location, offer: Offer) -> None:
    """Raise unless new chats would go to this model, since the default must be what answers."""
    if reason := reason_not_default(name, location, offer):
        raise Invalid(f"{reason}. So it cannot be the default.")
