"""Erase the runs that belong to no chat, which are `/v1` requests to a model without an agent."""

import sqlalchemy as sa

from freehold.app import App
from freehold.runs.tables import UNFINISHED, runs

_BATCH = 100


async def erase(app: App, which: sa.ColumnElement[bool], *, even_unfinished: bool = False) -> int:
    """Erase them a few at a time, so that nobody waits long for the database."""
    ended = sa.select(runs.c.id).where(runs.c.chat_id.is_(None))
    if not even_unfinished:
        ended = ended.where(runs.c.state.not_in(UNFINISHED))

    def erase(tx: sa.Connection) -> list[str]:
        run_ids = list(tx.scalars(ended.where(which).limit(_BATCH)))
        return app.journal.erase(tx, runs.c.id.in_(run_ids))

    count = 0
    while run_ids := await app.database.write(erase):
        await app.stopping.halt(*run_ids)
        await app.stopping.drop_prefixes(run_ids)
        count += len(run_ids)
    return count
