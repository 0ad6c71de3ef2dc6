"""What Freehold must know about a command-line agent, and about its provider's API."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import orjson

from freehold.errors import Forbidden
from freehold.ledger.events import Json, Spent
from freehold.models.apis.decoding import json_or_none
from freehold.models.billing.spending import Size


@dataclass(frozen=True)
class CheckedRequest:
    """A request that can cost no more than its tokens, and makes the provider fetch nothing."""

    body: bytes
    size: Size


class ProviderApi(ABC):
    """Checks one request to a provider, and reads the usage from its reply."""

    api: ClassVar[str]
    route: ClassVar[str]
    output_field: ClassVar[str]
    #: Any other field is left out, since nobody knows what a new one costs.
    fields: ClassVar[Collection[str]]
    #: Without one of these the request would mean something else, so it is refused.
    forbidden_fields: ClassVar[Collection[str]]
    #: These are set in every request, whatever the program asked for.
    forced_fields: ClassVar[Json] = {}

    def __init__(self) -> None:
        #: This is set once the provider has given its final counts.
        self.spent: Spent | None = None

    def sanitize(self, written: bytes, model: str, max_output: int) -> CheckedRequest:
        """Parse a program's request, and limit it to this model and size. Raise if it is unsafe."""
        given = json_or_none(written)
        if not isinstance(given, dict):
            raise Forbidden("a request that is not a JSON object")
        for name in self.forbidden_fields:
            if given.get(name):
                raise Forbidden(f"a request with {name}")
        asked = given.get(self.output_field)
        output = min(asked, max_output) if type(asked) is int and asked > 0 else max_output
        body = {name: value for name, value in given.items() if name in self.fields}
        body |= {"model": model, self.output_field: output}
        try:
            # The body is encoded again, so that what is sent is exactly what was checked.
            sent = orjson.dumps(body | self.forced_fields)
        except orjson.JSONEncodeError:
            raise Forbidden("a request that is nested too deeply") from None
        images = [*self.check(body)]
        return CheckedRequest(
            sent, Size(self.api, len(sent) - sum(map(len, images)), len(images), output)
        )

    @abstractmethod
    def check(self, body: Json) -> Iterator[str]:
        """Yield the data of each image. Raise `Forbidden` at anything that may not be sent."""

    @abstractmethod
    def headers(self, given: Mapping[str, str], key: str | None) -> dict[str, str]: ...

    @abstractmethod
    def read_usage(self, event: Json) -> None:
        """Take any token counts from an event of the stream, or from a whole reply."""


@dataclass(frozen=True)
class LaunchOptions:
    """A program's options. The relay enforces them, even if the program ignores them."""

    #: This is the provider's name for the model.
    model: str
    max_output: int
    max_turns: int
    relay: str
    #: This is None if the program may use none of Freehold's tools.
    mcp: str | None


@dataclass(frozen=True)
class FinalResult:
    text: str
    failed: bool = False
    out_of_turns: bool = False


class Adapter(ABC):
    api_class: ClassVar[type[ProviderApi]]

    @abstractmethod
    def arguments(self, options: LaunchOptions) -> list[str]:
        """Return arguments that make the program read its prompt from stdin and print JSON."""

    def environment(self, options: LaunchOptions) -> dict[str, str]:
        return {}

    @abstractmethod
    def ending(self, events: Sequence[Json]) -> FinalResult | None: ...


def objects(value: Any) -> list[Json]:
    """Return the objects in a field that may hold text, one object or a list of objects."""
    if value is None or isinstance(value, str):
        return []
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, dict) for part in parts):
        raise Forbidden("a malformed request")
    return parts


def refused(what: str, kind: Any) -> Forbidden:
    return Forbidden(f"a request with {what} {str(kind)[:60]}")


def count(usage: Any, name: str) -> int | None:
    found = usage.get(name) if isinstance(usage, dict) else None
    return found if type(found) is int and found >= 0 else None
