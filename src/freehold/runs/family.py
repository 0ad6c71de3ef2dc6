"""A run and the children that it delegates to. They share a workspace, and so their labels."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

import sqlalchemy as sa

from freehold.errors import Forbidden
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger.events import CallStarted, RunStarted
from freehold.runs.tables import UNFINISHED, runs
from freehold.settings import SubagentSettings

#: The children that a model asks for, and that the limits on subagents bound.
HELPERS = ("subagent", "specialist")


@dataclass(frozen=True)
class Family:
    labels: Labels
    #: The number of subagents at every depth, and what they have used together.
    subagents: int
    steps: int
    tokens: int

    def check_budget(self, limits: SubagentSettings) -> None:
        for name in ("steps", "tokens"):
            if getattr(self, name) >= (most := getattr(limits, name)):
                raise Forbidden(f"This request's subagents have used their {most} {name}.")


def includes(root_id: str) -> sa.ColumnElement[bool]:
    return (runs.c.id == root_id) | (runs.c.root_id == root_id)


def read(tx: sa.Connection, root_id: str) -> Family:
    rows = tx.execute(sa.select(runs).where(includes(root_id))).all()
    subagents = [row for row in rows if row.purpose in HELPERS]
    return Family(
        labels=reduce(or_, (Labels(**row.labels) for row in rows), Labels()),
        subagents=len(subagents),
        steps=sum(row.model_calls for row in subagents),
        tokens=sum(r.prompt_tokens - r.cached_tokens + r.output_tokens for r in subagents),
    )


def check_room(tx: sa.Connection, child: RunStarted, limits: SubagentSettings) -> None:
    """Call this with the root's head locked."""
    if child.purpose not in HELPERS:
        return
    if child.purpose == "subagent" and len(child.lineage) > limits.depth:
        raise Forbidden(f"Subagents go only {limits.depth} deep. Do this part yourself.")
    family = read(tx, child.root or "")
    if family.subagents >= limits.count:
        raise Forbidden(f"One request may have only {limits.count} subagents.")
    family.check_budget(limits)


def outward(tx: sa.Connection, root_id: str, but: str = "") -> set[str]:
    """The digests of the outward effects that the family, and earlier tries, have begun."""
    run_ids = tx.scalars(sa.select(runs.c.id).where(includes(root_id), runs.c.id != but)).all()
    digests = set()
    for event in chain.read_many(tx, run_ids, (RunStarted, CallStarted)):
        if isinstance(event.body, RunStarted):
            digests |= {*event.body.earlier_effects}
        elif isinstance(event.body, CallStarted) and event.body.effect == "outward":
            digests.add(event.body.digest)
    return digests


def root_of(tx: sa.Connection, run_id: str) -> str | None:
    return tx.execute(sa.select(runs.c.root_id).filter_by(id=run_id)).scalar_one_or_none()


def ties_of(tx: sa.Connection, run_id: str) -> tuple[str | None, list[str]]:
    """The run that delegated to this one, and its own unfinished children."""
    at_work = (runs.c.delegator_id == run_id) & runs.c.state.in_(UNFINISHED)
    query = sa.select(runs.c.id, runs.c.delegator_id).where((runs.c.id == run_id) | at_work)
    found = {row.id: row.delegator_id for row in tx.execute(query)}
    return found.pop(run_id), sorted(found)
