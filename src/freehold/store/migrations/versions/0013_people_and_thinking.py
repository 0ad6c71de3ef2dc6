"""Each account's time zone and language, and each chat's switch for thinking."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("timezone", sa.Text))
    op.add_column("accounts", sa.Column("language", sa.Text))
    op.add_column("chats", sa.Column("thinking", sa.Boolean))
