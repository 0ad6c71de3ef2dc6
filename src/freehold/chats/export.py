"""Export a chat as JSON or as Markdown."""

from collections.abc import Iterator

import orjson
import sqlalchemy as sa

from freehold.chats import transcript
from freehold.chats.queries import Chat
from freehold.ledger import chain
from freehold.runs import branch


def as_json(tx: sa.Connection, owner_id: str, chat: Chat) -> bytes:
    """Return the chat with all its branches."""
    runs = (transcript.run_with_messages(tx, owner_id, r) for r in branch.runs_in_chat(tx, chat.id))
    whole = [run.model_dump(mode="json", exclude={"progress"}) for run in runs]
    return orjson.dumps(chat.model_dump(mode="json") | {"runs": whole}, option=orjson.OPT_INDENT_2)


def as_markdown(tx: sa.Connection, owner_id: str, chat: Chat) -> bytes:
    """Return the branch that the chat currently shows."""
    run_ids = branch.newest_runs(tx, chat.head_id, 1 << 30) if chat.head_id else []
    messages = (m for run_id in run_ids for m in transcript.messages_of(tx, chain.read(tx, run_id)))
    parts = [f"# {chat.title}", *(part for message in messages for part in _parts(message))]
    return "\n\n".join(parts).encode() + b"\n"


def _parts(message: transcript.Message) -> Iterator[str]:
    yield "## You" if message.role == "user" else "## Freehold"
    if message.withdrawn:
        yield f"*A reply was withdrawn. {message.withdrawn}*"
    elif message.text:
        yield message.text
    for file in message.files:
        yield f"Attached: {file.name}"
    for call in message.calls:
        told = f"{call.tool} {call.arguments}\n{call.result or call.status}"
        yield "\n".join(f"    {line}" for line in told.splitlines())
    yield from message.not_read
    if message.changes:
        yield "\n".join(f"- {change.label} {change.name}".strip() for change in message.changes)
