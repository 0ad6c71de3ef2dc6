"""Compose the message for an outbox row, from the ledger as it is when the message is sent."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.automation import tables
from freehold.automation.alerts import investigations
from freehold.automation.inbox import items
from freehold.automation.inbox.items import Item, ItemEvidence
from freehold.automation.schedules import service
from freehold.automation.taps import Tap, Taps, digest_for
from freehold.chats.queries import get_chat
from freehold.chats.service import Chats, labels_of
from freehold.configuration.following import Current
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.events import CallFinished, ModelReplied, RunEnded, RunWaiting
from freehold.notifications.channels import text
from freehold.notifications.channels.base import OutgoingMessage
from freehold.runs import status
from freehold.runs.decisions import Principal
from freehold.runs.tables import UNFINISHED, runs
from freehold.settings import Settings
from freehold.settings.channels import CHAT_SERVICES
from freehold.store.schema import DAY_MS, Row, now, time_of, to_milliseconds

_LOCAL_ONLY = "It is local-only, so its text stays in Freehold."
_VERDICTS = {
    "approval": {"Approve": "approve", "Deny": "deny"},
    "unknown_outcome": {"It happened": "happened", "Run it again": "retry", "Skip": "skip"},
}
_DECISION_TITLES = {
    "approval": "Approval needed",
    "question": "A question for you",
    "unknown_outcome": "Did this happen?",
}
_RATINGS = {"Useful": "useful", "Acted on": "acted", "Noise": "noise"}
_RATING_MS = 14 * DAY_MS
_SHOWN_CALLS = 5


@dataclass(frozen=True)
class MessageComposer:
    settings: Current[Settings]
    taps: Taps
    chats: Chats

    def compose(self, tx: sa.Connection, owner: Account, row: Row) -> OutgoingMessage | None:
        """Return None if the message is out of date. Raise `NotFound` if its subject is deleted."""
        blank = OutgoingMessage(row.id, self.settings().public_url or "")
        item = items.get(tx, Principal(owner, "notification"), row.item_id) if row.item_id else None
        local_only = is_local_only(tx, owner, item) if item else False
        if item and not local_only:
            blank = replace(blank, thread=item.title)
        match row.about.get("topic") or row.kind:
            case "task":
                return self._task(tx, owner, row, blank)
            case "outage":
                return self._outage(tx, owner, row, blank)
            case "paused":
                return self._paused(tx, owner, row, blank)
            case "notice":
                title = row.about["title"] and f"{row.about['title']} {blank.thread}".strip()
                return replace(blank, **row.about | {"title": title})
            case "decision":
                return self._decision(tx, owner, row, blank)
        if item is None or item.run_id != row.about["run"]:
            return None
        blank = replace(blank, path=f"/inbox/{item.id}")
        return _without_text(blank, item) if local_only else self._report(tx, blank, owner, item)

    def _report(
        self, tx: sa.Connection, blank: OutgoingMessage, owner: Account, item: Item
    ) -> OutgoingMessage:
        body = "\n\n".join(filter(None, [item.error, item.report]))
        if item.way == "reminder":
            return replace(blank, title="Reminder", text=body)
        if item.state == "failed":
            return replace(blank, title=f"Failed: {item.title}", text=body, urgent=True)
        calls, footer = items.evidence(tx, item), []
        message = replace(blank, title="" if item.way in CHAT_SERVICES else item.title, text=body)
        if item.way == "alert":
            fetched = [call for call in calls if call.effect == "read" and call.status == "ok"]
            footer.append(f"Evidence fetched: {_tally(fetched) or 'none'}.")
            footer += investigations.coverage_gaps(tx, owner.id, item.source)
            details = text.plain("\n".join(map(_summary_of, fetched[-_SHOWN_CALLS:])))
            message = replace(message, details=details)
        if item.state == "cancelled":  # Only an investigation whose alerts resolved reports this.
            return replace(message, title=f"Resolved. {item.title}", footer="\n".join(footer))
        if failed := [call for call in calls if call.status != "ok"]:
            footer.append(f"Calls that did not succeed: {_tally(failed)}.")
        return replace(message, footer="\n".join(footer), buttons=self._ratings(owner, item))

    def _ratings(self, owner: Account, item: Item) -> dict[str, str]:
        if item.way not in ("schedule", "alert"):
            return {}
        expires_at = now() + _RATING_MS
        tap = Tap(kind="rating", owner=owner.id, id=item.id, verdict="", expires_at=expires_at)
        return self._buttons(tap, _RATINGS)

    def _buttons(self, tap: Tap, verdicts: dict[str, str]) -> dict[str, str]:
        return {
            label: self.taps.sign(tap.model_copy(update={"verdict": verdict}))
            for label, verdict in verdicts.items()
        }

    def _decision(
        self, tx: sa.Connection, owner: Account, row: Row, blank: OutgoingMessage
    ) -> OutgoingMessage | None:
        decision = status.get_decision(tx, owner.id, row.about["id"])
        if not decision.pending:
            return None
        title = _DECISION_TITLES[decision.kind]
        if row.about["chased"]:
            title = f"Still waiting. {title}"
        message = replace(blank, title=title, path=f"/decisions/{decision.id}", urgent=True)
        if is_local_only(tx, owner, decision):
            return replace(message, text=_LOCAL_ONLY, thread="")
        message = replace(message, text=f"For: {decision.chat_title}")
        if decision.kind == "question":
            return replace(message, details=text.plain(decision.question or ""))
        wait = timedelta(hours=self.settings().runs.approval_hours)
        expiry = decision.expires_at or time_of(decision.id) + wait
        tap = Tap(
            kind="decision",
            owner=owner.id,
            id=decision.id,
            verdict="",
            digest=digest_for(decision),
            expires_at=to_milliseconds(expiry),
        )
        arguments = [f"{_quoted(name)}: {_quoted(v)}" for name, v in decision.arguments.items()]
        warning = " It has read untrusted content." if decision.labels.untrusted else ""
        details = "\n".join([decision.tool, *arguments, "", decision.reason + warning])
        return replace(
            message, details=details, buttons=self._buttons(tap, _VERDICTS[decision.kind])
        )

    def _task(
        self, tx: sa.Connection, owner: Account, row: Row, blank: OutgoingMessage
    ) -> OutgoingMessage | None:
        run = status.get_run(tx, owner.id, row.about["run"])
        chat = get_chat(tx, owner.id, run.chat_id or "")
        if chat.cursor != run.id:  # The task has been sent back for more work since.
            return None
        if run.concluded:
            news = "A task is ready for review"
        elif run.state == "failed":
            news = "A task failed"
        else:
            news = "A task stopped without a report"
        message = replace(blank, path=f"/tasks/{chat.id}", urgent=not run.concluded)
        if _is_chat_local_only(tx, owner, chat.id):
            return replace(message, title=news, text=_LOCAL_ONLY)
        body = "\n\n".join(filter(None, [run.error, run.answer]))
        return replace(message, title=f"{news}: {chat.title}", text=body, thread=chat.title)

    def _outage(
        self, tx: sa.Connection, owner: Account, row: Row, blank: OutgoingMessage
    ) -> OutgoingMessage | None:
        run = status.get_run(tx, owner.id, row.about["run"])
        if (reason := _lasting_reason(tx, row)) is None or _was_announced(tx, row, reason):
            return None
        chat = get_chat(tx, owner.id, run.chat_id or "")
        path = f"/tasks/{chat.id}" if chat.task else f"/chats/{chat.id}"
        held_up = sa.select(sa.func.count(runs.c.chat_id.distinct())).where(
            runs.c.state == "waiting",
            runs.c.owner_id == owner.id,
            runs.c.deferred.startswith(_cause(reason), autoescape=True),
            runs.c.chat_id != chat.id,
        )
        footer = "It goes on by itself once the outage is over."
        if others := tx.scalar(held_up):
            footer += f" Other work of yours that waits for the same reason: {others}."
        message = replace(
            blank, path=f"/inbox/{row.item_id}" if row.item_id else path, footer=footer, urgent=True
        )
        if _is_chat_local_only(tx, owner, chat.id):
            # The reason can quote a server's error, and that can quote the request.
            return replace(message, title="Work is held up by an outage", text=_LOCAL_ONLY)
        return replace(message, title=f"Held up by an outage: {chat.title}", text=reason)

    def _paused(
        self, tx: sa.Connection, owner: Account, row: Row, blank: OutgoingMessage
    ) -> OutgoingMessage | None:
        named = sa.select(tables.schedules).filter_by(id=row.about["schedule"], owner_id=owner.id)
        schedule = tx.execute(named).first()
        if schedule is None or not service.paused_itself(schedule.paused):
            return None
        job = schedule.definition
        agent = self.chats.agents.get(job["agent"])
        classes = (
            job["data_class"],
            Labels(**schedule.labels).data_class,
            agent and agent.data_class,
        )
        title = "A schedule has paused" if "local-only" in classes else f"Paused: {job['title']}"
        path = f"/schedules/{schedule.id}"
        return replace(blank, title=title, text=schedule.paused, path=path, urgent=True)


def is_local_only(tx: sa.Connection, owner: Account, about: Item | status.Decision) -> bool:
    """Return whether an item or decision is local-only, by its own labels or its chat's."""
    if about.labels.data_class == "local-only":
        return True
    return about.chat_id is not None and _is_chat_local_only(tx, owner, about.chat_id)


