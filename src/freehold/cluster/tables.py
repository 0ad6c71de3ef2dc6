"""The tables that hold the state of live processes. None of them belongs in a backup."""

import sqlalchemy as sa

from freehold.store.schema import flag, metadata


def _node() -> sa.Column[str]:
    key = sa.ForeignKey("nodes.id", ondelete="CASCADE")
    return sa.Column("node_id", sa.Text, key, nullable=False)


nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("role", "machine", "version")),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("started_at", "seen_at")),
    flag("draining"),
    sa.Column("home", sa.Text, nullable=False, server_default=""),
)

# These nodes were removed for their silence, so they may still be running.
silent_nodes = sa.Table("silent_nodes", metadata, sa.Column("id", sa.Text, primary_key=True))

# A pin gives one node something exclusive, such as a leader's duty or a person's browser.
pins = sa.Table("pins", metadata, sa.Column("name", sa.Text, primary_key=True), _node())

# Each row holds or awaits a slot of a `ClusterSemaphore`.
turns = sa.Table(
    "turns",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    _node(),
    sa.Column("urgency", sa.Integer, nullable=False),
    flag("given"),
)

rates = sa.Table(
    "rates",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("full_at", sa.Double, nullable=False),
)
