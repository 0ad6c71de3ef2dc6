"""The tables of chats and runs. `runs`, `decisions` and `passages` only restate the ledger."""

import sqlalchemy as sa

from freehold.store.schema import flag, metadata

USAGE = ("model_calls", "prompt_tokens", "cached_tokens", "output_tokens")
UNFINISHED = ("queued", "running", "waiting")


def _index_where_set(name: str) -> sa.Index:
    is_set = sa.text(f"{name}_id IS NOT NULL")
    return sa.Index(f"runs_by_{name}", f"{name}_id", sqlite_where=is_set, postgresql_where=is_set)


def _partial_chat_index(column: str, condition: sa.ColumnElement[bool]) -> sa.Index:
    """Return a partial index, so that a turn in an ordinary chat need not write to it."""
    name = f"chats_by_{column.removesuffix('_id')}"
    return sa.Index(
        name, "owner_id", column, "cursor", sqlite_where=condition, postgresql_where=condition
    )


chats = sa.Table(
    "chats",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("model", sa.Text),
    sa.Column("data_class", sa.Text, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("head_id", sa.Text),
    sa.Column("cursor", sa.Text, nullable=False),
    flag("pinned"),
    flag("archived"),
    sa.Column("project_id", sa.Text),
    sa.Column("seen_at", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("imported_as", sa.Text),
    sa.Column("account_id", sa.Text),
    # Grants that its runs lack, because a key that has written in the chat lacks them.
    sa.Column("withheld", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("memory", sa.Text, nullable=False, server_default="write"),
    # Tool-using steps since it was last reviewed for a skill.
    sa.Column("practice", sa.Integer, nullable=False, server_default="0"),
    sa.Column("needs", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("thinking", sa.Boolean),
    sa.Column("picked_local", sa.Boolean),
    sa.Column("moves", sa.JSON, nullable=False, server_default="{}"),
    sa.Index("chats_by_import", "owner_id", "imported_as", unique=True),
    sa.Index("chats_by_owner", "owner_id", "cursor"),
    _partial_chat_index("pinned", sa.column("pinned") == sa.true()),
    _partial_chat_index("archived", sa.column("archived") == sa.true()),
    _partial_chat_index("project_id", sa.column("project_id").is_not(None)),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, nullable=False),
    sa.Column("chat_id", sa.Text),
    sa.Column("parent_id", sa.Text),
    sa.Column("agent", sa.Text),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("builds_prompt", sa.Boolean, nullable=False),
    sa.Column("labels", sa.JSON, nullable=False),
    sa.Column("ending", sa.JSON),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("purpose", sa.Text),
    sa.Column("activity", sa.Text),
    *(sa.Column(name, sa.BigInteger, nullable=False, server_default="0") for name in USAGE),
    *(
        sa.Column(f"meter_{name}", sa.BigInteger)
        for name in ("window", "estimated", "counted", "cached")
    ),
    sa.Index("runs_by_owner", "owner_id", "id"),
    sa.Column("request_id", sa.Text),
    sa.Column("rested_at", sa.BigInteger),
    sa.Column("root_id", sa.Text),
    sa.Column("delegator_id", sa.Text),
    sa.Column("deferred", sa.Text),
    flag("background"),
    *map(_index_where_set, ("root", "delegator")),
    sa.Index("runs_by_chat", "chat_id", "parent_id"),
    sa.Index("runs_by_state", "state", "owner_id", "id"),
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("pending", sa.Boolean, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
    sa.Index("decisions_by_run", "run_id"),
)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    sa.Column("owner_id", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("result_id", sa.Text, nullable=False),
)

# A fingerprint of a `/v1` client's messages after each run, which its next request must match.
conversations = sa.Table(
    "conversations",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, primary_key=True),
    sa.Index("conversations_by_fingerprint", "fingerprint"),
)

projects = sa.Table(
    "projects",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("instructions", sa.JSON, nullable=False),
    sa.Column("file_ids", sa.JSON, nullable=False),
    sa.Column("labels", sa.JSON, nullable=False),
)

# The files and folders that a chat has brought into the workspace of its project.
brought_files = sa.Table(
    "brought_files",
    metadata,
    sa.Column("chat_id", sa.Text, sa.ForeignKey("chats.id", ondelete="CASCADE"), nullable=False),
    sa.Column("paths", sa.JSON, nullable=False),
    sa.Index("brought_files_by_chat", "chat_id"),
)

ratings = sa.Table(
    "ratings",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("rating", sa.Integer, nullable=False),
)

# The messages of chats, normalised for searching.
passages = sa.Table(
    "passages",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("folded", sa.Text, nullable=False),
)

#: The tables whose rows are deleted with their run.
ROWS_OF_A_RUN = (decisions, conversations, passages, ratings)
