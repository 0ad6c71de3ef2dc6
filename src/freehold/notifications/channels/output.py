"""What every output is given, and how its sending can end."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import aiohttp

from freehold.errors import FreeholdError, Unanswered

_SECONDS = 30


@dataclass(frozen=True)
class Message:
    #: The same in every try.
    id: str
    #: Freehold's address, and the page that has the whole of it.
    site: str
    path: str = ""
    title: str = ""
    #: It may be a model's or a stranger's, and may be cut. The footer is not.
    text: str = ""
    footer: str = ""
    #: What it is about, where a service has threads.
    thread: str = ""
    urgent: bool = False
    #: These go only where the owner alone can see them, and together or not at all.
    details: str = ""
    #: Each label's token.
    buttons: Mapping[str, str] = field(default_factory=dict)

    @property
    def link(self) -> str:
        return self.site + self.path if self.path and self.site else ""


class RetryLater(FreeholdError):
    """It did not arrive, and may yet. With `seconds`, the service takes nothing for that long."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class Unreachable(RetryLater):
    """The service is down, whatever the message."""


class Output(ABC):
    #: Sending a message again replaces it, and so is safe after a crash.
    repeatable: ClassVar[bool] = False

    @abstractmethod
    async def send(self, message: Message) -> str:
        """Return any remark. Raise `RetryLater`, `Unanswered`, or another error to give up."""

    @abstractmethod
    async def check(self) -> str:
        """Try as much of the way as can be tried without sending anything."""


@asynccontextmanager
async def request(method: str, url: str, **more: Any) -> AsyncIterator[aiohttp.ClientResponse]:
    timeout = aiohttp.ClientTimeout(total=_SECONDS, connect=10)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout) as http,
            http.request(method, url, allow_redirects=False, **more) as reply,
        ):
            yield reply
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise Unreachable("No connection could be made.") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unanswered("The connection broke off.") from error


async def require_success(reply: aiohttp.ClientResponse, usual_wait: float) -> None:
    if reply.status < 300:
        return
    said = f"HTTP {reply.status} {(await reply.content.read(300)).decode(errors='replace')}"
    if reply.status == 429:
        raise RetryLater(said, seconds_in(reply.headers.get("Retry-After")) or usual_wait)
    raise (RetryLater if reply.status >= 500 else FreeholdError)(said)


def seconds_in(header: str | None) -> float:
    return float(header) if header and header.replace(".", "", 1).isdecimal() else 0
