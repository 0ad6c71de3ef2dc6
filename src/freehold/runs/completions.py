"""Runs for clients that keep the conversation themselves and send all of it each time."""

import hashlib
from dataclasses import dataclass

import orjson
import sqlalchemy as sa

from freehold.errors import Invalid
from freehold.labels import Labels
from freehold.ledger.chain import Head
from freehold.ledger.events import Json, PromptBuilt, RunStarted
from freehold.models.prompted import plain_text
from freehold.runs.chats import Chat, Chats
from freehold.runs.decisions import Person
from freehold.runs.tables import chats as chat_table
from freehold.store.schema import new_id


@dataclass(frozen=True)
class Completion:
    #: An agent's name or a model's.
    name: str
    messages: list[Json]
    tools: list[Json]
    options: Json


def start(tx: sa.Connection, chats: Chats, person: Person, asked: Completion) -> str:
    if asked.name in chats.agents:
        return _with_agent(tx, chats, person, asked)
    labels = Labels(data_class="private")
    model = chats.catalogue.admit(asked.name, person.account, labels, picked=True)
    started = RunStarted(
        owner=person.account.id,
        origin=person.origin,
        model=model.name,
        model_picked=True,
        labels=labels,
        options=asked.options,
    )
    prompt = PromptBuilt(system="", tools=asked.tools, messages=asked.messages, unread=[])
    run_id = new_id()
    chats.journal.append(tx, Head(run_id), [started, prompt])
    return run_id


def remember(tx: sa.Connection, person: Person, asked: Completion, run_id: str, said: str) -> None:
    """Note the conversation as the client now holds it, so that its next turn finds this chat."""
    messages = [*asked.messages, {"role": "assistant", "content": said}]
    at_this_run = (chat_table.c.owner_id == person.account.id) & (chat_table.c.cursor == run_id)
    fingerprint = _fingerprint(person, asked.name, messages)
    tx.execute(chat_table.update().where(at_this_run).values(fingerprint=fingerprint))


def _with_agent(tx: sa.Connection, chats: Chats, person: Person, asked: Completion) -> str:
    *earlier, last = asked.messages
    if last["role"] != "user" or not plain_text(last.get("content")).strip():
        raise Invalid("messages: for an agent, the last message must be the user's, with text.")
    for message in asked.messages:
        parts = message.get("content")
        if isinstance(parts, list) and any(part["type"] != "text" for part in parts):
            raise Invalid("messages: an agent reads only text. Name a model to send it images.")
    options = {key: value for key, value in asked.options.items() if key != "tool_choice"}

    same = chat_table.c.fingerprint == _fingerprint(person, asked.name, earlier)
    # Two conversations that read alike cannot be told apart, so neither is continued.
    known = tx.execute(sa.select(chat_table).where(same).limit(2).with_for_update()).all()
    if len(known) == 1:
        text = plain_text(last["content"])
        return chats.start(tx, person, Chat.model_validate(known[0]), text, options=options)

    *history, question = _alternating(asked.messages)
    return chats.start(
        tx,
        person,
        chats.create(tx, person, asked.name, None, "private"),
        question["content"],
        history=history,
        untrusted=any(message["role"] == "tool" for message in earlier),
        options=options,
    )


def _alternating(messages: list[Json]) -> list[Json]:
    """Reduce a conversation to user and assistant in turn. The system message is the agent's."""
    turns: list[tuple[str, list[str]]] = []
    for message in messages:
        role = "assistant" if turns and message["role"] == "assistant" else "user"
        if text := plain_text(message.get("content")):
            if not turns or turns[-1][0] != role:
                turns.append((role, []))
            turns[-1][1].append(text)
    return [{"role": role, "content": "\n\n".join(texts)} for role, texts in turns]


def _fingerprint(person: Person, agent: str, messages: list[Json]) -> str:
    said = [(message["role"], plain_text(message.get("content")).strip()) for message in messages]
    return hashlib.sha256(orjson.dumps([person.account.id, agent, said])).hexdigest()
