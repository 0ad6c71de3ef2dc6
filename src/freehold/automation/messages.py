"""An outbox row in words, from the ledger as it is when the message leaves."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.automation.alerts import investigations
from freehold.automation.inbox import items
from freehold.automation.inbox.items import Evidence, Item
from freehold.automation.notices import KEPT_IN, Notices
from freehold.automation.taps import Tap, Taps, digest_for
from freehold.notifications.channels.output import Message
from freehold.notifications.channels.text import one_line
from freehold.notifications.channels.text import plain as plain_text
from freehold.runs import status
from freehold.runs.decisions import Principal
from freehold.store.schema import Row, now, time_of

_VERDICTS = {
    "approval": {"Approve": "approve", "Deny": "deny"},
    "unknown_outcome": {"It happened": "happened", "Run it again": "retry", "Skip": "skip"},
}
_ASKS = {
    "approval": "Approval needed",
    "question": "A question for you",
    "unknown_outcome": "Did this happen?",
}
_RATINGS = {"Useful": "useful", "Acted on": "acted", "Noise": "noise"}
_RATING_MS = 14 * 86_400_000
_SHOWN_CALLS = 5


@dataclass(frozen=True)
class Messages:
    public_url: str
    taps: Taps
    decision_hours: float
    notices: Notices

    def of(self, tx: sa.Connection, owner: Account, row: Row) -> Message | None:
        """None if it has been overtaken. Raises if what it is about was deleted."""
        blank = Message(row.id, self.public_url)
        item = items.get(tx, Principal(owner, "notification"), row.item_id) if row.item_id else None
        kept_in = self.is_kept_in(tx, owner, item) if item else False
        if item and not kept_in:
            blank = replace(blank, thread=item.title)
        match row.about.get("topic") or row.kind:
            case "task":
                return self.notices.task(tx, owner, row, blank)
            case "outage":
                return self.notices.outage(tx, owner, row, blank)
            case "paused":
                return self.notices.paused(tx, owner, row, blank)
            case "notice":
                title = row.about["title"] and f"{row.about['title']} {blank.thread}".strip()
                return replace(blank, **row.about | {"title": title})
            case "decision":
                return self._decision(tx, blank, owner, row)
        if item is None or item.run_id != row.about["run"]:
            return None
        blank = replace(blank, path=f"/inbox/{item.id}")
        return _without_text(blank, item) if kept_in else self._report(tx, blank, owner, item)

    def is_kept_in(self, tx: sa.Connection, owner: Account, about: Item | status.Decision) -> bool:
        """Return whether it is local-only, by its own labels or by its chat's."""
        if about.labels.data_class == "local-only":
            return True
        return self.notices.is_local_only(tx, owner, about.chat_id)

    def _report(self, tx: sa.Connection, blank: Message, owner: Account, item: Item) -> Message:
        text = "\n\n".join(filter(None, [item.error, item.report]))
        if item.way == "reminder":
            return replace(blank, title="Reminder", text=text)
        if item.state == "failed":
            return replace(blank, title=f"Failed: {item.title}", text=text, urgent=True)
        calls, footer = items.evidence(tx, item), []
        message = replace(blank, title="" if item.way == "zulip" else item.title, text=text)
        if item.way == "alert":
            fetched = [call for call in calls if call.effect == "read" and call.status == "ok"]
            footer.append(f"Evidence fetched: {_tally(fetched) or 'none'}.")
            footer += investigations.gaps_in(tx, owner.id, item.source)
            details = plain_text("\n".join(map(_line, fetched[-_SHOWN_CALLS:])))
            message = replace(message, details=details)
        if item.state == "cancelled":  # Only an investigation whose alerts are over tells of that.
            return replace(message, title=f"Resolved. {item.title}", footer="\n".join(footer))
        if troubled := [call for call in calls if call.status != "ok"]:
            footer.append(f"Calls that did not succeed: {_tally(troubled)}.")
        return replace(message, footer="\n".join(footer), buttons=self._ratings(owner, item))

    def _ratings(self, owner: Account, item: Item) -> dict[str, str]:
        expires_at = now() + _RATING_MS
        return {
            label: self.taps.sign(
                Tap(
                    kind="rating", owner=owner.id, id=item.id, verdict=rating, expires_at=expires_at
                )
            )
            for label, rating in _RATINGS.items()
            if item.way in ("schedule", "alert")
        }

    def _decision(
        self, tx: sa.Connection, blank: Message, owner: Account, row: Row
    ) -> Message | None:
        asked = status.get_decision(tx, owner.id, row.about["id"])
        if not asked.pending:
            return None
        title = "Still waiting. " * row.about["chased"] + _ASKS[asked.kind]
        plain = replace(blank, title=title, path=f"/decisions/{asked.id}", urgent=True)
        if self.is_kept_in(tx, owner, asked):
            return replace(plain, text=KEPT_IN, thread="")
        plain = replace(plain, text=f"For: {asked.chat_title}")
        if asked.kind == "question":
            return replace(plain, details=plain_text(asked.question or ""))
        ends = asked.expires_at or time_of(asked.id)
        expires_at = int(
            ends.timestamp() * 1000 + (0 if asked.expires_at else self.decision_hours * 3.6e6)
        )
        tap = {
            "owner": owner.id,
            "id": asked.id,
            "digest": digest_for(asked),
            "expires_at": expires_at,
        }
        buttons = {
            label: self.taps.sign(
                Tap.model_validate(tap | {"kind": "decision", "verdict": verdict})
            )
            for label, verdict in _VERDICTS[asked.kind].items()
        }
        lines = [
            asked.tool,
            *(f"{_shown(name)}: {_shown(v)}" for name, v in asked.arguments.items()),
        ]
        warning = " It has read untrusted content." * asked.labels.untrusted
        return replace(
            plain, details="\n".join([*lines, "", asked.reason + warning]), buttons=buttons
        )


def _without_text(blank: Message, item: Item) -> Message:
    titles = {"failed": "Work failed", "cancelled": "Resolved."}
    title = "Reminder" if item.way == "reminder" else titles.get(item.state, "A report is ready")
    return replace(blank, title=title, text=KEPT_IN)


def _shown(value: Any) -> str:
    """On one line, and with nothing invisible, so that what is approved is what was read."""
    written = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in written)


def _line(call: Evidence) -> str:
    return f"{call.tool} {call.arguments[:120]}\n  {one_line(call.excerpt)[:120]}"


def _tally(calls: list[Evidence]) -> str:
    counts = Counter(call.tool for call in calls).most_common(_SHOWN_CALLS)
    return ", ".join(f"{tool} ({count})" for tool, count in counts)
