"""Delete a library file that a document no longer needs."""

import sqlalchemy as sa

from freehold.library import records
from freehold.library.library import Library
from freehold.store import origins
from freehold.store.cleanups import Cleanup


def delete_unused(
    tx: sa.Connection, library: Library, account_id: str, document_id: str, file_id: str
) -> list[Cleanup]:
    """Delete a document's file, unless it is shared, someone else's, or used elsewhere."""
    found = records.get_many(tx, account_id, [file_id])
    is_own_private = found and found[0].mine and found[0].space == "private"
    if is_own_private and _is_only_use(tx, document_id, file_id):
        return [library.hide(tx, records.files.c.id == file_id)]
    return []


def _is_only_use(tx: sa.Connection, document_id: str, file_id: str) -> bool:
    """Return whether no chat, project or other document has ever taken in a library file."""
    copies = origins.copies.c
    other = (copies.source == f"file:{file_id}") & (copies.target != f"document:{document_id}")
    # A project records no copy until a chat reads the file, and its package is above this one.
    listed = sa.cast(sa.table("projects", sa.column("file_ids")).c.file_ids, sa.Text)
    uses = sa.exists().where(other) | sa.exists().where(listed.contains(file_id))
    return not tx.scalar(sa.select(uses))
