"""A chat's tree of messages as turns. A turn is a question with one reply, and becomes a run."""

from collections.abc import Iterator
from dataclasses import dataclass

from freehold.chats import titles
from freehold.chats.open_webui.export import ExportedMessage
from freehold.chats.open_webui.steps import ExportedCall, Reasoning, question_of, steps_of
from freehold.errors import Invalid
from freehold.ledger import events as e
from freehold.models.apis.stream import new_call_id
from freehold.store.schema import now

EMPTY = "(Empty.)"


@dataclass(frozen=True, eq=False)
class Turn:
    parent: "Turn | None"
    #: The export's ids of its question and its reply.
    message_ids: tuple[str, ...]
    at: int
    model: str
    #: Here and in the answer, an image is still Markdown with a `data:` address.
    question: str
    answer: list[e.Body]


def turns_of(messages: dict[str, ExportedMessage]) -> list[Turn]:
    """Return the turns with parents before their children, and older siblings first."""
    turns: list[Turn] = []
    turn_of: dict[str | None, Turn] = {}
    for before, asked, reply in _pairs(messages):
        question, answer = (messages.get(key or "") for key in (asked, reply))
        seconds = next((m.timestamp for m in (answer, question) if m and m.timestamp), None)
        turn = Turn(
            parent=turn_of.get(before),
            message_ids=tuple(key for key in (asked, reply) if key),
            at=min(now(), int(seconds * 1000)) if seconds else now(),
            model=titles.first_words((answer and answer.model) or "unknown"),
            question=(question_of(question).strip() or EMPTY) if question else "(Go on.)",
            answer=list(_events_of(answer)),
        )
        turns.append(turn)
        # What follows a question directly belongs under the turn in which it has no reply.
        turn_of[reply or asked] = turn
    if len({key for turn in turns for key in turn.message_ids}) < len(messages):
        raise Invalid("its messages' parents form a loop")
    return turns


def _pairs(
    messages: dict[str, ExportedMessage],
) -> Iterator[tuple[str | None, str | None, str | None]]:
    """Yield the ids of the message before, a question and its reply."""
    children: dict[str | None, list[str]] = {}
    for key, message in sorted(messages.items(), key=lambda item: item[1].timestamp or 0):
        children.setdefault(message.parent if message.parent in messages else None, []).append(key)
    reached: list[str | None] = [None]
    for before in reached:
        for key in children.get(before, []):
            if messages[key].role != "user":
                if before is None or messages[before].role != "user":
                    yield before, None, key
            else:
                replies = [k for k in children.get(key, []) if messages[k].role != "user"]
                if len(replies) < len(children.get(key, [])) or not replies:
                    yield before, key, None
                yield from ((before, key, reply) for reply in replies)
            reached.append(key)


def _events_of(message: ExportedMessage | None) -> Iterator[e.Body]:
    if message is None:
        yield e.RunEnded(state="cancelled")
        return
    texts: list[str] = []
    thoughts: list[str] = []
    for step in steps_of(message):
        match step:
            case str():
                texts.append(step)
            case Reasoning():
                thoughts.append(step.text)
            case ExportedCall():
                call = e.ProposedCall(id=new_call_id(), name=step.name, arguments=step.arguments)
                yield e.ModelReplied(text=_joined(texts), reasoning=_joined(thoughts), calls=[call])
                status: e.CallStatus = "skipped" if step.result is None else "ok"
                result = step.result or "(No result.)"
                yield e.CallFinished(call=call.id, status=status, text=result)
                texts, thoughts = [], []
    text, reasoning = _joined(texts), _joined(thoughts)
    if text or reasoning:
        yield e.ModelReplied(text=text, reasoning=reasoning)
    if error := message.error:
        cause = error.get("content") if isinstance(error, dict) else error
        yield e.RunEnded(state="failed", error=str(cause))
    else:
        yield e.RunEnded(state="done", answer=text)


def _joined(parts: list[str]) -> str:
    # Spaces at the start of a line can make it code, so those stay.
    return "\n\n".join(part.strip("\r\n").rstrip() for part in parts if part.strip())
