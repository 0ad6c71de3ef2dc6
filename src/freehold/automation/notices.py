"""The messages about a task that has ended, a long outage, and a schedule that paused itself."""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.automation import tables
from freehold.automation.schedules import service
from freehold.chats.queries import get_chat
from freehold.chats.service import Chats
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.events import CallFinished, ModelReplied, RunEnded, RunWaiting
from freehold.notifications.channels.output import OutgoingMessage
from freehold.runs import status
from freehold.runs.decisions import Principal
from freehold.runs.tables import UNFINISHED, runs
from freehold.store.schema import Row

LOCAL_ONLY = "It is local-only, so its text stays in Freehold."


@dataclass(frozen=True)
class Notices:
    """Each method fills in a blank message, or returns None if it is no longer true."""

    chats: Chats

    def is_local_only(self, tx: sa.Connection, owner: Account, chat_id: str | None) -> bool:
        """Check the whole chat as it is now, since its class can rise while a message waits."""
        if chat_id is None:
            return False
        chat = get_chat(tx, owner.id, chat_id)
        labels = self.chats.labels(tx, Principal(owner, "notification"), chat)
        return labels.data_class == "local-only"

    def task(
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
        if self.is_local_only(tx, owner, chat.id):
            return replace(message, title=news, text=LOCAL_ONLY)
        text = "\n\n".join(filter(None, [run.error, run.answer]))
        return replace(message, title=f"{news}: {chat.title}", text=text, thread=chat.title)

    def outage(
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
        if self.is_local_only(tx, owner, chat.id):
            # The reason can quote a server's error, and that can quote the request.
            return replace(message, title="Work is held up by an outage", text=LOCAL_ONLY)
        return replace(message, title=f"Held up by an outage: {chat.title}", text=reason)

    def paused(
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
