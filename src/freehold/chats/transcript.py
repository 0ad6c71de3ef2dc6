"""Turn the events of runs into the messages that a person reads."""

import itertools
import json
from collections.abc import Sequence
from functools import partial
from typing import Literal, assert_never

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.chats.changes import RunChange, changes_of, with_subagents
from freehold.chats.queries import Chat, get_chat
from freehold.chats.service import labels_of
from freehold.chats.sources import Source, describe_omissions, sources_of
from freehold.errors import NotFound
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.library.filetypes import media_type_of
from freehold.memory import records
from freehold.memory.quotes import FORGOTTEN, fill
from freehold.runs import branch, status
from freehold.runs.live import Progress
from freehold.runs.status import Meter, Run
from freehold.store.schema import Page

RUNS_PER_PAGE = 20

#: Why a reply was not accepted, in words for the person, by the reason in the ledger.
WITHDRAWALS = {
    "empty": "It was empty.",
    "markup": "It was a garbled attempt to use a tool.",
    "unfinished": "It left part of the request undone.",
    "gave up": "It gave up too early.",
    "false claim": "It claimed something that had not been done.",
}


class TranscriptCall(BaseModel):
    id: str
    tool: str
    #: The arguments as the model wrote them, which is not always valid JSON.
    arguments: str
    status: e.CallStatus | Literal["proposed", "waiting", "running"] = "proposed"
    result: str | None = None
    #: The run of the subagent or reviewer that it started.
    child: str | None = None
    #: The memory that it saved or proposed.
    memory: str | None = None
    #: Freehold made the call itself, without asking the model.
    planned: bool = False


class Message(BaseModel):
    run_id: str
    #: For the model's messages, the `turn` under which their tokens were streamed.
    seq: int
    role: Literal["user", "assistant"]
    text: str
    reasoning: str = ""
    calls: list[TranscriptCall] = []
    files: list[e.Attachment] = []
    #: For a person's message: the memories, by id, and the skills that came with it.
    recalled: dict[str, str] = {}
    skills: list[str] = []
    #: For an answer: the pages that its run fetched, and any other address that it names.
    sources: list[Source] = []
    #: From this reply on, the model saw a summary in place of the earlier messages.
    after_compaction: bool = False
    #: Why this reply was not accepted. Its text is then no part of the answer.
    withdrawn: str | None = None
    #: The fields from here on are set on a run's last reply. `changes` is set once it has ended.
    changes: list[RunChange] | None = None
    #: The model's latest plan.
    plan: list[e.PlanStep] = []
    #: The run had a picture, and its model cannot see pictures.
    picture_unseen: bool = False
    #: Once the run has ended, a sentence for each file of which something could not be read.
    not_read: list[str] = []


class RunWithMessages(Run):
    messages: list[Message]
    progress: Progress | None = None


class LabelledChat(Chat):
    messages: Page[Message]
    context: Meter
    #: The runs to which those messages belong.
    runs: list[Run]
    #: The labels of the chat's next run. Files or its project can raise them above `data_class`.
    labels: Labels


def run_with_messages(tx: sa.Connection, owner_id: str, run_id: str) -> RunWithMessages:
    run = status.get_run(tx, owner_id, run_id)
    return RunWithMessages(**dict(run), messages=messages_of(tx, chain.read(tx, run_id)))


def chat_with_messages(
    tx: sa.Connection, owner_id: str, chat_id: str, cursor: str | None
) -> LabelledChat:
    chat = get_chat(tx, owner_id, chat_id)
    last = cursor or chat.head_id
    if cursor and status.get_run(tx, owner_id, cursor).chat_id != chat_id:
        raise NotFound("The cursor is not from this chat.")
    run_ids = branch.newest_runs(tx, last, RUNS_PER_PAGE) if last else []
    runs = status.get_runs(tx, owner_id, run_ids)
    messages = messages_of(tx, chain.read_many(tx, run_ids))
    context = next((run.context for run in reversed(runs) if run.context.tokens), Meter())
    page = Page[Message](items=messages, next=runs[0].parent_id if runs else None)
    labels = labels_of(tx, owner_id, chat)
    return LabelledChat(**dict(chat), messages=page, runs=runs, context=context, labels=labels)


