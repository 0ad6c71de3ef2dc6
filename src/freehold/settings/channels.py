"""The table of the services that notifications go to, and their settings."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, PositiveInt, model_validator

from freehold.errors import FieldError
from freehold.settings.forms import about, advanced
from freehold.settings.models import Name
from freehold.settings.page import HostPath, Stored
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
    #: The last required key is where a form shows that the service cannot be reached.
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


#: The page of such a section leads to the public address, for as long as that is not set.
_NEEDS_ADDRESS = ConfigDict(json_schema_extra={"needs": "public_url"})


def _shown_for(key: str) -> dict[str, Any]:
    """Return the hint that shows an output's field only for the services that take it."""
    takers = [name for name, spec in CHANNELS.items() if key in (*spec.required, *spec.optional)]
    return {"shown_if": {"service": takers}}


class BotSettings(Table):
    token: Annotated[
        Secret, about("Webhook token", "The token in the bot's zuliprc, which proves its calls.")
    ]
    accounts: Annotated[
        dict[str, str], about("People", "Each sender's id or address, with their account here.")
    ] = {}
    trusted_channels: Annotated[
        list[str],
        advanced("Trusted channels", "Their members may read answers that draw on private data."),
    ] = []


class ZulipSettings(BotSettings):
    model_config = _NEEDS_ADDRESS

    url: Annotated[Url, about("Address", "Such as https://example.zulipchat.com.")]
    email: Annotated[str, about("Bot's email", "Zulip shows it under Personal settings, Bots.")]
    api_key: Annotated[Secret, about("Bot's API key", "Zulip shows it beside the bot's email.")]


class OutputSettings(Table):
    model_config = _NEEDS_ADDRESS

    service: Annotated[
        Literal[*CHANNELS],  # type: ignore[valid-type]
        about(
            "Service",
            "ntfy notifies a phone. Apprise reaches mail, Pushover, Telegram and many others.",
            labels={name: spec.title for name, spec in CHANNELS.items()},
        ),
    ]
    owner: Annotated[
        str | None, about("Owner", "The one person whom it reaches.", choices="accounts")
    ] = None
    groups: Annotated[
        list[str], about("Groups", "Or, with no owner, those who share it.", choices="groups")
    ] = []
    default: Annotated[
        bool, about("Use by default", "It gets the owner's reports that name no other output.")
    ] = True
    url: Annotated[
        Url | None, about("Address", "Such as https://ntfy.sh.", **_shown_for("url"))
    ] = None
    topic: Annotated[
        str | None, about("Topic", "The topic that messages appear under.", **_shown_for("topic"))
    ] = None
    token: Annotated[
        Secret | None, about("Access token", "If the topic needs one.", **_shown_for("token"))
    ] = None
    burst: Annotated[
        PositiveInt,
        advanced("Messages in five minutes", "Further ones wait.", **_shown_for("burst")),
    ] = 60
    channel: Annotated[
        str | None,
        about("Channel", "With none, the owner gets direct messages.", **_shown_for("channel")),
    ] = None
    address: Annotated[
        Secret | None,
        about("Apprise address", "Such as pover://USER@TOKEN.", **_shown_for("address")),
    ] = None
    path: Annotated[
        HostPath | None,
        about("Folder", "Each report becomes a note here.", format="path", **_shown_for("path")),
    ] = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        spec = CHANNELS[self.service]
        given = self.model_fields_set - {"service", "owner", "groups", "default"}
        if missing := set(spec.required) - given:
            raise FieldError(
                min(missing),
                f"{self.service} needs {min(missing)}",
                on_page=f"is required for {spec.title}",
            )
        if misplaced := given - {*spec.required, *spec.optional}:
            raise FieldError(
                min(misplaced),
                f"{min(misplaced)} does not go with {self.service}",
                on_page=f"is not used with {spec.title}",
            )
        if bool(self.owner) == bool(self.groups):
            raise FieldError(
                "owner", "give either owner or groups", on_page="Choose either an owner or groups"
            )
        if self.service in CHAT_SERVICES and not (self.channel or self.owner):
            problem = f"{self.service} needs channel, or an owner to write to directly"
            raise FieldError(
                "channel", problem, on_page="is required unless there is an owner to write to"
            )
        if self.service == "ntfy" and not re.fullmatch("[-_A-Za-z0-9]{1,64}", self.topic or ""):
            raise FieldError(
                "topic",
                "topic has up to 64 letters, digits, - and _",
                on_page="must have 1 to 64 letters, digits and the signs - _",
            )
        return self


class ChannelTables(Table):
    """The top-level tables of `Settings` that belong to channels."""

    outputs: Annotated[
        dict[Name, OutputSettings],
        Stored("Outputs", "Notifications"),
        Field(description="Where reports, reminders and requests for approval go."),
    ] = {}
    zulip: Annotated[
        ZulipSettings | None,
        Stored("Zulip bot", "Notifications"),
        Field(
            description="Lets people write to Freehold in Zulip. There, add a bot of the type "
            "Outgoing webhook, with Freehold's public address followed by /hooks/zulip."
        ),
    ] = None

    @property
    def bots(self) -> dict[str, BotSettings]:
        return {name: bot for name in CHAT_SERVICES if (bot := getattr(self, name))}
