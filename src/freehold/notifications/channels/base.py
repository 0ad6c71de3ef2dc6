"""What a channel implements, what it is given to send, and how sending can fail."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar

import aiohttp

from freehold.accounts.people import Account
from freehold.errors import FreeholdError, Unanswered
from freehold.ledger.events import Json
from freehold.settings import Settings
from freehold.settings.channels import CHANNELS, OutputSettings
from freehold.vault import Vault

_SECONDS = 30


@dataclass(frozen=True)
class OutgoingMessage:
    #: The id is the same in every attempt.
    id: str
    #: `site` is Freehold's address, and `path` the page that shows the subject in full.
    site: str
    path: str = ""
    title: str = ""
    #: The text may come from a model or a stranger, and may be cut. The footer is never cut.
    text: str = ""
    footer: str = ""
    #: A service that has threads uses this as the thread's name.
    thread: str = ""
    urgent: bool = False
    #: Details and buttons are sent together or not at all, and only where just the owner reads.
    details: str = ""
    #: This maps each button's label to its token.
    buttons: Mapping[str, str] = field(default_factory=dict)

    @property
    def link(self) -> str:
        return self.site + self.path if self.path and self.site else ""


class RetryLater(FreeholdError):
    """The message did not arrive. With `seconds`, the service takes nothing for that long."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class Unreachable(RetryLater):
    """The service is down, so no other message would arrive either."""


@dataclass(frozen=True)
class Output:
    """A configured destination, and the account on whose behalf a message goes there."""

    name: str
    settings: OutputSettings
    account: Account | None


@dataclass(frozen=True)
class IncomingMessage:
    id: str
    #: This is the name of the sender's account, if the settings know the sender.
    account: str | None
    text: str
    #: This is stored, and given to `reply`. It has the `sender`, and either the `users` of a
    #: direct conversation or the name of a `channel`. The service may add keys of its own.
    conversation: Json


def is_direct(conversation: Json) -> bool:
    """Return whether only the sender and the bot are in the conversation."""
    return conversation.get("users") == [conversation["sender"]]


class Channel(ABC):
    """A service that messages go to. One instance serves all of the service's outputs."""

    #: Sending a message again replaces the first, so it is safe when the outcome is unknown.
    repeatable: ClassVar[bool] = False

    def __init__(self, home: Path, settings: Settings, vault: Vault) -> None:
        self.home, self.vault = home, vault

    @abstractmethod
    async def send(self, output: Output, message: OutgoingMessage) -> str:
        """Send a message, and return any remark for its delivery record.

        Raise `RetryLater` if it did not arrive, `Unanswered` if it may have, and any other
        `FreeholdError` to give up.
        """

    @abstractmethod
    async def check(self, output: Output) -> str:
        """Test as much as is possible without sending anything, and describe the result."""


class ChatChannel(Channel):
    """A service on which people also write to a bot, whose webhook is `/hooks/SERVICE`."""

    @abstractmethod
    def parse(self, headers: Mapping[str, str], body: bytes, token: str) -> IncomingMessage:
        """Read a call of the webhook. Raise `Unauthenticated` unless it has the bot's token."""

    @abstractmethod
    def respond(self, refusal: str | None) -> Json:
        """Return the webhook's response, which tells the sender of a refusal if there is one."""

    @abstractmethod
    async def reply(self, conversation: Json, message: OutgoingMessage, *, privately: bool) -> str:
        """Send a message to a conversation, or `privately` to its sender. It fails as `send`."""

    @abstractmethod
    async def check_bot(self) -> str:
        """Test the bot's credentials, and describe the result."""


def open_channels(home: Path, settings: Settings, vault: Vault) -> dict[str, Channel]:
    channels = {}
    for service in {*settings.bots, *(output.service for output in settings.outputs.values())}:
        channel = resolve_name(f"freehold.notifications.channels.{CHANNELS[service].channel}")
        channels[service] = channel(home, settings, vault)
    return channels


@asynccontextmanager
async def request(method: str, url: str, **more: Any) -> AsyncIterator[aiohttp.ClientResponse]:
    """Raise `Unreachable` if nothing was sent, and `Unanswered` if the request may have been."""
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
    reason = f"HTTP {reply.status} {(await reply.content.read(300)).decode(errors='replace')}"
    if reply.status == 429:
        raise RetryLater(reason, seconds_in(reply.headers.get("Retry-After")) or usual_wait)
    raise RetryLater(reason) if reply.status >= 500 else FreeholdError(reason)


def seconds_in(header: str | None) -> float:
    return float(header) if header and header.replace(".", "", 1).isdecimal() else 0
