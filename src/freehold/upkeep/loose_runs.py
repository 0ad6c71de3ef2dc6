"""Runs that are in no chat: `/v1` requests to a model alone."""

import sqlalchemy as sa

from freehold.app import App
from freehold.runs.tables import (
    UNFINISHED,
    conversations,
    decisions,
    idempotency_keys,
    passages,
    ratings,
    runs,
)

_AT_ONCE = 100


async def erase(app: App, which: sa.ColumnElement[bool], *, even_unfinished: bool = False) -> int:
    """Erase them a few at a time, so that nobody waits long for the database."""
    ended = sa.select(runs.c.id).where(runs.c.chat_id.is_(None))
    if not even_unfinished:
        ended = ended.where(runs.c.state.not_in(UNFINISHED))

    def erase(tx: sa.Connection) -> list[str]:
        run_ids = list(tx.scalars(ended.where(which).limit(_AT_ONCE)))
        for run_id in run_ids:
            app.journal.ledger.erase(tx, run_id)
        for table in (decisions, conversations, passages, ratings):
            tx.execute(table.delete().where(table.c.run_id.in_(run_ids)))
        owners = sa.select(runs.c.owner_id).where(runs.c.id.in_(run_ids))
        keys = idempotency_keys.c
        tx.execute(
            idempotency_keys.delete().where(keys.owner_id.in_(owners), keys.result_id.in_(run_ids))
        )
        tx.execute(runs.delete().where(runs.c.id.in_(run_ids)))
        return run_ids

    count = 0
    while run_ids := await app.database.write(erase):
        await app.stopping.halt(*run_ids)
        await app.stopping.drop_prefixes(run_ids)
        count += len(run_ids)
    return count
