"""What was made from what, unfinished deletions, and the moves of chats between projects."""

import json
import re
import secrets
from collections.abc import Iterator
from itertools import islice

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_ID = re.compile("(?<![0-9a-f])[0-9a-f]{25}(?![0-9a-f])")
_TABLES = {
    "file": "files",
    "document": "documents",
    "memory": "memories",
    "schedule": "schedules",
}
_EVENTS = """
    SELECT events.at, events.type, events.body, runs.chat_id, runs.created_at
    FROM events JOIN runs ON runs.id = events.run_id
    WHERE runs.chat_id IS NOT NULL AND events.body IS NOT NULL AND events.type IN (
        'run.started', 'run.steered', 'call.judged', 'call.finished', 'memory.packed',
        'memory.saved', 'reminder.set', 'skill.loaded'
    )
    ORDER BY runs.id, events.seq
"""
_OTHER_COPIES = """
    SELECT 'memory:' || replaces, 'memory:' || id, id FROM memories WHERE replaces IS NOT NULL
    UNION ALL SELECT 'chat:' || substr(source, 8), 'memory:' || id, id FROM memories
        WHERE run_id IS NOT NULL
    UNION ALL SELECT 'memory:' || id, 'chat:' || substr(source, 8), id FROM memories
        WHERE run_id IS NOT NULL
    UNION ALL SELECT 'file:' || file_id, 'document:' || id, id FROM documents
        WHERE file_id IS NOT NULL
    UNION ALL SELECT 'chat:' || source_chat_id, 'chat:' || id, id FROM skill_proposals
    UNION ALL SELECT 'chat:' || substr(source, 8), 'skill:' || id, id FROM skill_versions
        WHERE substr(source, 1, 7) = '/chats/'
    UNION ALL SELECT 'skill:' || older.id, 'skill:' || newer.id, newer.id
        FROM skill_versions AS older JOIN skill_versions AS newer ON older.number + 1 = newer.number
        AND older.owner_id = newer.owner_id AND older.name = newer.name
"""
_MOVED_CHATS = """
    SELECT chats.id, chats.project_id, max(events.at)
    FROM chats JOIN runs ON runs.chat_id = chats.id JOIN events ON events.run_id = runs.id
    WHERE chats.project_id IS NOT NULL AND chats.origin != 'proposal' AND (
        events.type = 'call.finished'
        OR events.type IN ('run.started', 'run.steered') AND events.body LIKE '%"path"%'
    )
    GROUP BY chats.id, chats.project_id
"""


def upgrade() -> None:
    copies = op.create_table(
        "copies",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
    )
    op.create_index("copies_by_source", "copies", ["source", "target"])
    op.create_index("copies_by_target", "copies", ["target"])
    op.create_table(
        "raised",
        sa.Column("thing", sa.Text, primary_key=True),
        sa.Column("data_class", sa.Text, nullable=False),
        sa.Column("is_pending", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "cleanups",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("about", sa.JSON, nullable=False),
    )
    op.create_table(
        "brought_files",
        sa.Column(
            "chat_id", sa.Text, sa.ForeignKey("chats.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("paths", sa.JSON, nullable=False),
    )
    op.create_index("brought_files_by_chat", "brought_files", ["chat_id"])
    op.add_column("chats", sa.Column("moves", sa.JSON, nullable=False, server_default="{}"))
    op.add_column("forgotten", sa.Column("parts", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("forgotten", sa.Column("at", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("chats", sa.Column("picked_local", sa.Boolean))
    op.add_column("accounts", sa.Column("erased_at", sa.BigInteger))

    tx = op.get_bind()
    rows = (
        {"id": f"{at * 1000:013x}{secrets.token_hex(6)}", "source": one, "target": other, "at": at}
        for one, other, at in {*_copies_in_the_ledger(tx), *_other_copies(tx)}
    )
    while batch := list(islice(rows, 1000)):
        tx.execute(copies.insert(), batch)
    # Marking a thing local-only used to leave its copies as they were. They rise at the next start.
    for kind, name in (("file", "files"), ("chat", "chats")):
        op.execute(
            f"INSERT INTO raised SELECT '{kind}:' || id, data_class, true FROM {name} "
            "WHERE data_class = 'local-only'"
        )


def _copies_in_the_ledger(tx: sa.Connection) -> Iterator[tuple[str, str, int]]:
    """A chat has read each thing that its events name, and has made those that are new in a run."""
    kinds = {
        thing_id: kind
        for kind, name in _TABLES.items()
        for thing_id in tx.scalars(sa.text(f"SELECT id FROM {name}"))
    }
    skills = tx.execute(
        sa.text(
            "SELECT chats.id, name, skill_versions.id FROM skill_versions "
            "JOIN chats ON chats.owner_id = skill_versions.owner_id WHERE chats.id IN "
            "(SELECT chat_id FROM runs JOIN events ON run_id = runs.id "
            "WHERE type = 'skill.loaded') ORDER BY number"
        )
    )
    versions = {(chat_id, name): version_id for chat_id, name, version_id in skills}
    named, project = set[tuple[str, str]](), None
    for event in tx.execute(sa.text(_EVENTS).execution_options(yield_per=20)):
        try:
            chat, body = f"chat:{event.chat_id}", dict(json.loads(event.body))
        except (ValueError, TypeError):  # `ledger verify` reports a damaged event.
            continue
        for thing_id in {*_ID.findall(event.body)} & kinds.keys():
            thing = f"{kinds[thing_id]}:{thing_id}"
            is_result = event.type in ("call.finished", "reminder.set")
            is_made = is_result and _time_of(thing_id) >= event.created_at
            # A result that names an older file is a list of names.
            if (thing, chat) in named or (is_result and kinds[thing_id] == "file" and not is_made):
                continue
            named.add((thing, chat))
            yield thing, chat, event.at
            if is_made and kinds[thing_id] != "document":
                yield chat, thing, event.at + 1
        if version_id := event.type == "skill.loaded" and versions.get(
            (event.chat_id, body.get("name"))
        ):
            yield f"skill:{version_id}", chat, event.at
        if event.type == "run.started":
            project = body.get("project")
        if project and (event.type == "call.finished" or body.get("files")):
            yield f"project:{project}", chat, event.at
            yield chat, f"project:{project}", event.at + 1


def _other_copies(tx: sa.Connection) -> Iterator[tuple[str, str, int]]:
    for source, target, made_id in tx.execute(sa.text(_OTHER_COPIES)):
        yield source, target, _time_of(made_id) + 1
    # A chat that was moved into a project took its files along, and no event says so.
    for chat_id, project_id, latest in tx.execute(sa.text(_MOVED_CHATS)):
        yield f"chat:{chat_id}", f"project:{project_id}", latest + 2


def _time_of(made_id: str) -> int:
    return int(made_id[:13], 16) // 1000
