"""Groups, scoped keys, projects, the library, and what finding chats needs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _people()
    _chats()
    op.create_table(
        "files",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
        sa.Column("space", sa.Text, nullable=False),
        sa.Column("store", sa.Text, nullable=False),
        sa.Column("ready", sa.Boolean, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("folded_name", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("media_type", sa.Text, nullable=False),
        sa.Column("data_class", sa.Text, nullable=False),
        sa.Column("untrusted", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Index("files_by_owner", "owner_id", "id"),
        sa.Index("files_by_space", "space", "id"),
    )


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _people() -> None:
    op.add_column("accounts", _flag("disabled"))
    op.add_column(
        "accounts", sa.Column("preferences", sa.JSON, nullable=False, server_default="{}")
    )
    op.add_column("accounts", sa.Column("runs_per_minute", sa.Integer))
    op.add_column("accounts", sa.Column("subject", sa.Text))
    op.create_index("accounts_by_subject", "accounts", ["subject"], unique=True)
    op.add_column("tokens", sa.Column("name", sa.Text, nullable=False, server_default=""))
    op.add_column("tokens", sa.Column("scopes", sa.JSON))
    groups = op.create_table(
        "groups",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("grants", sa.JSON, nullable=False),
    )
    op.bulk_insert(groups, [{"name": "members", "grants": ["library", "research", "workspace"]}])


def _chats() -> None:
    op.create_table(
        "projects",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("instructions", sa.JSON, nullable=False),
        sa.Column("file_ids", sa.JSON, nullable=False),
        sa.Column("labels", sa.JSON, nullable=False),
    )
    for column in (_flag("pinned"), _flag("archived")):
        op.add_column("chats", column)
    op.add_column("chats", sa.Column("project_id", sa.Text))
    op.add_column("chats", sa.Column("seen_at", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("chats", sa.Column("imported_as", sa.Text))
    op.create_index("chats_by_import", "chats", ["owner_id", "imported_as"], unique=True)
    op.add_column("runs", sa.Column("request_id", sa.Text))
    op.add_column("runs", sa.Column("rested_at", sa.BigInteger))
    op.drop_index("runs_by_chat", "runs")
    op.create_index("runs_by_chat", "runs", ["chat_id", "parent_id"])
    op.create_table(
        "ratings",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("rating", sa.Integer, nullable=False),
    )
    op.create_table(
        "passages",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("seq", sa.Integer, primary_key=True),
        sa.Column("folded", sa.Text, nullable=False),
    )
