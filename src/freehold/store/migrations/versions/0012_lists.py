"""Indexes that keep a filtered list fast, however long its owner's history is."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.drop_index("runs_by_state", "runs")
    op.create_index("runs_by_state", "runs", ["state", "owner_id", "id"])
    for name, holds in (
        ("pinned", sa.column("pinned") == sa.true()),
        ("archived", sa.column("archived") == sa.true()),
        ("project_id", sa.column("project_id").is_not(None)),
    ):
        op.create_index(
            f"chats_by_{name.removesuffix('_id')}",
            "chats",
            ["owner_id", name, "cursor"],
            sqlite_where=holds,
            postgresql_where=holds,
        )