def _is_chat_local_only(tx: sa.Connection, owner: Account, chat_id: str) -> bool:
    """Check the whole chat as it is now, since its class can rise while a message waits."""
    return labels_of(tx, owner.id, get_chat(tx, owner.id, chat_id)).data_class == "local-only"


def _lasting_reason(tx: sa.Connection, row: Row) -> str | None:
    """Return why the run of an outage notice waits, or None if it has got further since."""
    overdue, *since = chain.read(tx, row.about["run"], after=row.about["seq"] - 1)
    assert isinstance(overdue.body, RunWaiting)
    if any(isinstance(event.body, ModelReplied | CallFinished | RunEnded) for event in since):
        return None
    return overdue.body.deferred


def _was_announced(tx: sa.Connection, row: Row, reason: str) -> bool:
    """Return whether this output was told of another run that the same outage still holds up."""
    outbox = tables.outbox
    sent = sa.select(outbox).filter_by(owner_id=row.owner_id, output=row.output, status="sent")
    sent = sent.join(runs, runs.c.id == outbox.c.about["run"].as_string()).where(
        outbox.c.kind == "notice",
        outbox.c.about["topic"].as_string() == "outage",
        runs.c.state.in_(UNFINISHED),
        runs.c.id != row.about["run"],
    )
    reasons = (_lasting_reason(tx, earlier) for earlier in tx.execute(sent).all())
    return _cause(reason) in map(_cause, filter(None, reasons))


def _cause(reason: str) -> str:
    """Return a reason without the server's own words, which can differ for each request."""
    return reason.partition(": ")[0]


def _without_text(blank: OutgoingMessage, item: Item) -> OutgoingMessage:
    titles = {"failed": "Work failed", "cancelled": "Resolved."}
    title = "Reminder" if item.way == "reminder" else titles.get(item.state, "A report is ready")
    return replace(blank, title=title, text=_LOCAL_ONLY)


def _quoted(value: Any) -> str:
    """Write a value on one line with nothing invisible, so that people see what they approve."""
    written = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in written)


def _summary_of(call: ItemEvidence) -> str:
    return f"{call.tool} {call.arguments[:120]}\n  {text.one_line(call.excerpt)[:120]}"


def _tally(calls: list[ItemEvidence]) -> str:
    counts = Counter(call.tool for call in calls).most_common(_SHOWN_CALLS)
    return ", ".join(f"{tool} ({count})" for tool, count in counts)
