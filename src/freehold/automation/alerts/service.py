"""Take in Alertmanager's alerts. Each is stored, and belongs to one investigation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.accounts.people import Account
from freehold.automation.schedules.clock import TOLERANCE_MS
from freehold.automation.tables import alerts, investigations
from freehold.chats import titles
from freehold.configuration.following import Current
from freehold.settings.automation import AlertRoute, AlertSettings
from freehold.store.database import advisory_lock, after_commit
from freehold.store.schema import HOUR_MS, first_id, made_at, new_id, now
from freehold.times.poller import Poller
from freehold.tools.tool import digest_of

MAX_ALERTS = 10_000
STORM = ""

#: An alert that fires again joins its earlier investigation only if that is younger than this.
_JOIN_MS = 15 * 60_000
#: With this many open investigations of a group, its alerts are gathered as in a storm.
_PER_GROUP = 3
#: For this long after an alert resolves, "firing" is taken for a message that arrived late.
_LATE_MS = 60_000
_BATCH = 500

Short = Annotated[str, Field(pattern=r"^[ -~]{0,100}$")]


class Alert(BaseModel):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    annotations: dict[str, str] | None = None
    started: Short = Field("", alias="startsAt")
    fingerprint: Short = ""

    @property
    def identity(self) -> str:
        return self.fingerprint or digest_of(self.labels)[:16]


class Notification(BaseModel):
    alerts: Annotated[list[Alert], Field(max_length=MAX_ALERTS)]
    truncated: int = Field(0, alias="truncatedAlerts", ge=0, le=1 << 40)


class Receipt(BaseModel):
    new: int = 0
    repeated: int = 0
    resolved: int = 0
    investigations: list[str] = []


@dataclass(frozen=True)
class Alerts:
    settings: Current[AlertSettings]
    poller: Poller = field(default_factory=Poller)

    def take(self, tx: sa.Connection, owner: Account, message: Notification) -> Receipt:
        owner.require("inbox")
        advisory_lock(tx, alerts.name)
        intake = _Intake(tx, self.settings(), owner.id, message.alerts)
        for alert in message.alerts:
            intake.add(alert)
        intake.finish(message.truncated)
        after_commit(tx, self.poller.wake)
        return intake.receipt


class _Intake:
    """Stores one message's alerts. It works in batches, since a storm has thousands."""

    def __init__(
        self, tx: sa.Connection, settings: AlertSettings, owner_id: str, sent: Sequence[Alert]
    ) -> None:
        self.receipt = Receipt()
        self._tx = tx
        self._settings = settings
        self._owner_id = owner_id
        #: The stored alerts are kept by fingerprint, and then by start time.
        self._known: dict[str, dict[str, dict[str, Any]]] = {a.identity: {} for a in sent}
        self._new: list[dict[str, Any]] = []
        self._changed: dict[str, dict[str, Any]] = {}
        self._joinable: dict[str, str] = {}
        identities = [*self._known]
        query = sa.select(alerts).filter_by(owner_id=owner_id)
        for start in range(0, len(identities), _BATCH):
            batch = identities[start : start + _BATCH]
            for row in tx.execute(query.where(alerts.c.fingerprint.in_(batch))):
                self._known[row.fingerprint][row.started] = row._asdict()

    def add(self, alert: Alert) -> None:
        episodes = self._known[alert.identity]
        if (row := episodes.get(alert.started)) is None:
            row = episodes[alert.started] = self._row(alert)
            self._new.append(row)
            if alert.status == "firing":
                self._fire(row, alert)
        elif alert.status == "firing":
            if row["resolved_at"] and now() - row["resolved_at"] > _LATE_MS:
                self._fire(row, alert)
            else:
                row["repeats"] += 1
                self.receipt.repeated += 1
        if alert.status == "resolved":
            row["resolved_at"] = row["resolved_at"] or now()
            self.receipt.resolved += 1
        self._changed[row["id"]] = row

    def finish(self, truncated: int) -> None:
        tx, rows = self._tx, self._changed
        touched = sorted({row["investigation_id"] for row in rows.values()} - {None})
        if self._new:
            tx.execute(alerts.insert(), [rows.pop(row["id"]) for row in self._new])
        names = ("repeats", "resolved_at", "investigation_id")
        if changes := [{"row": key, **{n: row[n] for n in names}} for key, row in rows.items()]:
            tx.execute(alerts.update().where(alerts.c.id == sa.bindparam("row")), changes)
        these = investigations.update().where(investigations.c.id.in_(touched))
        tx.execute(these.where(investigations.c.truncated < truncated).values(truncated=truncated))
        own = alerts.c.investigation_id == investigations.c.id
        quiet = ~sa.exists().where(own, alerts.c.resolved_at.is_(None))
        tx.execute(these.where(quiet, investigations.c.state != "closed").values(state="resolved"))
        self.receipt.investigations = touched

    def _row(self, alert: Alert) -> dict[str, Any]:
        return {
            "id": new_id(),
            "owner_id": self._owner_id,
            "fingerprint": alert.identity,
            "started": alert.started,
            "investigation_id": None,
            "content": {"labels": alert.labels, "annotations": alert.annotations or {}},
            "repeats": 0,
            "resolved_at": None,
        }

    def _fire(self, row: dict[str, Any], alert: Alert) -> None:
        self.receipt.new += 1
        examined_in = None
        # It has begun again, so an earlier episode is over, even if nobody said so.
        for earlier in self._known[alert.identity].values():
            if earlier is not row and not earlier["resolved_at"]:
                earlier["resolved_at"] = now()
                self._changed[earlier["id"]] = earlier
                examined_in = earlier["investigation_id"]
        if examined_in and self._can_be_rejoined(examined_in):
            row["resolved_at"], row["investigation_id"] = None, examined_in
            return
        route = self._route(alert)
        shared = [alert.labels.get(name, "") for name in self._settings.group_by]
        grouping = digest_of([route.agent, route.outputs, shared])
        if grouping not in self._joinable:
            self._joinable[grouping] = self._investigation(grouping, route, " ".join(shared))
        row["resolved_at"], row["investigation_id"] = None, self._joinable[grouping]

    def _route(self, alert: Alert) -> AlertRoute:
        for route in self._settings.routes:
            if all(fnmatchcase(alert.labels.get(n, ""), p) for n, p in route.labels.items()):
                return route
        return AlertRoute(labels={}, agent=self._settings.agent)

    def _can_be_rejoined(self, investigation_id: str) -> bool:
        is_open = any(r["id"] == investigation_id and r["state"] == "open" for r in self._recent)
        return is_open and now() - made_at(investigation_id) < _JOIN_MS

    def _investigation(self, grouping: str, route: AlertRoute, title: str) -> str:
        """Return an investigation that has not begun, since its agent sees no later alerts."""
        # One that was resolved before it began has cost nothing.
        begun = [row for row in self._recent if row["item_id"] or row["state"] == "gathering"]
        counted = [
            r for r in begun if r["grouping"] != STORM and made_at(r["id"]) > now() - HOUR_MS
        ]
        is_gathering = any(r["grouping"] == grouping and r["state"] == "gathering" for r in begun)
        if len(counted) >= self._settings.per_hour and not is_gathering:
            grouping, title = STORM, "Alert storm"
            route = AlertRoute(labels={}, agent=self._settings.agent)
        else:
            title = f"Alert: {title}".strip(" :")
        same = [row for row in begun if row["grouping"] == grouping]
        if gathering := next((row for row in same if row["state"] == "gathering"), None):
            return str(gathering["id"])
        starts_at = now() + int(self._settings.gather_seconds * 1000)
        still_open = sum(row["state"] == "open" for row in same)
        if same and (grouping == STORM or still_open >= _PER_GROUP):
            pause = int(self._settings.storm_seconds * 1000)
            starts_at = max(starts_at, min(same[0]["starts_at"], now()) + pause)
        opened = {
            "id": new_id(),
            "owner_id": self._owner_id,
            "grouping": grouping,
            "title": titles.first_words(title),
            "agent": route.agent,
            "outputs": self._settings.outputs if route.outputs is None else route.outputs,
            "state": "gathering",
            "starts_at": starts_at,
            "item_id": None,
        }
        self._tx.execute(investigations.insert(), opened)
        self._recent.insert(0, opened)
        return str(opened["id"])

    @cached_property
    def _recent(self) -> list[dict[str, Any]]:
        """The recent investigations, newest first, except any made while the clock was ahead."""
        since = now() - max(HOUR_MS, 2 * int(self._settings.storm_seconds * 1000))
        query = sa.select(investigations).filter_by(owner_id=self._owner_id)
        is_recent = investigations.c.id.between(first_id(since), first_id(now() + TOLERANCE_MS))
        query = query.where(is_recent).order_by(investigations.c.id.desc())
        return [row._asdict() for row in self._tx.execute(query)]
