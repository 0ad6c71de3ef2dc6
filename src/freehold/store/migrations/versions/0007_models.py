"""Spending, quotas, what a chat needs of a model, and deferred runs."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    texts = ("day", "owner_id", "agent", "model", "job")
    counts = ("micros", "prompt_tokens", "cached_tokens", "output_tokens")
    op.create_table(
        "spending",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in texts),
        *(
            sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
            for name in ("paid", "open")
        ),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counts),
        sa.Index("spending_by_day", "paid", "day"),
        sa.Index("spending_by_job", "job"),
    )
    op.add_column("accounts", sa.Column("dollars_per_day", sa.Float))
    op.add_column("accounts", sa.Column("tokens_per_day", sa.BigInteger))
    op.add_column("chats", sa.Column("needs", sa.JSON, nullable=False, server_default="{}"))
    op.add_column("runs", sa.Column("deferred", sa.Text))
    background = sa.Column("background", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("runs", background)
