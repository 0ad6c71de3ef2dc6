"""An outbox row in words, from the ledger as it is when the message leaves."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.automation import items
from freehold.automation.items import Evidence, Item
from freehold.automation.outputs.output import Message
from freehold.automation.outputs.text import one_line
from freehold.automation.outputs.text import plain as plain_text
from freehold.automation.taps import Tap, Taps, digest_for
from freehold.runs import status
from freehold.runs.decisions import Person
from freehold.store.schema import Row, now, time_of

_KEPT_IN = "It is local-only, so its text stays in Freehold."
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

    def of(self, tx: sa.Connection, owner: Account, row: Row) -> Message | None:
        """None if it has been overtaken. Raises if what it is about was deleted."""
        blank = Message(row.id, self.public_url)
        item = items.get(tx, Person(owner, "notification"), row.item_id) if row.item_id else None
        if item and item.labels.data_class != "local-only":
            blank = replace(blank, thread=item.title)
        if row.kind == "notice":
            title = row.about["title"] and f"{row.about['title']} {blank.thread}".strip()
            return replace(blank, **row.about | {"title": title})
        if row.kind == "decision":
            return self._decision(
                blank, owner, status.get_decision(tx, owner.id, row.about["id"]), row
            )
        if item is None or item.run_id != row.about["run"]:
            return None
        return self._report(
            replace(blank, path=f"/inbox/{item.id}"), owner, item, items.evidence(tx, item)
        )

    def _report(self, blank: Message, owner: Account, item: Item, calls: list[Evidence]) -> Message:
        failed = item.state == "failed"
        if item.way == "reminder":
            kept_in = item.labels.data_class == "local-only"
            return replace(blank, title="Reminder", text=_KEPT_IN if kept_in else item.report or "")
        if item.labels.data_class == "local-only":
            return replace(
                blank, title="Work failed" if failed else "A report is ready", text=_KEPT_IN
            )
        if failed:
            text = "\n\n".join(filter(None, [item.error, item.report]))
            return replace(blank, title=f"Failed: {item.title}", text=text, urgent=True)
        expires_at = now() + _RATING_MS
        buttons = {
            label: self.taps.sign(
                Tap(
                    kind="rating", owner=owner.id, id=item.id, verdict=rating, expires_at=expires_at
                )
            )
            for label, rating in _RATINGS.items()
            if item.way in ("schedule", "alert")
        }
        fetched = [call for call in calls if call.effect == "read" and call.status == "ok"]
        footer = [f"Evidence fetched: {_tally(fetched) or 'none'}."] * (item.way == "alert")
        if troubled := [call for call in calls if call.status != "ok"]:
            footer.append(f"Calls that did not succeed: {_tally(troubled)}.")
        shown = fetched[-_SHOWN_CALLS:] * (item.way == "alert")
        return replace(
            blank,
            title="" if item.way == "zulip" else item.title,
            text=item.report or "",
            footer="\n".join(footer),
            details=plain_text("\n".join(map(_line, shown))),
            buttons=buttons,
        )

    def _decision(
        self, blank: Message, owner: Account, asked: status.Decision, row: Row
    ) -> Message | None:
        if not asked.pending:
            return None
        title = "Still waiting. " * row.about["chased"] + _ASKS[asked.kind]
        plain = replace(blank, title=title, path=f"/decisions/{asked.id}", urgent=True)
        if asked.labels.data_class == "local-only":
            return replace(plain, text=_KEPT_IN, thread="")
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


def _shown(value: Any) -> str:
    """On one line, and with nothing invisible, so that what is approved is what was read."""
    written = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in written)


def _line(call: Evidence) -> str:
    return f"{call.tool} {call.arguments[:120]}\n  {one_line(call.excerpt)[:120]}"


def _tally(calls: list[Evidence]) -> str:
    counts = Counter(call.tool for call in calls).most_common(_SHOWN_CALLS)
    return ", ".join(f"{tool} ({count})" for tool, count in counts)
