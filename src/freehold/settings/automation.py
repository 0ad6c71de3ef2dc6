"""The settings of unattended work: the inbox, schedules, alerts and command-line agents."""

import re
import zoneinfo
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from freehold.settings.forms import Privacy, about, advanced
from freehold.settings.page import FileOnly, HostPath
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


def _check_mount(path: str) -> str:
    if not path or "\0" in path:
        raise ValueError("must be a path")
    return path


Zone = Annotated[str, Field(max_length=100), AfterValidator(_zone)]
Seconds = Annotated[float, Field(ge=0, le=86_400)]

_AGENT = about("Agent", "The agent that does the work.", choices="agents")
_Outputs = Annotated[
    list[str] | None,
    about("Report to", "With none, reports go to the owner's usual outputs.", choices="outputs"),
]


class InboxRule(Table):
    match: Annotated[
        str,
        AfterValidator(_pattern),
        about("Text to look for", "A regular expression, such as invoice|receipt."),
    ]
    agent: Annotated[str, _AGENT]


class InboxSettings(Table):
    rules: Annotated[
        list[InboxRule], about("Rules", "The first rule that matches a message picks its agent.")
    ] = []
    backlog: Annotated[
        PositiveInt, advanced("Unfinished items", "The most that one person may have at once.")
    ] = 200


class ScheduleSettings(Table):
    timezone: Annotated[
        Zone | None,
        about("Time zone", "Such as Europe/Berlin, for people with none. Empty is the machine's."),
    ] = None
    max_failures: Annotated[
        PositiveInt, about("Failures in a row", "A schedule is paused after this many.")
    ] = 3


class AlertRoute(Table):
    labels: Annotated[
        dict[str, str], about("Labels", "An alert must have all of these. A * matches anything.")
    ]
    agent: Annotated[str, _AGENT]
    outputs: _Outputs = None


class AlertSettings(Table):
    agent: Annotated[str, _AGENT] = "investigator"
    routes: Annotated[
        list[AlertRoute], about("Routes", "These send some alerts to other agents or outputs.")
    ] = []
    outputs: _Outputs = None
    group_by: Annotated[
        list[str], advanced("Group by", "Alerts that share these labels are looked into together.")
    ] = ["alertname"]
    max_calls: Annotated[
        PositiveInt, advanced("Tool calls", "The most that one investigation may make.")
    ] = 12
    per_hour: Annotated[
        NonNegativeInt,
        advanced("Investigations an hour", "Further alerts are looked into together, as a storm."),
    ] = 10
    gather_seconds: Annotated[
        Seconds, advanced("Seconds to gather", "How long a group waits for more of its alerts.")
    ] = 3
    storm_seconds: Annotated[
        Seconds, advanced("Seconds between storms", "The least time from one storm to the next.")
    ] = 900


class WebhookSettings(Table):
    account: Annotated[
        str, about("Account", "The work is done for this person.", choices="accounts")
    ]
    secret: Annotated[
        Secret, about("Secret", "Make up a long one, and give it to the service that calls.")
    ]
    text: Annotated[
        str, about("Instructions", "What to do with each call's content.", format="multiline")
    ]
    agent: Annotated[
        str | None, about("Agent", "With none, the inbox's rules pick one.", choices="agents")
    ] = None
    outputs: _Outputs = None
    data_class: Privacy = "private"


class ProgramSettings(Table):
    kind: Annotated[
        Kind,
        about(
            "Program",
            "It must be installed on Freehold's machine.",
            labels={"claude": "Claude Code", "codex": "Codex"},
        ),
    ]
    model: Annotated[
        str,
        about(
            "Model",
            "A cloud model, of a server or from Single models. It uses that model's key and price.",
            choices="models",
        ),
    ]
    #: The command to run, by default the kind's name. Freehold's own arguments follow it.
    command: FileOnly[Annotated[list[_Word], Field(min_length=1)] | None] = None
    max_turns: Annotated[PositiveInt, advanced("Turns", "The most that one job may take.")] = 30
    max_minutes: Annotated[
        float, Field(gt=0, le=24 * 60), advanced("Minutes", "The most that one job may take.")
    ] = 30
    scopes: Annotated[
        list[ProgramScope], about("It may use", "What it reads there goes to the cloud model.")
    ] = []
    mounts: Annotated[
        list[Annotated[HostPath, AfterValidator(_check_mount)]],
        about("Folders it may read", "What it reads there goes to the cloud model."),
    ] = []


#: The tables that send work to an agent.
Routed = AlertSettings | AlertRoute | WebhookSettings | InboxRule
