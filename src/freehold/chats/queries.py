"""Get, list and search a person's chats, and find what counts against their quota."""

import bisect
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.accounts import people
from freehold.chats.renames import Moves
from freehold.errors import NotFound
from freehold.labels import DataClass
from freehold.ledger import chain
from freehold.ledger.events import UNATTENDED, MemoryMode
from freehold.library.records import files
from freehold.library.stores import FOLDER
from freehold.needs import Needs
from freehold.runs.tables import chats, decisions, passages, projects, runs
from freehold.store.database import Database
from freehold.store.schema import Page, time_of
from freehold.store.statement import Statement, given
from freehold.store.text import fold, has_all, words_of
from freehold.workspace.space import Holdings

_BEFORE, _SHOWN = 40, 160


class Chat(BaseModel):
    id: str
    title: str
    agent: str
    #: The model that the owner picked. With None, routing chooses.
    model: str | None
    data_class: DataClass
    head_id: str | None
    project_id: str | None
    pinned: bool
    archived: bool
    unread: bool
    #: The chat waits for a person's decision.
    waiting: bool
    #: The chat belongs to a task, which has the same id.
    task: bool
    account_id: str | None
    #: It is about a proposed skill, which has the same id.
    proposal: bool
    memory: MemoryMode
    needs: Needs
    #: Whether the model thinks before it answers. None leaves that to the model's settings.
    thinking: bool | None
    updated_at: datetime
    #: The id of its latest run on any branch, or its own id while it has no run.
    cursor: str
    #: Its model was a local one when it was picked. None if that was not recorded.
    picked_local: bool | None = Field(None, exclude=True)
    moves: Moves = Field(Moves(), exclude=True)

    @property
    def shared_project(self) -> str | None:
        """The project whose workspace it uses. Proposals are filed in one, but share nothing."""
        return None if self.proposal else self.project_id

    @property
    def workspace_id(self) -> str:
        return self.shared_project or self.id


class ChatHit(BaseModel):
    chat_id: str
    title: str
    run_id: str | None
    snippet: str


def _all() -> sa.Select[*tuple[Any, ...]]:
    with_head = chats.outerjoin(runs, runs.c.id == chats.c.head_id)
    asking = runs.alias()
    of_head = (asking.c.id == chats.c.head_id) | (asking.c.root_id == chats.c.head_id)
    asks = sa.exists().where(of_head, decisions.c.run_id == asking.c.id, decisions.c.pending)
    # A run that is handed over takes its chat with it.
    agent = sa.func.coalesce(runs.c.agent, chats.c.agent).label("agent")
    own = (column for column in chats.c if column.name != "agent")
    return sa.select(*own, agent, asks.label("waiting"), runs.c.rested_at).select_from(with_head)


_ALL = _all()
_THE_ONE = (chats.c.id == given("chat")) & (chats.c.owner_id == given("owner"))
_GET = Statement(_ALL.where(_THE_ONE))
_LOCK = Statement(sa.select(chats.c.id).where(_THE_ONE).with_for_update())


def get_chat(tx: sa.Connection, owner_id: str, chat_id: str, *, lock: bool = False) -> Chat:
    if lock:
        _LOCK.run(tx, owner=owner_id, chat=chat_id)
    if row := _GET.first(tx, owner=owner_id, chat=chat_id):
        return _chat(row)
    raise NotFound("There is no such chat.")


def list_chats(
    tx: sa.Connection, /, owner_id: str, cursor: str | None, limit: int, **only: Any
) -> Page[Chat]:
    """List chats by latest use. Those of `/v1` and the inbox must be pinned or in a project."""
    unlisted = chats.c.origin.in_(["openai", *UNATTENDED])
    query = _ALL.where(chats.c.owner_id == owner_id)
    query = query.where(~unlisted | chats.c.pinned | chats.c.project_id.is_not(None))
    query = query.where(
        *(chats.c[name] == value for name, value in only.items() if value is not None)
    )
    if cursor:
        query = query.where(chats.c.cursor < cursor)
    found = tx.execute(query.order_by(chats.c.cursor.desc()).limit(limit + 1)).mappings()
    return Page.of([*map(_chat, found)], limit, lambda chat: chat.cursor)


def search(tx: sa.Connection, owner_id: str, query: str, limit: int) -> list[ChatHit]:
    """Find the chats whose title or a message has every word. Matching titles come first."""
    if not (words := words_of(query)):
        return []
    mine = sa.select(chats.c.id, chats.c.title).filter_by(owner_id=owner_id)
    titles = {row.id: row.title for row in tx.execute(mine.order_by(chats.c.cursor.desc()))}
    hits = {
        chat_id: ChatHit(chat_id=chat_id, title=title, run_id=None, snippet="")
        for chat_id, title in titles.items()
        if all(word in fold(title) for word in words)
    }
    latest = sa.func.max(runs.c.id)
    matching = sa.select(runs.c.chat_id, latest).join(passages, passages.c.run_id == runs.c.id)
    matching = matching.where(
        runs.c.owner_id == owner_id,
        runs.c.chat_id.is_not(None),
        runs.c.purpose.is_(None),
        has_all(passages.c.folded, query),
    )
    for chat_id, run_id in tx.execute(
        matching.group_by(runs.c.chat_id).order_by(latest.desc()).limit(limit)
    ).all():
        seq = tx.scalar(
            sa.select(passages.c.seq)
            .filter_by(run_id=run_id)
            .where(has_all(passages.c.folded, query))
        )
        text = getattr(chain.read(tx, run_id, (seq or 1) - 1)[0].body, "text", "")
        hits[chat_id] = ChatHit(
            chat_id=chat_id, title=titles[chat_id], run_id=run_id, snippet=_snippet(text, words[0])
        )
    return list(hits.values())[:limit]


def chats_with(tx: sa.Connection, owner_id: str, text: str) -> Sequence[str]:
    """Return the ids of a person's chats in which a message has exactly this text."""
    matching = sa.select(runs.c.chat_id).join(passages, passages.c.run_id == runs.c.id).distinct()
    has_it = passages.c.folded.contains(fold(text), autoescape=True)
    own = runs.c.owner_id == owner_id, runs.c.chat_id.is_not(None)
    return tx.scalars(matching.where(*own, has_it)).all()


def _snippet(text: str, word: str) -> str:
    # Folding changes lengths, so the place is found again in the original.
    folded_at = fold(text).find(word)
    at = bisect.bisect_left(range(len(text)), folded_at, key=lambda n: len(fold(text[:n])))
    start = max(0, at - _BEFORE)
    return ("…" if start else "") + " ".join(text[start : start + _SHOWN].split())


def _chat(row: Mapping[Any, Any]) -> Chat:
    return Chat(
        **row,
        unread=(row["rested_at"] or 0) > row["seen_at"],
        task=row["origin"] == "task",
        proposal=row["origin"] == "proposal",
        updated_at=time_of(row["cursor"]),
    )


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
