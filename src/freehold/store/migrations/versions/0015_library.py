"""The suffix that goes with a library file's content."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    # It is filled in after the start, because that needs the stores that hold the files.
    op.add_column("files", sa.Column("suffix", sa.Text))
