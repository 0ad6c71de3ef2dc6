"""Which workspaces and library files count against an account's quota."""

import sqlalchemy as sa

from freehold.accounts import people
from freehold.library.records import files
from freehold.library.stores import FOLDER
from freehold.runs.tables import chats, projects, runs
from freehold.store.database import Database
from freehold.workspace.space import Holdings


def holdings_of(database: Database, account_name: str) -> Holdings:
    with database.reading() as tx:
        if (account := people.find(tx, account_name)) is None:
            return Holdings()
        # A task that runs as another account counts against that account.
        ids = sa.union_all(
            sa.select(chats.c.id).filter_by(owner_id=account.id, account_id=None),
            sa.select(chats.c.id).filter_by(account_id=account.id),
            sa.select(projects.c.id).filter_by(owner_id=account.id),
            sa.select(runs.c.id).filter_by(owner_id=account.id, chat_id=None),
        )
        sizes = tx.execute(
            sa.select(files.c.store, files.c.ready, sa.func.sum(files.c.size))
            .filter_by(owner_id=account.id)
            .group_by(files.c.store, files.c.ready)
        ).all()
        return Holdings(
            account.id,
            frozenset([account.id, *tx.scalars(ids)]),
            library=sum(int(size) for _, _, size in sizes),
            in_buckets=sum(int(size) for store, _, size in sizes if store != FOLDER),
            arriving=sum(
                int(size) for store, ready, size in sizes if store == FOLDER and not ready
            ),
        )
