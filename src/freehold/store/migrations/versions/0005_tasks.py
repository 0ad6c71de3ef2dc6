"""Tasks, their return events, and subagents."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "tasks",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("assignment", sa.JSON, nullable=False),
        sa.Column("held", sa.JSON, nullable=False),
        sa.Column("held_since", sa.BigInteger),
        sa.Column("closed", sa.JSON),
        sa.Index("tasks_by_owner", "owner_id", "id"),
        sa.Index("tasks_by_state", "state"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("task_id", sa.Text, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Index("deliveries_by_task", "task_id"),
    )
    op.add_column("chats", sa.Column("account_id", sa.Text))
    op.add_column("chats", sa.Column("withheld", sa.JSON, nullable=False, server_default="[]"))
    for name in ("root", "delegator"):
        op.add_column("runs", sa.Column(f"{name}_id", sa.Text))
        set_ = sa.text(f"{name}_id IS NOT NULL")
        op.create_index(
            f"runs_by_{name}", "runs", [f"{name}_id"], sqlite_where=set_, postgresql_where=set_
        )
    groups = sa.table("groups", sa.column("name"), sa.column("grants", sa.JSON))
    members = groups.c.name == "members"
    held = op.get_bind().scalar(sa.select(groups.c.grants).where(members))
    op.get_bind().execute(
        groups.update().where(members).values(grants=sorted({*(held or ()), "tasks"}))
    )
