"""Knowledge, memory and skills."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_ROWID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    for name in ("knowledge", "memory"):
        _index(name)
    op.create_table(
        "embedders",
        _key("name"),
        *_texts("identity"),
        sa.Column("width", sa.Integer, nullable=False),
    )
    _knowledge()
    _memory()
    _skills()
    op.add_column("chats", sa.Column("memory", sa.Text, nullable=False, server_default="write"))
    op.add_column("chats", sa.Column("practice", sa.Integer, nullable=False, server_default="0"))
    groups = sa.table("groups", sa.column("name"), sa.column("grants", sa.JSON))
    members = groups.c.name == "members"
    held = op.get_bind().scalar(sa.select(groups.c.grants).where(members)) or ()
    grants = sorted({*held, "knowledge", "memory", "skills", "skill:*"})
    op.get_bind().execute(groups.update().where(members).values(grants=grants))


def _key(name: str = "id", part_of: str | None = None, kind: Any = sa.Text) -> sa.Column[Any]:
    foreign = [sa.ForeignKey(part_of, ondelete="CASCADE")] if part_of else []
    return sa.Column(name, kind, *foreign, primary_key=True)


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _owner() -> sa.Column[str]:
    return sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False)


def _index(name: str) -> None:
    chunks, waiting = f"{name}_chunks", sa.text("embedder IS NULL")
    op.create_table(
        chunks,
        _key(kind=_ROWID),
        *_texts("item_id", "shelf", "data_class"),
        *_texts("embedder", nullable=True),
        sa.Column("start", sa.Integer, nullable=False),
        *_texts("terms", "heading", "text"),
        sa.Index(f"{chunks}_by_item", "item_id"),
        sa.Index(f"{chunks}_by_shelf", "shelf"),
        sa.Index(
            f"{chunks}_waiting", "shelf", "item_id", sqlite_where=waiting, postgresql_where=waiting
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        f"{name}_vectors",
        _key("chunk_id", f"{chunks}.id", _ROWID),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
    words = f"{chunks}_words"
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"CREATE INDEX {words} ON {chunks} USING gin (string_to_array(terms, ' '))")
        return
    op.execute(
        f"CREATE VIRTUAL TABLE {words} USING fts5"
        f"(terms, shelf, content={chunks}, content_rowid=id, tokenize=ascii)"
    )
    op.execute(
        f"CREATE TRIGGER {words}_added AFTER INSERT ON {chunks} BEGIN INSERT INTO {words}"
        "(rowid, terms, shelf) VALUES (new.id, new.terms, new.shelf); END"
    )
    op.execute(
        f"CREATE TRIGGER {words}_removed AFTER DELETE ON {chunks} BEGIN INSERT INTO {words}"
        f"({words}, rowid, terms, shelf) VALUES ('delete', old.id, old.terms, old.shelf); END"
    )


def _knowledge() -> None:
    op.create_table(
        "collections",
        _key(),
        *_texts("name", "source", "data_class"),
        *_texts("owner_id", "project_id", "group_name", "problem", nullable=True),
        _flag("canonical"),
    )
    op.create_table(
        "documents",
        _key(),
        sa.Column("collection_id", sa.Text, sa.ForeignKey("collections.id"), nullable=False),
        *_texts("key", "version", "title", "data_class", "state"),
        *_texts("file_id", "added_by", "problem", nullable=True),
        sa.Index("documents_by_key", "collection_id", "key", unique=True),
        sa.Index("documents_by_state", "state", "collection_id"),
        sa.Index("documents_by_file", "file_id"),
    )
    op.create_table(
        "document_texts",
        _key("id", "documents.id"),
        sa.Column("links", sa.JSON, nullable=False),
        *_texts("text"),
    )


def _memory() -> None:
    op.create_table(
        "memories",
        _key(),
        _owner(),
        *_texts("scope", "status", "data_class"),
        _flag("untrusted"),
        sa.Column("occurred_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger),
        *_texts("project_id", "replaces", "superseded_by", "run_id", nullable=True),
        *_texts("digest", "source", "text"),
        sa.Index("memories_by_owner", "owner_id", "occurred_at"),
        sa.Index("memories_by_scope", "scope"),
        sa.Index("memories_by_digest", "digest"),
        sa.Index("memories_by_expiry", "expires_at"),
    )
    op.create_table(
        "relations",
        _key("memory_id", "memories.id"),
        _key("position", kind=sa.Integer),
        *_texts("subject", "predicate", "object", "subject_key", "object_key"),
        _flag("sole"),
        sa.Index("relations_by_subject", "subject_key"),
        sa.Index("relations_by_object", "object_key"),
    )
    op.create_table(
        "forgotten",
        _key(),
        sa.Column("length", sa.Integer, nullable=False),
        *_texts("digest"),
        _key("chat_id"),
        sa.Index("forgotten_by_chat", "chat_id"),
    )
    op.create_table(
        "memory_uses",
        _key("memory_id", "memories.id"),
        _key("pack_id"),
        *_texts("account_id", "purpose", "origin"),
        sa.Column("rules", sa.JSON, nullable=False),
        *_texts("chat_id", "run_id", nullable=True),
        sa.Index("memory_uses_by_chat", "chat_id"),
    )


def _skills() -> None:
    op.create_table(
        "skill_versions",
        _key(),
        _owner(),
        sa.Column("number", sa.Integer, nullable=False),
        *map(_flag, ("current", "untrusted")),
        *_texts("files_of", nullable=True),
        *_texts("name", "description", "data_class", "source", "text"),
        sa.Index("skill_versions_by_name", "owner_id", "name", "number", unique=True),
    )
    op.create_table(
        "skill_files",
        _key("version_id", "skill_versions.id"),
        _key("path"),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "skill_proposals",
        _key("id", "chats.id"),
        _owner(),
        *_texts("base", nullable=True),
        *_texts("source_chat_id", "state", "name", "diff", "text"),
        sa.Index("skill_proposals_by_owner", "owner_id", "id"),
    )
