"""Each document's path, kind, date and pages, and folders that are connected on the page."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_DOCUMENTS = """
    SELECT documents.id, key, version, title, state, source, files.name, files.created_at
    FROM documents JOIN collections ON collections.id = collection_id
    LEFT JOIN files ON files.id = file_id
"""
_WITH_PAGES = "SELECT id, text FROM document_texts WHERE text LIKE :pattern"


def upgrade() -> None:
    op.add_column("collections", sa.Column("folder", sa.Text))
    op.add_column("collections", _flag("is_missing"))
    columns: list[sa.Column[Any]] = [
        sa.Column("path", sa.Text),
        sa.Column("kind", sa.Text),
        sa.Column("modified_at", sa.BigInteger, nullable=False, server_default="0"),
        _flag("is_named"),
        _flag("has_changed"),
        sa.Column("omissions", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("page_starts", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("page_unit", sa.Text, nullable=False, server_default="page"),
        sa.Column("lane", sa.Text, nullable=False, server_default="documents"),
        sa.Column("due_at", sa.BigInteger),
    ]
    documents = sa.table(
        "documents", sa.column("id"), *(sa.column(one.name, one.type) for one in columns)
    )
    for column in columns:
        op.add_column("documents", column)
    # PostgreSQL bounds the size of an index's entries. A title was cut only once it had been read.
    op.execute("UPDATE documents SET title = substr(title, 1, 300) WHERE length(title) > 300")
    op.create_index("documents_by_title", "documents", ["title"])
    op.create_index("documents_due", "documents", ["lane", "due_at"])

    tx = op.get_bind()
    change = documents.update().where(documents.c.id == sa.bindparam("document_id"))
    if facts := [_facts_of(row) for row in tx.execute(sa.text(_DOCUMENTS))]:
        tx.execute(change, facts)
    texts = sa.text(_WITH_PAGES).execution_options(yield_per=20)
    pages = [
        {
            "document_id": row.id,
            "page_starts": [0, *(found.end() for found in re.finditer("\f", row.text))],
            "due_at": 0,
        }
        for row in tx.execute(texts, {"pattern": "%\f%"})
    ]
    if pages:
        tx.execute(change, pages)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _facts_of(row: Any) -> dict[str, Any]:
    path = row.key if row.source == "folder" else row.name
    name = PurePosixPath(path or "")
    is_pasted = row.source == "library" and not path
    return {
        "document_id": row.id,
        "path": path,
        "kind": name.suffix[1:].lower() or None,
        "modified_at": max(0, _date_of(row)),
        "is_named": row.source == "library" and row.title != name.stem,
        # The reader has been replaced, so everything but pasted text is read again.
        "due_at": None if is_pasted and row.state != "pending" else 0,
    }


def _date_of(row: Any) -> int:
    with suppress(ValueError, IndexError):
        if row.source == "folder":
            return int(row.version.split()[1]) // 1_000_000
        if row.source == "paperless":
            return int(datetime.fromisoformat(row.version).timestamp() * 1000)
    return int(row.created_at or int(row.id[:13], 16) // 1000)
