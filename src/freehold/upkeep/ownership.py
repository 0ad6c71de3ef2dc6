"""The one list of which rows belong to a person. Export, erasure and retention follow it.

A new table goes in `rows_of` or in `IMPERSONAL`, and a test fails until it does. By default, a
person's rows are exported as records, and deleted at the end of an erasure. The other lists here
name the exceptions.
"""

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
from freehold.tasks.tables import deliveries, tasks

#: The tables that hold nothing which a person said or gave, and why each stays. Those that hold
#: only the state of processes are in `store.snapshot.DISPOSABLE` instead.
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
    "setting_changes": "The installation's, with the name of the admin who made each.",
}

#: An erasure deletes these rows first, so that they start no new work meanwhile.
STARTING_WORK = (tokens, automation.schedules, automation.alerts, automation.investigations)
#: These rows come with files or running work, so `Erasure` has a step for each of them.
ERASED_BY_STEPS = (run.chats, run.runs, run.projects, documents.table, personal.versions)
#: Credentials, indexes that are made from the rest, and what is exported in another form.
NOT_AS_RECORDS = (
    *(tokens, vault.table, run.idempotency_keys, run.conversations, run.passages, forgotten),
    *(*TABLES["knowledge"], *TABLES["memory"], documents.texts, personal.files, run.decisions),
    events,
)
#: Retention keeps a library file for as long as its id appears in one of these columns.
FILE_REFERENCES = (
    *(run.projects.c.file_ids, run.projects.c.instructions, documents.table.c.file_id),
    *(automation.schedules.c.definition, memories.c.text, personal.versions.c.text),
)


def rows_of(account_id: str) -> dict[sa.Table, sa.ColumnElement[bool]]:
    """Return, for each table, the condition that selects a person's rows.

    Rows are deleted in this order, so a table comes before those that it refers to or reads.
    """

    def owned(table: sa.Table) -> sa.ColumnElement[bool]:
        return table.c.owner_id == account_id

    def ids(table: sa.Table) -> sa.Select[str]:
        return sa.select(table.c.id).where(owned(table))

    collection, document = collections.table, documents.table
    # A collection or a schedule from a file is the operator's, and a group's folder is the group's.
    own_folder = collection.c.folder.is_not(None) & collection.c.group_name.is_(None)
    own_collection = owned(collection) & ((collection.c.source == "library") | own_folder)
    private = sa.select(collection.c.id).where(own_collection, collection.c.group_name.is_(None))
    own_document = (document.c.added_by == account_id) | document.c.collection_id.in_(private)
    others_added = sa.exists().where(document.c.collection_id == collection.c.id, ~own_document)
    document_ids = sa.select(document.c.id).where(own_document)
    rows: dict[sa.Table, sa.ColumnElement[bool]] = {}
    for name, items in (("knowledge", document_ids), ("memory", ids(memories))):
        chunks, vectors = TABLES[name]
        indexed = chunks.c.item_id.in_(items)
        rows[vectors] = vectors.c.chunk_id.in_(sa.select(chunks.c.id).where(indexed))
        rows[chunks] = indexed
    directly = (
        *(automation.outbox, automation.alerts, automation.investigations, automation.items),
        *(tasks, proposals.table, personal.versions, memories, standing.table, vault.table),
        *(run.idempotency_keys, run.runs, run.chats, run.projects, files),
    )
    return (
        rows
        | {table: table.c.run_id.in_(ids(run.runs)) for table in (events, *run.ROWS_OF_A_RUN)}
        | {
            documents.texts: documents.texts.c.id.in_(document_ids),
            document: own_document,
            collection: own_collection & ~others_added,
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
