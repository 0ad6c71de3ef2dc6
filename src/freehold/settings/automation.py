"""The settings of unattended work: how it arrives, and where word of it goes."""

import re
import zoneinfo
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from freehold.labels import DataClass
from freehold.settings.values import Secret, Table, Url

#: For each service, the keys that it needs, and those that it may have.
_KEYS = {
    "ntfy": ({"url", "topic"}, {"token", "burst"}),
    "zulip": (set(), {"channel", "topic"}),
    "apprise": ({"address"}, set[str]()),
    "vault": ({"path"}, set()),
}


def _zone(name: str) -> str:
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must be a time zone, written like Europe/Berlin or UTC") from None


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from error


Zone = Annotated[str, Field(max_length=100), AfterValidator(_zone)]
Seconds = Annotated[float, Field(ge=0, le=86_400)]


class InboxRule(Table):
    match: Annotated[str, AfterValidator(_pattern)]
    agent: str


class InboxSettings(Table):
    rules: list[InboxRule] = []
    #: Unfinished items that one person may have.
    backlog: PositiveInt = 200


class ScheduleSettings(Table):
    #: By default, the machine's.
    timezone: Zone | None = None
    max_failures: PositiveInt = 3


class AlertRoute(Table):
    #: Patterns, with `*`. All must match.
    labels: dict[str, str]
    agent: str
    outputs: list[str] | None = None


class AlertSettings(Table):
    agent: str = "investigator"
    routes: list[AlertRoute] = []
    outputs: list[str] | None = None
    group_by: list[str] = ["alertname"]
    max_calls: PositiveInt = 12
    per_hour: NonNegativeInt = 10
    gather_seconds: Seconds = 3
    storm_seconds: Seconds = 900


class WebhookSettings(Table):
    account: str
    secret: Secret
    #: What to do with each body.
    text: str
    agent: str | None = None
    outputs: list[str] | None = None
    data_class: DataClass = "private"


class ZulipSettings(Table):
    url: Url
    email: str
    api_key: Secret
    token: Secret
    #: A sender's id or address, to an account.
    accounts: dict[str, str] = {}
    #: Channels whose members may read answers that draw on private data.
    trusted_channels: list[str] = []


class OutputSettings(Table):
    service: Literal["ntfy", "zulip", "apprise", "vault"]
    #: It is this account's alone. Otherwise it is shared by `groups`.
    owner: str | None = None
    groups: list[str] = []
    #: Its owner's reports go to it where they name no output.
    default: bool = True
    url: Url | None = None
    topic: str | None = None
    token: Secret | None = None
    #: Messages to ntfy in five minutes.
    burst: PositiveInt = 60
    channel: str | None = None
    address: Secret | None = None
    path: str | None = None

    @model_validator(mode="after")
    def _fits_its_service(self) -> Self:
        needed, optional = _KEYS[self.service]
        given = self.model_fields_set - {"service", "owner", "groups", "default"}
        for key in sorted(needed - given):
            raise ValueError(f"{self.service} needs {key}")
        for key in sorted(given - needed - optional):
            raise ValueError(f"{key} does not go with {self.service}")
        if bool(self.owner) == bool(self.groups):
            raise ValueError("give either owner or groups")
        if self.service == "zulip" and not (self.channel or self.owner):
            raise ValueError("zulip needs channel, or an owner to write to directly")
        if self.service == "ntfy" and not re.fullmatch("[-_A-Za-z0-9]{1,64}", self.topic or ""):
            raise ValueError("topic has up to 64 letters, digits, - and _")
        return self
