"""Keep the status tables in step with the ledger, or make them again from it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, assert_never

import sqlalchemy as sa

from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.runs import restored
from freehold.runs.state import state_after
from freehold.runs.tables import USAGE, decisions, passages, runs
from freehold.store.statement import Statement, given
from freehold.store.text import fold

_ADD, _ADD_PASSAGE = Statement(runs.insert()), Statement(passages.insert())
_CHANGE = Statement(
    runs.update()
    .where(runs.c.id == given("run"))
    .values({name: runs.c[name] + given(f"more_{name}") for name in USAGE})
)


def project(tx: sa.Connection, events: Sequence[e.Event]) -> None:
    """Update the status tables with new events, which must all be of one run."""
    changes: dict[str, Any] = {}
    used = Counter[str]()
    for event in events:
        changes |= _status(event) | _meter(event.body)
        used.update(_usage(event.body))
        match body := event.body:
            case e.RunStarted():
                _ADD.run(tx, **_new_row(event, body) | changes)
                changes.clear()
            case e.HandedOver():
                changes["agent"] = body.agent
            case e.ModelRouted():
                changes["model"] = body.model
            case e.PromptBuilt():
                changes["builds_prompt"] = True
            case e.RunEnded():
                ending = body.model_dump(include={"answer", "error", "truncated", "halted"})
                changes["ending"] = ending | {"concluded": body.conclusion is not None}
            case e.DecisionOpened():
                row = {"id": body.id, "run_id": event.run_id, "details": body.model_dump()}
                tx.execute(decisions.insert(), row | {"pending": True})
            case e.DecisionSettled():
                tx.execute(decisions.update().where(decisions.c.id == body.id), {"pending": False})
            case e.RunRestored():
                restored.add_warning(tx, body)
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
        _index(tx, event)
    if changes or used:
        more = {f"more_{name}": used[name] for name in USAGE}
        _CHANGE.run(tx, run=events[0].run_id, **changes, **more)


def _status(event: e.Event) -> dict[str, Any]:
    body, changes = event.body, dict[str, Any]()
    if state := state_after(body):
        changes |= {"state": state, "activity": None, "deferred": None}
    if isinstance(body, e.RunWaiting) and body.for_children:
        changes["activity"] = "waiting for a subagent"
    elif isinstance(body, e.RunWaiting) and body.deferred:
        changes["deferred"] = body.deferred
    elif state in ("waiting", "done", "failed") or isinstance(body, e.ChildAsked):
        changes["rested_at"] = event.at
    if labels := e.labels_in(body):
        changes["labels"] = labels.model_dump()
    return changes


def _index(tx: sa.Connection, event: e.Event) -> None:
    if isinstance(event.body, e.RunStarted | e.RunSteered | e.ModelReplied) and event.body.text:
        _ADD_PASSAGE.run(tx, run_id=event.run_id, seq=event.seq, folded=fold(event.body.text))
    elif isinstance(event.body, e.ReplyCorrected):
        # A search should not find a withdrawn reply.
        replies = chain.read_many(tx, [event.run_id], [e.ModelReplied])
        latest = max((reply.seq for reply in replies if reply.seq < event.seq), default=0)
        tx.execute(passages.delete().filter_by(run_id=event.run_id, seq=latest))


def _meter(body: e.Body) -> dict[str, Any]:
    match body:
        case e.ModelRequested():
            sizes = {"meter_window": body.window, "meter_estimated": body.tokens}
            unknown = {"meter_counted": None, "meter_cached": None}
            return sizes | unknown | {"activity": "waiting for the model"}
        case e.ModelReplied():
            counts = {"meter_counted": body.prompt_tokens, "meter_cached": body.cached_tokens}
            return counts | {"activity": None}
        case e.AsideRequested(purpose="summary"):
            return {"activity": "summarising the chat"}
    return {}


def _usage(body: e.Body) -> dict[str, int]:
    if isinstance(body, e.Requested):
        return {"model_calls": 1}
    return {name: n for name, n in body.usage.items() if n} if isinstance(body, e.Spent) else {}


def _new_row(event: e.Event, started: e.RunStarted) -> dict[str, Any]:
    return {
        "id": event.run_id,
        "owner_id": started.owner,
        "chat_id": started.chat,
        "parent_id": started.parent,
        "agent": started.agent,
        "model": started.model,
        "purpose": started.purpose,
        "request_id": started.request,
        "root_id": started.root,
        "delegator_id": started.delegator,
        "background": started.needs.latency == "background",
        "builds_prompt": False,
        "labels": started.labels.model_dump(),
        "created_at": event.at,
    }


def rebuild(tx: sa.Connection) -> int:
    tx.execute(passages.delete())
    tx.execute(decisions.delete())
    tx.execute(runs.delete())
    run_ids = chain.readable_runs(tx)
    for run_id in run_ids:
        project(tx, chain.read(tx, run_id))
    return len(run_ids)
