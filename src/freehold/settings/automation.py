"""The settings of unattended work: the inbox, schedules, alerts and command-line agents."""

import re
import zoneinfo
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from freehold.labels import DataClass
from freehold.settings.values import Secret, Table

Kind = Literal["claude", "codex"]
#: The scopes at `/mcp` that neither decide for the owner nor open local-only data.
ProgramScope = Literal["knowledge", "memory", "tasks"]

_Word = Annotated[str, Field(pattern=r"^[^\x00]+$")]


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
    #: One person may have at most this many unfinished items.
    backlog: PositiveInt = 200


class ScheduleSettings(Table):
    #: The default is the machine's time zone.
    timezone: Zone | None = None
    max_failures: PositiveInt = 3


class AlertRoute(Table):
    #: The values are patterns in which `*` is a wildcard. All of them must match.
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
    #: This tells the agent what to do with each request's body.
    text: str
    agent: str | None = None
    outputs: list[str] | None = None
    data_class: DataClass = "private"


class ProgramSettings(Table):
    kind: Kind
    #: The cloud model whose address, key, price and grants it uses.
    model: str
    #: The command to run, by default the kind's name. Freehold's own arguments follow it.
    command: Annotated[list[_Word], Field(min_length=1)] | None = None
    max_turns: PositiveInt = 30
    max_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 30
    scopes: list[ProgramScope] = []
    #: The paths that the program can read.
    mounts: list[_Word] = []


#: The tables that send work to an agent.
Routed = AlertSettings | AlertRoute | WebhookSettings | InboxRule
