"""The inbox, schedules, alerts, the outbox and reminders."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def _owned(name: str, *more: Any) -> None:
    owner = sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False)
    op.create_table(name, sa.Column("id", sa.Text, primary_key=True), owner, *more)


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def _counts(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.BigInteger, nullable=False, server_default="0") for name in names]


def upgrade() -> None:
    _owned(
        "inbox_items",
        sa.Column(
            "chat_id", sa.Text, sa.ForeignKey("chats.id", ondelete="CASCADE"), nullable=False
        ),
        *_texts("run_id", "way", "source"),
        *_texts("outcome", "rating", nullable=True),
        sa.Column("outputs", sa.JSON),
        sa.Column("reply", sa.JSON),
        *_counts("held_until", "rated_at"),
        sa.Column("dismissed", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Index("inbox_items_by_owner", "owner_id", "outcome", "id"),
        sa.Index("inbox_items_by_source", "source", "id"),
        sa.Index("inbox_items_by_chat", "chat_id"),
    )
    _owned(
        "schedules",
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("labels", sa.JSON, nullable=False),
        *_texts("file", "checked", nullable=True),
        sa.Column("paused", sa.JSON),
        sa.Column("next_at", sa.BigInteger),
        *_counts("failures", "skipped", "resumed_at", "changed_at", "ticked_at"),
        sa.Index("schedules_by_owner", "owner_id", "id"),
        sa.Index("schedules_by_time", "next_at"),
    )
    _owned(
        "investigations",
        *_texts("grouping", "title", "agent", "state"),
        sa.Column("outputs", sa.JSON),
        sa.Column("starts_at", sa.BigInteger, nullable=False),
        sa.Column("item_id", sa.Text),
        *_counts("truncated"),
        sa.Index("investigations_by_owner", "owner_id", "id"),
        sa.Index("investigations_by_state", "state"),
    )
    _owned(
        "alerts",
        *_texts("fingerprint", "started"),
        sa.Column("investigation_id", sa.Text),
        sa.Column("content", sa.JSON, nullable=False),
        *_counts("repeats"),
        sa.Column("resolved_at", sa.BigInteger),
        sa.Index("alerts_by_identity", "owner_id", "fingerprint", "started", unique=True),
        sa.Index("alerts_by_investigation", "investigation_id"),
    )
    _owned(
        "outbox",
        *_texts("output", "kind", "status"),
        sa.Column("item_id", sa.Text, sa.ForeignKey("inbox_items.id", ondelete="CASCADE")),
        sa.Column("about", sa.JSON, nullable=False),
        *_counts("attempts", "due_at"),
        sa.Column("detail", sa.Text, nullable=False, server_default=""),
        sa.Index("outbox_by_status", "status", "output"),
        sa.Index("outbox_by_owner", "owner_id", "id"),
        sa.Index("outbox_by_item", "item_id"),
    )
    op.create_table(
        "reminders",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("due_at", sa.BigInteger, nullable=False),
        sa.Index("reminders_by_time", "due_at"),
    )
    op.execute("INSERT INTO reminders (id, due_at) SELECT id, 0 FROM decisions WHERE pending")
    groups = sa.table("groups", sa.column("name"), sa.column("grants", sa.JSON))
    members = groups.c.name == "members"
    held = op.get_bind().scalar(sa.select(groups.c.grants).where(members))
    grants = sorted({*(held or ()), "inbox", "schedules", "speech"})
    op.get_bind().execute(groups.update().where(members).values(grants=grants))
