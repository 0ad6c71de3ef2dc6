"""A branch: a run and its ancestors."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import orjson
import sqlalchemy as sa

from freehold.context.prompt import Prompt
from freehold.ledger import chain
from freehold.ledger.events import (
    CallFinished,
    Event,
    ModelReplied,
    PromptBuilt,
    RunEnded,
    RunStarted,
    RunSteered,
)
from freehold.models.apis.prompted import plain_text
from freehold.runs.tables import runs
from freehold.store.statement import Statement, given
from freehold.tools.builtin.history import History
from freehold.tools.builtin.stores import Remember
from freehold.tools.provenance import TELLING, Provenance, leaves

#: How far back the owner's words count. With no bound, a call would cost more as a chat grew.
HEARD_RUNS = 50

_BATCH = 500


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
    """The last runs of the branch that ends at `run_id`, oldest first."""
    return _NEWEST.scalars(tx, run=run_id, count=count)


def newest_leaf(tx: sa.Connection, chat_id: str, run_id: str) -> str:
    """The end of the branch that takes the latest turn at each fork below a run."""
    of_chat = sa.select(runs.c.parent_id, runs.c.id).filter_by(chat_id=chat_id, purpose=None)
    newest_child = {row.parent_id: row.id for row in tx.execute(of_chat.order_by(runs.c.id))}
    while run_id in newest_child:
        run_id = newest_child[run_id]
    return run_id


def prompt_after(tx: sa.Connection, run_id: str | None, events: Sequence[Event] = ()) -> Prompt:
    """The prompt once `run_id` is over and `events` have followed it.

    Reading stops at the latest run that built the prompt anew, so the cost follows what the
    model sees, and not the length of the saved chat.
    """
    earlier = _SINCE_BUILT.scalars(tx, run=run_id) if run_id else []
    bodies = [event.body for event in (*chain.read_many(tx, earlier), *events)]
    start = max((n for n, body in enumerate(bodies) if isinstance(body, PromptBuilt)), default=0)
    prompt = Prompt()
    for body in bodies[start:]:
        prompt.apply(body)
    return prompt


def saved_messages(tx: sa.Connection, run_id: str, last_runs: int = 1 << 30) -> list[str]:
    """Every message of the branch, but for calls that only echo the rest, or a memory."""
    run_ids, messages, echoes = newest_runs(tx, run_id, last_runs), [], set()
    for start in range(0, len(run_ids), _BATCH):
        for event in chain.read_many(tx, run_ids[start : start + _BATCH]):
            match body := event.body:
                case RunStarted():
                    messages += [f"{m['role']}: {plain_text(m['content'])}" for m in body.history]
                    messages += [f"user: {body.text}"] if body.text else []
                case RunSteered():
                    messages.append(f"user: {body.text}")
                case ModelReplied():
                    echoes = {c.id for c in body.calls if c.name in (History.name, Remember.name)}
                    calls = [
                        f"{c.name} {_in_words(c.arguments)}"
                        for c in body.calls
                        if c.id not in echoes
                    ]
                    if said := "\n".join([body.text, *calls]).strip():
                        messages.append(f"assistant: {said}")
                case CallFinished() if body.call not in echoes:
                    messages.append(f"tool: {body.text}")
                case RunEnded() if body.partial:
                    messages.append(f"assistant: {body.partial}")
    return messages


def heard(tx: sa.Connection, run_id: str) -> Provenance:
    events = chain.read_many(tx, newest_runs(tx, run_id, HEARD_RUNS), TELLING)
    return Provenance(event.body for event in events)


def _in_words(arguments: str) -> str:
    """Without JSON's escapes, behind which a search or a forgotten text would miss it."""
    with suppress(ValueError, AttributeError, RecursionError):
        named = orjson.loads(arguments).items()
        return "; ".join(f"{name}: {' '.join(leaves(value))}" for name, value in named)
    return arguments
