"""Which models can be the default, so that the model called the default is the one that answers."""

from freehold.errors import Invalid
from freehold.needs import CHAT
from freehold.settings.models import Offer
from freehold.settings.values import Location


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
    if reason := reason_not_default(name, location, offer):
        raise Invalid(f"{reason}. So it cannot be the default.")
