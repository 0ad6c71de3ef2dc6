"""Which rows are one person's. Export and erasure go by this, and it names every table."""

from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from freehold import vault
from freehold.accounts.tokens import tokens
from freehold.automation import tables as automation
from freehold.knowledge import collections, documents
from freehold.learning import proposals
from freehold.ledger.chain import events
from freehold.library.records import files
from freehold.memory.tables import forgotten, memories, relations, uses
from freehold.policy import standing
from freehold.runs import tables as run
from freehold.search.tables import TABLES
from freehold.skills import personal
from freehold.store.snapshot import DISPOSABLE
from freehold.tasks.tables import deliveries, tasks

#: Tables that hold nothing which a person said or gave, and why they stay.
IMPERSONAL = {
    "accounts": "It stays, so that they can sign in. Its guidance and preferences are cleared.",
    "groups": "The admin's.",
    "heads": "Hashes, by which the ledger still verifies.",
    "spending": "Amounts. Without them, erasing would reset a cap.",
    "reminders": "Ids and times, which go when they fall due.",
    "copies": "Ids, by which other people's copies of shared things can still be raised.",
    "raised": "Ids and classes, for the same purpose.",
    "cleanups": "Ids, which go once the work is done.",
    "embedders": "The installation's.",
} | dict.fromkeys(DISPOSABLE, "The state of processes.")


def rows_of(account_id: str) -> dict[sa.Table, sa.ColumnElement[bool]]:
    """Each table comes before those that its condition reads, and those that it refers to."""

    def owned(table: sa.Table) -> sa.ColumnElement[bool]:
        return table.c.owner_id == account_id

    def ids(table: sa.Table) -> sa.Select[str]:
        return sa.select(table.c.id).where(owned(table))

    shelves, papers = collections.table, documents.table
    # A collection or a schedule from a file is the operator's, and a group's folder is the group's.
    own_folder = shelves.c.folder.is_not(None) & shelves.c.group_name.is_(None)
    own_shelf = owned(shelves) & ((shelves.c.source == "library") | own_folder)
    private = sa.select(shelves.c.id).where(own_shelf, shelves.c.group_name.is_(None))
    own_paper = (papers.c.added_by == account_id) | papers.c.collection_id.in_(private)
    others_added = sa.exists().where(papers.c.collection_id == shelves.c.id, ~own_paper)
    paper_ids = sa.select(papers.c.id).where(own_paper)
    rows: dict[sa.Table, sa.ColumnElement[bool]] = {}
    for name, items in (("knowledge", paper_ids), ("memory", ids(memories))):
        chunks, vectors = TABLES[name]
        indexed = chunks.c.item_id.in_(items)
        rows[vectors] = vectors.c.chunk_id.in_(sa.select(chunks.c.id).where(indexed))
        rows[chunks] = indexed
    of_runs = (events, run.decisions, run.conversations, run.passages, run.ratings)
    directly = (
        *(automation.outbox, automation.alerts, automation.investigations, automation.items),
        *(tasks, proposals.table, personal.versions, memories, standing.table, vault.table),
        *(run.idempotency_keys, run.runs, run.chats, run.projects, files),
    )
    return (
        rows
        | {table: table.c.run_id.in_(ids(run.runs)) for table in of_runs}
        | {
            documents.texts: documents.texts.c.id.in_(paper_ids),
            papers: own_paper,
            shelves: own_shelf & ~others_added,
            relations: relations.c.memory_id.in_(ids(memories)),
            uses: uses.c.account_id == account_id,
            forgotten: forgotten.c.chat_id.in_(ids(run.chats)),
            run.brought_files: run.brought_files.c.chat_id.in_(ids(run.chats)),
            personal.files: personal.files.c.version_id.in_(ids(personal.versions)),
            deliveries: deliveries.c.task_id.in_(ids(tasks)),
            automation.schedules: owned(automation.schedules)
            & automation.schedules.c.file.is_(None),
            tokens: (tokens.c.account_id == account_id) & (tokens.c.kind == "key"),
        }
        | {table: owned(table) for table in directly}
    )


def private_folders(home: Path, account_id: str) -> Iterator[str]:
    """Among the workspaces: their browser's profile, and what tool servers keep for them."""
    return (path.name for path in (home / "workspaces").glob(f"{account_id}.*"))
