"""The names that a client can give as its model."""

from dataclasses import dataclass

from freehold.accounts.people import Account
from freehold.app import App
from freehold.errors import NotFound
from freehold.models.model import Model


@dataclass(frozen=True)
class Offer:
    name: str
    #: None for an agent, which is routed to a model at each request.
    model: Model | None = None

    @property
    def window(self) -> int | None:
        return self.model.window if self.model else None


def offers(app: App, account: Account) -> list[Offer]:
    """List the agents, and then the models that are granted to the account."""
    listed = [name for name, agent in app.agents.items() if agent.listed]
    agents = [Offer(name) for name in listed if app.chats.is_an_agent(name)]
    return agents + [Offer(model.name, model) for model in app.catalogue.granted(account)]


def offer_named(app: App, account: Account, name: str) -> Offer:
    for offer in offers(app, account):
        if offer.name == name:
            return offer
    raise NotFound("There is no such model.")
