"""A branch: a run and its ancestors."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from freehold.context.prompt import Prompt
from freehold.ledger import chain
from freehold.ledger.events import Event
from freehold.runs.tables import runs


def newest_runs(tx: sa.Connection, run_id: str, count: int) -> Sequence[str]:
    """The last runs of the branch that ends at `run_id`, oldest first."""
    return _walk(tx, run_id, lambda walked: walked.c.depth < count)


def prompt_after(tx: sa.Connection, run_id: str | None, events: Sequence[Event] = ()) -> Prompt:
    """The prompt once `run_id` is over and `events` have followed it.

    Reading stops at the latest run that built the prompt anew, so the cost follows what the
    model sees, and not the length of the saved chat.
    """
    earlier = _walk(tx, run_id, lambda walked: ~walked.c.builds_prompt) if run_id else []
    prompt = Prompt()
    for event in (*chain.read_many(tx, earlier), *events):
        prompt.apply(event.body)
    return prompt


def _walk(
    tx: sa.Connection, run_id: str, go_on: Callable[[sa.CTE], sa.ColumnElement[bool]]
) -> Sequence[str]:
    columns = (runs.c.id, runs.c.parent_id, runs.c.builds_prompt)
    first = sa.select(*columns, sa.literal_column("1", sa.Integer).label("depth")).where(
        runs.c.id == run_id
    )
    walked = first.cte(recursive=True)
    parents = sa.select(*columns, walked.c.depth + 1).where(runs.c.id == walked.c.parent_id)
    walked = walked.union_all(parents.where(go_on(walked)))
    return tx.scalars(sa.select(walked.c.id).order_by(walked.c.depth.desc())).all()
