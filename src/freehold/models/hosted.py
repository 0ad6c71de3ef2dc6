"""A model on somebody else's server, as its settings and that server together describe it."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import aiohttp

from freehold.models.endpoint import Endpoint
from freehold.models.location import Locator
from freehold.models.model import Model
from freehold.models.relays import RelayTarget
from freehold.settings.models import ASSUMED_PRICE, ModelSettings, Price

PriceSource = Literal["page", "settings", "server", "assumed"]


class Hosted:
    """Holds the current `Model` and `Endpoint`, and replaces both when the model moves.

    A step that is under way keeps the old endpoint. That one refuses to send anything more, so a
    request that was allowed for a local model cannot follow the model into the cloud.
    """

    def __init__(
        self,
        name: str,
        table: ModelSettings,
        key: str | None,
        http: aiohttp.ClientSession,
        reusing: aiohttp.ClientSession,
        server: str | None = None,
    ) -> None:
        """`server` names the model server that lists the model, if one does."""
        self.name, self.server, self.table, self.key = name, server, table, key
        #: Whether its server's list says where it runs, so that a page need not ask.
        self.is_placed_by_list = False
        self.on_move: Callable[[], None] = lambda: None
        self._new_endpoint = partial(Endpoint, http, name, key=key, reusing=reusing)
        self._price_on_page: Price | None = None
        self._relayed_groups: list[str] | None = None
        self._locator: Locator | None = None
        if table.location == "local":
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            self._locator = Locator(table.url, table.model or name, headers)
            self._locator.on_change = self._move
        self._build()

    @property
    def relay(self) -> RelayTarget | None:
        return self._locator.relay if self._locator else None

    @property
    def is_located(self) -> bool:
        return self._locator is None or self._locator.is_known

    @property
    def needs_location_check(self) -> bool:
        return self._locator is not None and self._locator.needs_check

    @property
    def price_from(self) -> PriceSource:
        return self._price[0]

    def place(self, relay: RelayTarget | None) -> None:
        """Apply what its server's list says about where the model runs."""
        if self._locator:
            self.is_placed_by_list = True
            self._locator.assume(relay)

    async def locate(self, seconds: float | None) -> None:
        if self._locator:
            await self._locator.refresh(seconds)

    def set_price(self, price: Price | None) -> None:
        """Apply the price that an admin has set on the page. None restores the usual one."""
        if price != self._price_on_page:
            self._price_on_page = price
            priced = self.endpoint.settings.model_copy(update={"price": self._price[1]})
            self.model.offer = self.endpoint.settings = priced

    def set_relayed_groups(self, groups: list[str]) -> None:
        """Give it these groups, in place of its table's, while it is passed on to a cloud."""
        self._relayed_groups = groups
        if self.relay and groups != self.model.offer.groups:
            granted = self.endpoint.settings.model_copy(update={"groups": groups})
            self.model.offer = self.endpoint.settings = granted

    @property
    def _price(self) -> tuple[PriceSource, Price]:
        if self._price_on_page:
            return "page", self._price_on_page
        if self.table.price:
            return "server" if self.server else "settings", self.table.price
        if self.relay and self.relay.price:
            return "server", self.relay.price
        return "assumed", ASSUMED_PRICE

    def _build(self) -> None:
        table = self.table
        if relay := self.relay:
            context = table.context or relay.window
            table = table.model_copy(update={"location": "cloud", "context": context})
            if self._relayed_groups is not None:
                table = table.model_copy(update={"groups": self._relayed_groups})
        if table.location == "cloud":
            table = table.model_copy(update={"price": self._price[1]})
        self.endpoint = self._new_endpoint(table, locator=self._locator)
        self.model = Model(self.name, table.location, table, self.endpoint, self.server)

    def _move(self) -> None:
        self._build()
        self.on_move()
