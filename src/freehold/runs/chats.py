"""Chats: start a run in one, steer the run that it has, or try a failed one again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.agents import Agent
from freehold.context.layers import clock
from freehold.errors import Conflict, NotFound
from freehold.labels import DataClass, Labels
from freehold.ledger.chain import Head
from freehold.ledger.events import DecisionSettled, Json, RunStarted, RunSteered
from freehold.models.catalogue import Catalogue
from freehold.runs import decisions, status, titles
from freehold.runs.decisions import Person
from freehold.runs.journal import Journal
from freehold.runs.state import RunState
from freehold.runs.tables import chats
from freehold.store.schema import Page, new_id


class Chat(BaseModel, from_attributes=True):
    id: str
    title: str
    agent: str
    #: Set where the owner picked one. Otherwise each run takes the default of its day.
    model: str | None
    data_class: DataClass
    head_id: str | None


def get_chat(tx: sa.Connection, owner_id: str, chat_id: str, *, lock: bool = False) -> Chat:
    query = sa.select(chats).where(chats.c.id == chat_id, chats.c.owner_id == owner_id)
    if row := tx.execute(query.with_for_update() if lock else query).first():
        return Chat.model_validate(row)
    raise NotFound("There is no such chat.")


def list_chats(tx: sa.Connection, owner_id: str, cursor: str | None, limit: int) -> Page[Chat]:
    """Most recently used first. A `/v1` client keeps its own list, so its chats are left out."""
    query = sa.select(chats).where(chats.c.owner_id == owner_id, chats.c.origin != "openai")
    if cursor:
        query = query.where(chats.c.cursor < cursor)
    rows = tx.execute(query.order_by(chats.c.cursor.desc()).limit(limit + 1)).all()
    cursors = {row.id: row.cursor for row in rows}
    return Page.of([Chat.model_validate(row) for row in rows], limit, lambda chat: cursors[chat.id])


@dataclass
class Chats:
    journal: Journal
    catalogue: Catalogue
    agents: Mapping[str, Agent]

    def create(
        self,
        tx: sa.Connection,
        person: Person,
        agent: str,
        model: str | None,
        data_class: DataClass,
    ) -> Chat:
        if agent not in self.agents:
            raise NotFound(f"There is no agent {agent}. The agents: {', '.join(self.agents)}.")
        chat = Chat(
            id=new_id(), title="", agent=agent, model=model, data_class=data_class, head_id=None
        )
        self._admit(person, chat, Labels(data_class=data_class))
        row = {"owner_id": person.account.id, "origin": person.origin, "cursor": chat.id}
        tx.execute(chats.insert(), chat.model_dump() | row)
        return chat

    def send(self, tx: sa.Connection, person: Person, chat_id: str, text: str) -> str:
        """Return the run that will read the message: the one in progress, or a new one."""
        chat = get_chat(tx, person.account.id, chat_id, lock=True)
        if chat.head_id is None:
            return self.start(tx, person, chat, text)
        head, run = self.journal.lock(tx, chat.head_id)
        if run.ended:
            return self.start(tx, person, chat, text)
        if question := next((d for d in run.calls.pending if d.kind == "question"), None):
            answer = DecisionSettled(
                id=question.id, verdict="answer", answer=text, origin=person.origin
            )
            decisions.record(tx, self.journal, head, run, answer)
        else:
            self.journal.append(tx, head, [RunSteered(text=text, origin=person.origin)])
        return run.id

    def retry(self, tx: sa.Connection, person: Person, run_id: str) -> str:
        """Carry on from a failed run. The model sees what was already done."""
        failed = status.get_run(tx, person.account.id, run_id)
        chat = failed.chat_id and get_chat(tx, person.account.id, failed.chat_id, lock=True)
        if not chat or chat.head_id != run_id or failed.state != "failed":
            raise Conflict("Only a failed run at the end of a chat can be tried again.")
        return self.start(tx, person, chat, None, retrying=self.journal.lock(tx, run_id)[1])

    def start(
        self,
        tx: sa.Connection,
        person: Person,
        chat: Chat,
        text: str | None,
        *,
        after: str | None = None,
        retrying: RunState | None = None,
        images: Sequence[str] = (),
        history: Sequence[Json] = (),
        untrusted: bool = False,
        options: Json | None = None,
    ) -> str:
        """Add a run to a locked chat whose last run has ended, `after` that one or an earlier.

        Branches share the workspace, so a new one takes the labels of the latest run in any case.
        """
        labels = Labels(data_class=chat.data_class, untrusted=untrusted)
        if chat.head_id:
            labels |= status.get_run(tx, person.account.id, chat.head_id).labels
        started = RunStarted(
            owner=person.account.id,
            origin=person.origin,
            chat=chat.id,
            parent=after or chat.head_id,
            agent=chat.agent,
            model=self._admit(person, chat, labels),
            model_picked=chat.model is not None,
            labels=labels,
            text=text,
            images=list(images),
            clock=clock(),
            history=list(history),
            options=options or {},
            earlier_effects=sorted(retrying.calls.outward) if retrying else [],
        )
        run_id = new_id()
        self.journal.append(tx, Head(run_id), [started])
        changes: dict[str, Any] = {"head_id": run_id, "cursor": run_id}
        changes["title"] = chat.title or titles.first_words(text or "")
        tx.execute(chats.update().where(chats.c.id == chat.id), changes)
        return run_id

    def _admit(self, person: Person, chat: Chat, labels: Labels) -> str:
        name = chat.model or self.catalogue.default
        return self.catalogue.admit(name, person.account, labels, picked=bool(chat.model)).name
