"""Let search find the chats that were written before it existed."""

import json

import sqlalchemy as sa
from alembic import op

from freehold.store.text import fold

revision = "0011"
down_revision = "0010"

_UNINDEXED = sa.text(
    "SELECT id FROM runs WHERE NOT EXISTS (SELECT 1 FROM passages WHERE run_id = runs.id)"
)
_MESSAGES = sa.text(
    "SELECT seq, body FROM events WHERE run_id = :run_id AND body IS NOT NULL "
    "AND type IN ('run.started', 'run.steered', 'model.replied')"
)
_ADD = sa.text("INSERT INTO passages (run_id, seq, folded) VALUES (:run_id, :seq, :folded)")


def upgrade() -> None:
    tx = op.get_bind()
    for run_id in tx.scalars(_UNINDEXED).all():
        for seq, body in tx.execute(_MESSAGES, {"run_id": run_id}).all():
            if text := json.loads(body).get("text"):
                tx.execute(_ADD, {"run_id": run_id, "seq": seq, "folded": fold(text)})
