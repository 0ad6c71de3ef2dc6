"""Read a branch of a chat, which is a run together with the runs that led to it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import assert_never

import orjson
import sqlalchemy as sa

from freehold.context.prompt import Prompt
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.models.apis.prompted import plain_text
from freehold.runs.tables import runs
from freehold.store.statement import Statement, given
from freehold.tools.builtin.history import History
from freehold.tools.builtin.stores import Remember
from freehold.tools.provenance import PROVENANCE_EVENTS, Provenance, leaves

#: How many runs back the owner's words count. Without a bound, calls would slow as a chat grew.
_PROVENANCE_RUNS = 50


def _walk(go_on: Callable[[sa.CTE], sa.ColumnElement[bool]]) -> Statement:
    columns = (runs.c.id, runs.c.parent_id, runs.c.builds_prompt)
    first = sa.select(*columns, sa.literal_column("1", sa.Integer).label("depth"))
    walked = first.where(runs.c.id == given("run")).cte(recursive=True)
    parents = sa.select(*columns, walked.c.depth + 1).where(runs.c.id == walked.c.parent_id)
    walked = walked.union_all(parents.where(go_on(walked)))
    return Statement(sa.select(walked.c.id).order_by(walked.c.depth.desc()))


_NEWEST = _walk(lambda walked: walked.c.depth < given("count"))
_SINCE_BUILT = _walk(lambda walked: ~walked.c.builds_prompt)


def newest_runs(tx: sa.Connection, run_id: str, count: int) -> Sequence[str]:
    """Return the ids of the last runs of the branch that ends at `run_id`, oldest first."""
    return _NEWEST.scalars(tx, run=run_id, count=count)


def runs_in_chat(tx: sa.Connection, chat_id: str) -> Sequence[str]:
    """Return the ids of the runs on all branches, oldest first, without titles and subagents."""
    query = sa.select(runs.c.id).filter_by(chat_id=chat_id, purpose=None)
    return tx.scalars(query.order_by(runs.c.id)).all()


def newest_leaf(tx: sa.Connection, chat_id: str, run_id: str) -> str:
    """Return the last run of the branch that takes the newest run at each fork below this one."""
    of_chat = sa.select(runs.c.parent_id, runs.c.id).filter_by(chat_id=chat_id, purpose=None)
    newest_child = {row.parent_id: row.id for row in tx.execute(of_chat.order_by(runs.c.id))}
    while run_id in newest_child:
        run_id = newest_child[run_id]
    return run_id


def prompt_after(tx: sa.Connection, run_id: str | None, events: Sequence[e.Event] = ()) -> Prompt:
    """Return the prompt as it is after the run `run_id`, and then after `events`.

    Reading stops at the latest run that built the prompt anew, so the cost follows what the model
    sees, and not the length of the saved chat.
    """
    earlier = _SINCE_BUILT.scalars(tx, run=run_id) if run_id else []
    bodies = [event.body for event in (*chain.read_many(tx, earlier), *events)]
    start = max((n for n, body in enumerate(bodies) if isinstance(body, e.PromptBuilt)), default=0)
    prompt = Prompt()
    for body in bodies[start:]:
        prompt.apply(body)
    return prompt


def saved_messages(tx: sa.Connection, run_id: str, last_runs: int = 1 << 30) -> list[str]:
    """Return the branch's messages as text, without calls that only repeat them or a memory."""
    messages, echoes = [], set()
    for event in chain.stream(tx, newest_runs(tx, run_id, last_runs)):
        match body := event.body:
            case e.RunStarted():
                messages += [f"{m['role']}: {plain_text(m['content'])}" for m in body.history]
                messages += [f"user: {body.text}"] if body.text else []
            case e.RunSteered():
                messages.append(f"user: {body.text}")
            case e.ModelReplied():
                echoes = {c.id for c in body.calls if c.name in (History.name, Remember.name)}
                kept = [call for call in body.calls if call.id not in echoes]
                calls = [f"{call.name} {_in_words(call.arguments)}" for call in kept]
                if said := "\n".join([body.text, *calls]).strip():
                    messages.append(f"assistant: {said}")
            case e.CallFinished() if body.call not in echoes:
                messages.append(f"tool: {body.text}")
            case e.RunEnded() if body.partial:
                messages.append(f"assistant: {body.partial}")
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
    return messages


def provenance_of(tx: sa.Connection, run_id: str) -> Provenance:
    """Return what the owner, the tools and the model have written lately on a run's branch."""
    events = chain.read_many(tx, newest_runs(tx, run_id, _PROVENANCE_RUNS), PROVENANCE_EVENTS)
    return Provenance(event.body for event in events)


def _in_words(arguments: str) -> str:
    """Return arguments without JSON's escapes, which would hide them from search and forgetting."""
    with suppress(ValueError, AttributeError, RecursionError):
        named = orjson.loads(arguments).items()
        return "; ".join(f"{name}: {' '.join(leaves(value))}" for name, value in named)
    return arguments
