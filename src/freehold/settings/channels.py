"""The table of the services that notifications go to, and their settings."""

import re
from dataclasses import dataclass
from typing import Literal, Self, get_args

from pydantic import PositiveInt, model_validator

from freehold.settings.models import Name
from freehold.settings.values import Secret, Table, Url

#: People can also write to Freehold on these. Each has a field in `ChannelTables`.
ChatService = Literal["zulip"]
CHAT_SERVICES: tuple[ChatService, ...] = get_args(ChatService)


@dataclass(frozen=True)
class ChannelSpec:
    title: str
    #: This is its class, as `MODULE:CLASS` in `notifications/channels/`.
    channel: str
    #: An output of this service must have the `required` keys, and may have the `optional` ones.
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    #: A service that notifies nobody only keeps reports, and gets no failures or decisions.
    notifies: bool = True


CHANNELS = {
    "ntfy": ChannelSpec("ntfy", "ntfy:Ntfy", ("topic", "url"), ("token", "burst")),
    "zulip": ChannelSpec("Zulip", "zulip:Zulip", (), ("channel", "topic")),
    "apprise": ChannelSpec("Apprise", "apprise:Apprise", ("address",)),
    "vault": ChannelSpec("Notes", "notes:NotesChannel", ("path",), notifies=False),
}


class BotSettings(Table):
    #: The service proves with this token that a call of the webhook is its own.
    token: Secret
    #: This maps a sender's id or address to an account.
    accounts: dict[str, str] = {}
    #: The members of these channels may read answers that draw on private data.
    trusted_channels: list[str] = []


class ZulipSettings(BotSettings):
    url: Url
    email: str
    api_key: Secret


class OutputSettings(Table):
    service: Literal[*CHANNELS]  # type: ignore[valid-type]
    #: An output belongs to one account, or else is shared by `groups`.
    owner: str | None = None
    groups: list[str] = []
    #: The owner's reports go here when they name no output.
    default: bool = True
    url: Url | None = None
    topic: str | None = None
    token: Secret | None = None
    #: At most this many messages go to ntfy in five minutes.
    burst: PositiveInt = 60
    channel: str | None = None
    address: Secret | None = None
    path: str | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        spec = CHANNELS[self.service]
        given = self.model_fields_set - {"service", "owner", "groups", "default"}
        if missing := set(spec.required) - given:
            raise ValueError(f"{self.service} needs {min(missing)}")
        if misplaced := given - {*spec.required, *spec.optional}:
            raise ValueError(f"{min(misplaced)} does not go with {self.service}")
        if bool(self.owner) == bool(self.groups):
            raise ValueError("give either owner or groups")
        if self.service in CHAT_SERVICES and not (self.channel or self.owner):
            raise ValueError(f"{self.service} needs channel, or an owner to write to directly")
        if self.service == "ntfy" and not re.fullmatch("[-_A-Za-z0-9]{1,64}", self.topic or ""):
            raise ValueError("topic has up to 64 letters, digits, - and _")
        return self


class ChannelTables(Table):
    """The top-level tables of `Settings` that belong to channels."""

    outputs: dict[Name, OutputSettings] = {}
    zulip: ZulipSettings | None = None

    @property
    def bots(self) -> dict[str, BotSettings]:
        return {name: bot for name in CHAT_SERVICES if (bot := getattr(self, name))}
