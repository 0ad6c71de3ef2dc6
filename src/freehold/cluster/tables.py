"""The tables of this package. They say how processes stand, so none belongs in a backup."""

import sqlalchemy as sa

from freehold.store.schema import flag, metadata


def _node() -> sa.Column[str]:
    goes_with_it = sa.ForeignKey("nodes.id", ondelete="CASCADE")
    return sa.Column("node_id", sa.Text, goes_with_it, nullable=False)


nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("role", "machine", "version")),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("started_at", "seen_at")),
    flag("draining"),
)

# The nodes that were given up for their silence. For all that anyone knows, they are still alive.
silent_nodes = sa.Table("silent_nodes", metadata, sa.Column("id", sa.Text, primary_key=True))

# What only one node may have at a time.
pins = sa.Table("pins", metadata, sa.Column("name", sa.Text, primary_key=True), _node())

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