def messages_of(tx: sa.Connection, events: Sequence[e.Event]) -> list[Message]:
    messages, call_id = _messages(events), ""
    for event in events:
        said = (m for m in reversed(messages) if m.run_id == event.run_id and m.seq < event.seq)
        match body := event.body:
            case e.CallFinished():
                call_id = body.call
            case e.SkillLoaded() if body.note:
                next(m for m in said if m.role == "user").skills += [body.name]
            case e.ContextPacked() if body.note:
                next(m for m in said if m.role == "user").recalled |= _texts(tx, body.memories)
            case e.ContextPacked() | e.Remembered():
                call = next(call for m in said for call in m.calls if call.id == call_id)
                shown = body.beside if isinstance(body, e.Remembered) else body.memories
                call.result = fill(call.result, _texts(tx, shown))
                call.memory = body.memory if isinstance(body, e.Remembered) else None
    last = {message.run_id: message for message in messages if message.role == "assistant"}
    for run_id, sources in sources_of(events).items():
        last[run_id].sources = sources
    for run_id, of_run in itertools.groupby(events, lambda event: event.run_id):
        if run_id in last:
            _add_run_summary(tx, last[run_id], list(of_run))
    return messages


def _add_run_summary(tx: sa.Connection, last: Message, events: Sequence[e.Event]) -> None:
    """Add what concerns a whole run to its last reply."""
    tools, has_picture = dict[str, str](), False
    for event in events:
        match body := event.body:
            case e.RunStarted() | e.RunSteered():
                types = (file.media_type or media_type_of(file.path) for file in body.files)
                has_picture |= any(
                    kind.startswith("image/") and "svg" not in kind for kind in types
                )
            case e.CallJudged():
                tools[body.call] = body.tool
            # A picture that the run made is for the person, and the model need not see it.
            case e.CallFinished(image=str()) if tools.get(body.call) not in ("deck", "image"):
                has_picture = True
            case e.PicturesRead() if body.not_read:
                has_picture = True
            case e.ModelRequested():
                last.picture_unseen = has_picture and not body.dialect.images
            case e.PlanWritten():
                last.plan = body.steps
            case e.RunEnded():
                family = with_subagents(tx, events)
                last.changes = changes_of(tx, family)
                last.not_read = describe_omissions(family)


def _texts(tx: sa.Connection, ids: Sequence[str]) -> dict[str, str]:
    return dict.fromkeys(ids, FORGOTTEN) | records.texts_of(tx, ids)


def _messages(events: Sequence[e.Event]) -> list[Message]:
    messages: list[Message] = []
    calls: dict[str, TranscriptCall] = {}
    reply: Message | None = None
    turn, compacted = 0, False
    for event in events:
        said = partial(Message, run_id=event.run_id, seq=event.seq, role="assistant")
        match body := event.body:
            case e.RunStarted(text=str(text)) | e.RunSteered(text=text):
                if isinstance(body, e.RunStarted):
                    turn, reply = 0, None
                messages.append(said(role="user", text=text, files=body.files))
            case e.PromptBuilt(reason="compaction"):
                compacted = True
            case e.ModelRequested() | e.RunImported():
                turn = event.seq
            case e.ModelReplied():
                calls = {proposed.id: _call(proposed) for proposed in body.calls}
                reply = said(seq=turn or event.seq, text=body.text, reasoning=body.reasoning)
                reply.calls = list(calls.values())
                reply.after_compaction, compacted = compacted, False
                messages.append(reply)
                turn = 0
            case e.ReplyCorrected() if reply:
                reply.withdrawn = WITHDRAWALS.get(body.reason, "It was not accepted.")
            case e.RunEnded(answer=str(answer)) if body.conclusion or (reply and reply.withdrawn):
                messages.append(said(text=answer))
            case e.RunEnded() if body.partial:
                messages.append(said(seq=turn or event.seq, text=body.partial))
            case _:
                _update(calls, body)
    order = {run_id: n for n, run_id in enumerate(dict.fromkeys(m.run_id for m in messages))}
    # A steering message goes after the reply that was being written when it came.
    return sorted(messages, key=lambda message: (order[message.run_id], message.seq))


def _call(proposed: e.ProposedCall) -> TranscriptCall:
    return TranscriptCall(
        id=proposed.id,
        tool=proposed.name,
        arguments=proposed.arguments,
        planned=proposed.id.startswith(e.PLANNED),
    )


def _update(calls: dict[str, TranscriptCall], body: e.Body) -> None:
    """Apply an event to the call of the latest reply that it is about, if it is about one."""
    match body:
        case e.CallJudged() if body.tool != calls[body.call].tool:
            calls[body.call].tool = body.tool
            calls[body.call].arguments = json.dumps(body.arguments, ensure_ascii=False)
        case e.CallDelegated() if body.child:
            calls[body.call].child = body.child
        case e.DecisionOpened() | e.CallPostponed() if body.call:
            calls[body.call].status = "waiting"
        case e.CallStarted():
            calls[body.call].status = "running"
        case e.CallFinished():
            calls[body.call].status, calls[body.call].result = body.status, body.text
        case _ if not isinstance(body, e.KnownEvent):
            assert_never(body)
