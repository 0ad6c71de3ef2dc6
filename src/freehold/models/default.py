"""Which model an admin has made the default, and which models can be."""

from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.errors import Invalid
from freehold.needs import CHAT
from freehold.settings import Settings
from freehold.settings.models import Offer
from freehold.settings.values import Location

CHOSEN_MODEL = Key("chosen_model")


def chosen_in(settings: Settings) -> str | None:
    """Return the default model that an admin chose. It lapses when `default_model` is changed."""
    chosen = settings.chosen_model
    return chosen.name if chosen and chosen.instead_of == settings.default_model else None


def choosing(settings: Settings, name: str) -> dict[Key, Edit]:
    """Return the edit that makes a model the default."""
    return {CHOSEN_MODEL: Edit({"name": name, "instead_of": settings.default_model})}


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
