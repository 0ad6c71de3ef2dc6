"""What the relay must know of a provider's API."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import orjson

from freehold.errors import Forbidden
from freehold.ledger.events import Json, Spent
from freehold.models.billing.spending import Size


@dataclass(frozen=True)
class Vetted:
    """A request that can cost no more than its tokens, and makes the provider fetch nothing."""

    body: bytes
    size: Size


class Wire(ABC):
    """One request and its reply."""

    api: ClassVar[str]
    route: ClassVar[str]
    output_field: ClassVar[str]
    #: Any other field is left out, since nobody knows what a new one costs.
    fields: ClassVar[Collection[str]]
    #: Without one of these the request would mean something else, so it is refused.
    barred: ClassVar[Collection[str]]

    def __init__(self) -> None:
        #: Set once the provider has given its final counts.
        self.spent: Spent | None = None

    def vet(self, written: bytes, model: str, max_output: int) -> Vetted:
        try:
            given = orjson.loads(written)
        except orjson.JSONDecodeError:
            given = None
        if not isinstance(given, dict):
            raise Forbidden("a request that is not a JSON object")
        for name in (name for name in self.barred if given.get(name)):
            raise Forbidden(f"a request with {name}")
        asked = given.get(self.output_field)
        output = min(asked, max_output) if type(asked) is int and asked > 0 else max_output
        body = {name: value for name, value in given.items() if name in self.fields}
        body |= {"model": model, self.output_field: output}
        try:
            # What leaves is what was checked, and not the program's own spelling of it.
            sent = orjson.dumps(body | self.fixed())
        except orjson.JSONEncodeError:
            raise Forbidden("a request that is nested too deeply") from None
        images = [*self.check(body)]
        return Vetted(sent, Size(self.api, len(sent) - sum(map(len, images)), len(images), output))

    def fixed(self) -> Json:
        return {}

    @abstractmethod
    def check(self, body: Json) -> Iterator[str]:
        """Yield the data of each image. Raise `Forbidden` at anything that may not be sent."""

    @abstractmethod
    def headers(self, given: Mapping[str, str], key: str | None) -> dict[str, str]: ...

    @abstractmethod
    def hear(self, event: Json) -> None:
        """Take in an event of the stream, or a whole reply."""


def objects(value: Any) -> list[Json]:
    """The parts of something that is text, or else one part, or else a list of them."""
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
