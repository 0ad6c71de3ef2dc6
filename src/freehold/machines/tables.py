"""The tables of an installation on several homes. A backup holds the files themselves instead."""

import sqlalchemy as sa

from freehold.cluster.tables import nodes
from freehold.store.schema import flag, metadata

# It has one row, once Freehold has started on PostgreSQL.
sharing = sa.Table(
    "sharing",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    # The folder of the bucket that has this database's workspaces. A new or a restored database
    # gets a new one, since whatever it does not know in its folder is deleted.
    sa.Column("bucket_folder", sa.Text, nullable=False),
    # The ledger's key and the signing key, encrypted with the machines' secret.
    sa.Column("sealed_keys", sa.Text),
    # The home that has every workspace, and its machine. It is null once all are in the bucket.
    sa.Column("only_home", sa.Text),
    sa.Column("machine", sa.Text, nullable=False),
    # A home has joined with the secret, so workspaces are saved to the bucket from now on.
    flag("has_joiners"),
)

# A workspace without a row has no files.
saved = sa.Table(
    "saved_workspaces",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    # The home whose folder is the workspace itself. In any other home, the folder is only a copy.
    sa.Column("home", sa.Text),
    # This changes whenever a process takes the workspace.
    sa.Column("turn", sa.Text, nullable=False),
    # The object that lists its files, or null if it has none.
    sa.Column("manifest", sa.Text),
    *(
        sa.Column(name, sa.BigInteger, nullable=False, server_default="0")
        for name in ("objects", "bytes", "entries")
    ),
)

# The processes that may change a workspace now. They all have the same home.
holds = sa.Table(
    "workspace_holds",
    metadata,
    sa.Column("name", sa.Text, sa.ForeignKey(saved.c.name, ondelete="CASCADE"), primary_key=True),
    sa.Column("node_id", sa.Text, sa.ForeignKey(nodes.c.id, ondelete="CASCADE"), primary_key=True),
)
