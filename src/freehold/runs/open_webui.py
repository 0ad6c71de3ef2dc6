"""Bring in Open WebUI's chat export, with its branches."""

import codecs
import re
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO, Literal

import ijson
import sqlalchemy as sa
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from freehold.agents import SUPERVISOR
from freehold.errors import Invalid, describe
from freehold.labels import Labels
from freehold.ledger import events as e
from freehold.ledger.chain import Head, Ledger
from freehold.models.stream import new_call_id
from freehold.runs import branch, titles
from freehold.runs.projection import project
from freehold.runs.tables import chats
from freehold.store.database import Database
from freehold.store.schema import new_id, now

_LABELS = Labels(data_class="private") | Labels.having_read("a chat imported from Open WebUI")
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_NOT_AN_EXPORT = "This is not a chat export of Open WebUI, which is a JSON list in UTF-8"


def _joined(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return content or ""


Text = Annotated[str, BeforeValidator(_joined)]


class _Item(BaseModel):
    type: str
    content: Text = ""
    output: Text = ""
    call_id: str | None = None
    name: str = ""
    arguments: str = "{}"


class _Message(BaseModel):
    parent: str | None = Field(None, alias="parentId")
    role: Literal["user", "assistant", "system"] = "assistant"
    content: Text = ""
    model: str | None = None
    timestamp: float | None = Field(None, ge=0, lt=1e14)
    output: list[_Item] | None = None
    error: Any = None
    files: list[dict[str, Any]] | None = None


class _History(BaseModel):
    messages: dict[str, _Message]
    current: str | None = Field(None, alias="currentId")


class _Contents(BaseModel):
    history: _History


class _Chat(BaseModel):
    id: str = Field(min_length=1, max_length=200, pattern=r"^[ -~]+$")
    title: str | None = None
    archived: bool | None = None
    pinned: bool | None = None
    chat: _Contents


class Report(BaseModel):
    imported: int = 0
    skipped: int = 0
    problems: list[str] = []


def import_chats(database: Database, ledger: Ledger, owner_id: str, export: BinaryIO) -> Report:
    """Each chat is one transaction, so an import that is cut off can be run again."""
    report = Report()
    for number, raw in enumerate(_items(export), 1):
        try:
            chat = _Chat.model_validate(raw)
            with database.writing() as tx:
                added = _import(tx, ledger, owner_id, chat)
            report.imported += added
            report.skipped += not added
        except (ValueError, RecursionError, Invalid) as error:
            cause = describe(error.errors()) if isinstance(error, ValidationError) else error
            report.problems += [f"Chat {number} was left out: {cause}."] * (
                len(report.problems) < 100
            )
    return report


class _Mended:
    """Where JavaScript cut a text in the middle of an emoji, it wrote an escape for half of one."""

    def __init__(self, export: BinaryIO) -> None:
        self._export = export

    def read(self, size: int) -> bytes:
        block = self._export.read(size)
        # End clear of any escape, so that none is cut in two.
        while size and b"\\" in block[-12:] and (more := self._export.read(4096)):
            block += more
        return _ESCAPE.sub(lambda found: found[1] or b"\\ufffd", block)


def _items(export: BinaryIO) -> Iterator[Any]:
    start = len(codecs.BOM_UTF8) * export.read(3).startswith(codecs.BOM_UTF8)
    export.seek(start)
    if not export.read(4096).lstrip().startswith(b"["):
        raise Invalid(f"{_NOT_AN_EXPORT}.")
    export.seek(start)
    try:
        yield from ijson.items(_Mended(export), "item")
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise Invalid(f"{_NOT_AN_EXPORT}: {cause}. The chats before that point came in.") from error


def _import(tx: sa.Connection, ledger: Ledger, owner_id: str, source: _Chat) -> bool:
    known = {"owner_id": owner_id, "imported_as": f"open-webui:{source.id}"}
    if tx.scalar(sa.select(chats.c.id).filter_by(**known)):
        return False
    history, chat_id, run_of, latest = source.chat.history, new_id(), dict[str | None, str](), ""
    for after, asked, reply in _turns(history.messages):
        question, answer = (history.messages.get(key or "") for key in (asked, reply))
        seconds = next((m.timestamp for m in (answer, question) if m and m.timestamp), None)
        at = min(now(), int(seconds * 1000) if seconds else now())
        latest = new_id(at=at, after=latest)
        started = e.RunStarted(
            owner=owner_id,
            origin="import",
            chat=chat_id,
            parent=run_of.get(after),
            agent=SUPERVISOR,
            model=titles.first_words((answer and answer.model) or "unknown"),
            labels=_LABELS,
            text=_asked(question),
        )
        project(
            tx, ledger.append(tx, Head(latest), [started, e.RunImported(), *_answered(answer)], at)
        )
        run_of |= {key: latest for key in (asked, reply) if key}
    if len(run_of) < len(history.messages):
        raise Invalid("its messages' parents form a loop")
    head = run_of.get(history.current, latest)
    row = known | {"id": chat_id, "origin": "import", "agent": SUPERVISOR, "data_class": "private"}
    row |= {"title": titles.first_words(source.title or "", 200), "cursor": latest or chat_id}
    marks = {"pinned": bool(source.pinned), "archived": bool(source.archived), "seen_at": now()}
    tx.execute(
        chats.insert(),
        {**row, **marks, "head_id": (head and branch.newest_leaf(tx, chat_id, head)) or None},
    )
    return True


def _turns(messages: dict[str, _Message]) -> Iterator[tuple[str | None, str | None, str | None]]:
    """Yield (the message before, a question, its reply), parents first. A run is one such pair."""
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


def _asked(message: _Message | None) -> str:
    if message is None:
        return "(Go on.)"
    names = [file.get("name") or "a file" for file in message.files or []]
    notes = [f"[Attached in Open WebUI, and not in its export: {name}]" for name in names]
    return "\n\n".join([message.content, *notes]).strip() or "(Empty.)"


def _answered(message: _Message | None) -> Iterator[e.Body]:
    if message is None:
        yield e.RunEnded(state="cancelled")
        return
    items = message.output or []
    results = {item.call_id: item.output for item in items if item.type == "function_call_output"}
    text = reasoning = ""
    for item in items:
        text += item.content if item.type == "message" else ""
        reasoning += item.content if item.type == "reasoning" else ""
        if item.type == "function_call":
            call = e.ProposedCall(id=new_call_id(), name=item.name, arguments=item.arguments)
            yield e.ModelReplied(text=text, reasoning=reasoning, calls=[call])
            result = results.get(item.call_id)
            yield e.CallFinished(
                call=call.id,
                status="skipped" if result is None else "ok",
                text=result or "(No result.)",
            )
            text = reasoning = ""
    if all(item.type != "message" for item in items):
        text = message.content
    if text or reasoning:
        yield e.ModelReplied(text=text, reasoning=reasoning)
    if error := message.error:
        yield e.RunEnded(
            state="failed", error=str(error.get("content") if isinstance(error, dict) else error)
        )
    else:
        yield e.RunEnded(state="done", answer=text)
