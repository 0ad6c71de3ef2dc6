"""Runs for clients that keep the conversation themselves and send all of it each time."""

import hashlib
from dataclasses import dataclass

import orjson
import sqlalchemy as sa

from freehold.chats.queries import get_chat
from freehold.chats.service import Chats
from freehold.errors import Forbidden, Invalid, Unavailable
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.chain import Head
from freehold.ledger.events import Dialect, Json, MemoryMode, PromptBuilt, RunStarted
from freehold.models.apis.prompted import plain_text
from freehold.models.apis.request import Request, content_of, images_in
from freehold.models.routing import RouteRequest
from freehold.needs import Needs
from freehold.runs import status
from freehold.runs.decisions import Principal
from freehold.runs.tables import conversations
from freehold.store.schema import new_id


@dataclass(frozen=True)
class Completion:
    #: The name of an agent or of a model.
    name: str
    messages: list[Json]
    tools: list[Json]
    #: They have the names of Chat Completions. `think` switches the model's thinking on or off.
    options: Json
    memory: MemoryMode
    needs: Needs
    #: Whether a message of the user's holds a file, a document or a tool's result.
    has_outside_text: bool = False


def start(tx: sa.Connection, chats: Chats, person: Principal, asked: Completion) -> str:
    if chats.is_an_agent(asked.name):
        return _with_agent(tx, chats, person, asked)
    labels = Labels(data_class="private")
    model = chats.catalogue.admit(asked.name, person.account, labels, picked=True)
    route = chats.catalogue.route(RouteRequest(person.account, "private", asked.needs, model.name))
    if route.outcome != "use":
        raise (Unavailable if route.outcome == "defer" else Forbidden)(route.reason)
    started = RunStarted(
        owner=person.account.id,
        origin=person.origin,
        model=model.name,
        model_picked=True,
        labels=labels,
        options=asked.options,
        needs=asked.needs,
    )
    prompt = PromptBuilt(system="", tools=asked.tools, messages=asked.messages)
    run_id = new_id()
    chats.journal.append(tx, Head(run_id), [started, prompt])
    return run_id


async def count_tokens(chats: Chats, person: Principal, asked: Completion) -> int:
    """Return the size of a prompt. No model is loaded for it, and nothing is sent to the cloud."""
    if chats.is_an_agent(asked.name):
        return Request(asked.messages, [], {}, Dialect()).estimate
    labels = Labels(data_class="private")
    model = chats.catalogue.admit(asked.name, person.account, labels, picked=True)
    if model.location != "local" or (endpoint := model.endpoint) is None:
        return Request(asked.messages, asked.tools, {}, Dialect()).estimate
    await endpoint.connect()
    request = endpoint.request(asked.messages, asked.tools, {}, person.account.id)
    return await endpoint.count(request) or request.estimate


def remember(
    tx: sa.Connection, person: Principal, asked: Completion, run_id: str, said: str
) -> None:
    """Note the conversation as the client now holds it, so that its next turn finds this run."""
    status.get_run(tx, person.account.id, run_id)
    messages = [*asked.messages, {"role": "assistant", "content": said}]
    row = {"run_id": run_id, "fingerprint": _fingerprint(person, asked.name, messages)}
    if not tx.execute(sa.select(conversations).filter_by(**row)).first():
        tx.execute(conversations.insert(), row)


def joined_at(tx: sa.Connection, run_id: str) -> int:
    """Return the `seq` of a client's last message to a run. It has all the text before that."""
    spoken = (e for e in chain.read(tx, run_id) if getattr(e.body, "origin", None) == "openai")
    return max((event.seq for event in spoken), default=0)


def _with_agent(tx: sa.Connection, chats: Chats, person: Principal, asked: Completion) -> str:
    *earlier, last = asked.messages
    text, images = _text(last), _images(last)
    if last["role"] != "user" or not text.strip():
        raise Invalid("messages: for an agent, the last message must be the user's, and not empty.")
    options = {key: value for key, value in asked.options.items() if key != "tool_choice"}
    request: Json = {"options": options, "memory": asked.memory}

    is_untrusted = asked.has_outside_text or any(message["role"] == "tool" for message in earlier)
    source = "tool results or documents that the client sent"
    read = Labels.of_untrusted(source if is_untrusted else None)
    if known := _latest_match(tx, person, asked.name, earlier):
        chat = get_chat(tx, person.account.id, known.chat_id or "", lock=True)
        head = chats.journal.lock(tx, chat.head_id or known.id)[1]
        if head.ended:
            request |= {"text": text, "images": images}
            return chats.start(tx, person, chat, known.id, read, **request)
        # A run in progress can be sent only text, which brings no labels with it.
        if head.id == known.id and not images and head.labels.covers(read):
            return chats.send(tx, person, chat.id, text)
        read |= chats.labels(tx, person, chat)  # Another branch is at work in that chat.

    *history, question = _alternating(asked.messages)
    request |= {"text": _text(question), "images": _images(question), "history": history}
    chat = chats.create(tx, person, asked.name, None, "private", needs=asked.needs.model_dump())
    return chats.start(tx, person, chat, None, read, **request)


def _latest_match(
    tx: sa.Connection, person: Principal, agent: str, messages: list[Json]
) -> status.Run | None:
    same = conversations.c.fingerprint == _fingerprint(person, agent, messages)
    run_id = tx.scalar(sa.select(sa.func.max(conversations.c.run_id)).where(same))
    return status.get_run(tx, person.account.id, run_id) if run_id else None


def _alternating(messages: list[Json]) -> list[Json]:
    """Reduce a conversation to user and assistant in turn. The system message is the agent's."""
    turns: list[tuple[str, list[Json]]] = []
    for message in messages:
        role = "assistant" if turns and message["role"] == "assistant" else "user"
        if _text(message):
            if not turns or turns[-1][0] != role:
                turns.append((role, []))
            turns[-1][1].append(message)
    merged = []
    for role, said in turns:
        images = [image for message in said for image in _images(message)]
        merged.append({"role": role, "content": content_of("\n\n".join(map(_text, said)), images)})
    return merged


def _text(message: Json) -> str:
    return plain_text(message.get("content")) or ("(An image.)" if _images(message) else "")


def _images(message: Json) -> list[str]:
    return images_in(message) if message["role"] == "user" else []


def _fingerprint(person: Principal, agent: str, messages: list[Json]) -> str:
    said = [(message["role"], _text(message).strip(), _images(message)) for message in messages]
    return hashlib.sha256(orjson.dumps([person.account.id, agent, said])).hexdigest()
