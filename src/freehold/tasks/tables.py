"""The tables of this package. What a task did is in its chat's ledger, and not here."""

from typing import Literal

import sqlalchemy as sa

from freehold.store.schema import metadata

State = Literal[
    "running", "blocked", "ready_for_review", "interrupted", "failed", "accepted", "cancelled"
]
CLOSED = ("accepted", "cancelled")

tasks = sa.Table(
    "tasks",
    metadata,
    # A task has the id of its chat.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("assignment", sa.JSON, nullable=False),
    # These are the tickets of its runs that wait for a slot, and the time when the wait began.
    sa.Column("held", sa.JSON, nullable=False),
    sa.Column("held_since", sa.BigInteger),
    sa.Column("closed", sa.JSON),
    sa.Index("tasks_by_owner", "owner_id", "id"),
    sa.Index("tasks_by_state", "state"),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("task_id", sa.Text, sa.ForeignKey("tasks.id"), nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Index("deliveries_by_task", "task_id"),
)
