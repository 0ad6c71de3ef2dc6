"""Each account's guidance, and each run's purpose, usage and context meter."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("guidance", sa.JSON, nullable=False, server_default='""'))
    op.add_column("runs", sa.Column("purpose", sa.Text))
    op.add_column("runs", sa.Column("activity", sa.Text))
    for name in ("model_calls", "prompt_tokens", "cached_tokens", "output_tokens"):
        op.add_column("runs", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    for name in ("meter_window", "meter_estimated", "meter_counted", "meter_cached"):
        op.add_column("runs", sa.Column(name, sa.BigInteger))
