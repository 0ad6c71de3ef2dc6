"""What machines with homes of their own share: the sealed keys, and where each workspace is."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("home", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "sharing",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("bucket_folder", sa.Text, nullable=False),
        sa.Column("sealed_keys", sa.Text),
        sa.Column("only_home", sa.Text),
        sa.Column("machine", sa.Text, nullable=False),
        sa.Column("has_joiners", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "saved_workspaces",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("home", sa.Text),
        sa.Column("turn", sa.Text, nullable=False),
        sa.Column("manifest", sa.Text),
        *(
            sa.Column(name, sa.BigInteger, nullable=False, server_default="0")
            for name in ("objects", "bytes", "entries")
        ),
    )
    workspace = sa.ForeignKey("saved_workspaces.name", ondelete="CASCADE")
    node = sa.ForeignKey("nodes.id", ondelete="CASCADE")
    op.create_table(
        "workspace_holds",
        sa.Column("name", sa.Text, workspace, primary_key=True),
        sa.Column("node_id", sa.Text, node, primary_key=True),
    )
