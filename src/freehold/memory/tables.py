"""The tables for memories, their relations, their uses, and the traces of forgotten ones."""

import sqlalchemy as sa

from freehold.store.schema import flag, metadata

memories = sa.Table(
    "memories",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("project_id", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("data_class", sa.Text, nullable=False),
    flag("untrusted"),
    sa.Column("occurred_at", sa.BigInteger, nullable=False),
    sa.Column("expires_at", sa.BigInteger),
    sa.Column("replaces", sa.Text),
    sa.Column("superseded_by", sa.Text),
    sa.Column("run_id", sa.Text),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Index("memories_by_owner", "owner_id", "occurred_at"),
    sa.Index("memories_by_scope", "scope"),
    sa.Index("memories_by_digest", "digest"),
    sa.Index("memories_by_expiry", "expires_at"),
)

relations = sa.Table(
    "relations",
    metadata,
    sa.Column(
        "memory_id", sa.Text, sa.ForeignKey("memories.id", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("position", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("subject", "predicate", "object")),
    *(sa.Column(f"{name}_key", sa.Text, nullable=False) for name in ("subject", "object")),
    flag("sole"),
    sa.Index("relations_by_subject", "subject_key"),
    sa.Index("relations_by_object", "object_key"),
)

# A forgotten memory leaves only digests, which can recognise its text but not reproduce it.
forgotten = sa.Table(
    "forgotten",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("length", sa.Integer, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("at", sa.BigInteger, nullable=False, server_default="0"),
    # The length and digest of each of its values.
    sa.Column("parts", sa.JSON, nullable=False, server_default="[]"),
    # There is a row for each chat that recalled the memory, or that it was drawn from.
    sa.Column("chat_id", sa.Text, primary_key=True),
    sa.Index("forgotten_by_chat", "chat_id"),
)

uses = sa.Table(
    "memory_uses",
    metadata,
    sa.Column(
        "memory_id", sa.Text, sa.ForeignKey("memories.id", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("pack_id", sa.Text, primary_key=True),
    sa.Column("account_id", sa.Text, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("rules", sa.JSON, nullable=False),
    sa.Column("chat_id", sa.Text),
    sa.Column("run_id", sa.Text),
    sa.Index("memory_uses_by_chat", "chat_id"),
)
