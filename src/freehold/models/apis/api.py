"""What a model API has to provide. `table.py` lists the APIs that there are."""

from abc import ABC, abstractmethod
from typing import Protocol

from freehold.ledger.events import Dialect, Json
from freehold.models.apis.probe import Probe, Traits
from freehold.models.apis.stream import Listener, ReplyParser
from freehold.settings.models import ModelSettings

#: The key under which a message keeps reasoning that a provider signed, and wants back unchanged.
SIGNED = "freehold_signed"


def unsigned(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != SIGNED}


class RequestParts(Protocol):
    """What an API reads from a `Request`, where each part is described."""

    @property
    def plain_messages(self) -> list[Json]: ...
    @property
    def tools(self) -> list[Json]: ...
    @property
    def options(self) -> Json: ...
    @property
    def dialect(self) -> Dialect: ...
    @property
    def prefill(self) -> str: ...
    @property
    def thinks(self) -> bool: ...
    @property
    def prompt(self) -> bytes: ...


class Api(ABC):
    #: The provider's name in OpenTelemetry's conventions.
    provider: str
    #: Requests are posted to this path, under the model's `url`.
    path: str
    needs_max_tokens = False
    #: The prices of a token that is read from or written to the cache, relative to the input price.
    cache_read_price = cache_write_price = 1.0

    @abstractmethod
    def body(self, request: RequestParts) -> bytes:
        """Return the JSON to post. It must depend only on the request, so it can be rebuilt."""

    @abstractmethod
    def parser(self, listener: Listener, model: str, *, opens_thinking: bool) -> ReplyParser:
        """Return a parser for one streamed reply."""

    def address(self, url: str, dialect: Dialect) -> str:
        return f"{url}/{self.path}"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    async def traits(self, probe: Probe, *, local: bool) -> Traits:
        """Ask the server about itself and its model. Raise aiohttp's errors if it is not ready."""
        return Traits()

    def dialect(
        self, settings: ModelSettings, model: str, traits: Traits, *, small: bool, images: bool
    ) -> Dialect:
        """Return how to write prompts for this server. It is recorded with each request."""
        return Dialect(api=settings.api, images=images)
