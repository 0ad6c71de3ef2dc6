"""The tables of this package. What an item's run said and did is in the ledger, and not here."""

import sqlalchemy as sa

from freehold.store.schema import flag, metadata


def _id() -> sa.Column[str]:
    return sa.Column("id", sa.Text, primary_key=True)


def _owner() -> sa.Column[str]:
    return sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False)


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


items = sa.Table(
    "inbox_items",
    metadata,
    # An item has the id of its first run.
    _id(),
    _owner(),
    sa.Column("chat_id", sa.Text, sa.ForeignKey("chats.id", ondelete="CASCADE"), nullable=False),
    # This is the run of the latest attempt.
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("way", sa.Text, nullable=False),
    # This identifies the schedule, investigation, webhook or conversation that it came from.
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text),
    sa.Column("outputs", sa.JSON),
    sa.Column("reply", sa.JSON),
    # Until this time a caller is waiting for the answer, and no report is sent.
    _count("held_until"),
    sa.Column("rating", sa.Text),
    _count("rated_at"),
    flag("dismissed"),
    sa.Index("inbox_items_by_owner", "owner_id", "outcome", "id"),
    sa.Index("inbox_items_by_source", "source", "id"),
    sa.Index("inbox_items_by_chat", "chat_id"),
)

schedules = sa.Table(
    "schedules",
    metadata,
    _id(),
    _owner(),
    sa.Column("definition", sa.JSON, nullable=False),
    sa.Column("labels", sa.JSON, nullable=False),
    sa.Column("file", sa.Text),
    sa.Column("paused", sa.JSON(none_as_null=True)),
    sa.Column("next_at", sa.BigInteger),
    _count("failures"),
    _count("skipped"),
    # This is the digest of what its check returned when the work was last done.
    sa.Column("checked", sa.Text),
    # Ratings from before this time no longer count against the schedule.
    _count("resumed_at"),
    # Runs from before this time had another job or other rules, and cannot be retried.
    _count("changed_at"),
    _count("ticked_at"),
    sa.Index("schedules_by_owner", "owner_id", "id"),
    sa.Index("schedules_by_time", "next_at"),
)

investigations = sa.Table(
    "investigations",
    metadata,
    _id(),
    _owner(),
    # This is the digest of its route and its grouping labels, or empty for a storm.
    sa.Column("grouping", sa.Text, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("outputs", sa.JSON),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("starts_at", sa.BigInteger, nullable=False),
    sa.Column("item_id", sa.Text),
    # This is the largest number of alerts that Alertmanager left out of one message.
    _count("truncated"),
    sa.Index("investigations_by_owner", "owner_id", "id"),
    sa.Index("investigations_by_state", "state"),
)

alerts = sa.Table(
    "alerts",
    metadata,
    _id(),
    _owner(),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("started", sa.Text, nullable=False),
    sa.Column("investigation_id", sa.Text),
    sa.Column("content", sa.JSON, nullable=False),
    _count("repeats"),
    sa.Column("resolved_at", sa.BigInteger),
    sa.Index("alerts_by_identity", "owner_id", "fingerprint", "started", unique=True),
    sa.Index("alerts_by_investigation", "investigation_id"),
)

# A message is composed from the ledger when it is sent, so a row holds only Freehold's own words.
outbox = sa.Table(
    "outbox",
    metadata,
    _id(),
    _owner(),
    sa.Column("output", sa.Text, nullable=False),
    sa.Column("item_id", sa.Text, sa.ForeignKey("inbox_items.id", ondelete="CASCADE")),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("about", sa.JSON, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    _count("attempts"),
    _count("due_at"),
    sa.Column("detail", sa.Text, nullable=False, server_default=""),
    sa.Index("outbox_by_status", "status", "output"),
    sa.Index("outbox_by_owner", "owner_id", "id"),
    sa.Index("outbox_by_item", "item_id"),
)

# Each waiting decision has a row, with the time of its next reminder or of its expiry.
reminders = sa.Table(
    "reminders",
    metadata,
    _id(),
    sa.Column("due_at", sa.BigInteger, nullable=False),
    sa.Index("reminders_by_time", "due_at"),
)
