"""The processes of an installation, and what each of them holds."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False)


def _time(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _key(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, primary_key=True)


def _node() -> sa.Column[str]:
    goes_with_it = sa.ForeignKey("nodes.id", ondelete="CASCADE")
    return sa.Column("node_id", sa.Text, goes_with_it, nullable=False)


def upgrade() -> None:
    op.create_table(
        "nodes",
        _key("id"),
        *map(_text, ("role", "machine", "version")),
        *map(_time, ("started_at", "seen_at")),
        _flag("draining"),
    )
    op.create_table(
        "holds",
        _key("run_id"),
        sa.Column("ticket", sa.Integer, nullable=False),
        sa.Column("node_id", sa.Text),
        *map(_flag, ("background", "after_silence")),
    )
    op.create_table("pins", _key("name"), _node())
    op.create_table(
        "turns",
        _key("id"),
        _text("name"),
        _node(),
        sa.Column("urgency", sa.Integer, nullable=False),
        _flag("given"),
    )
    op.create_table("rates", _key("key"), sa.Column("full_at", sa.Double, nullable=False))
    op.add_column("spending", sa.Column("node_id", sa.Text))
    is_set = sa.text("node_id IS NOT NULL")
    op.create_index(
        "spending_by_node", "spending", ["node_id"], sqlite_where=is_set, postgresql_where=is_set
    )
    op.execute("UPDATE spending SET open = FALSE WHERE open")
