"""A family is a top-level run with all its child runs. They share a workspace and labels."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import assert_never

import sqlalchemy as sa

from freehold.errors import Forbidden
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.runs.tables import UNFINISHED, USAGE, runs
from freehold.settings import SubagentSettings
from freehold.store.statement import Statement, given

#: The limits on subagents apply to the children that a model asks for.
_LIMITED_PURPOSES = ("subagent", "specialist")

_RUN = given("run")
_MEMBERS = Statement(
    sa.select(runs.c.id, runs.c.purpose, runs.c.labels, *(runs.c[name] for name in USAGE)).where(
        (runs.c.id == _RUN) | (runs.c.root_id == _RUN)
    )
)
_ROOT = Statement(sa.select(runs.c.root_id).where(runs.c.id == _RUN))
_RELATIVES = Statement(
    sa.select(runs.c.id, runs.c.delegator_id, runs.c.state).where(
        (runs.c.id == _RUN) | (runs.c.delegator_id == _RUN)
    )
)


@dataclass(frozen=True)
class Family:
    labels: Labels
    #: The number of subagents at any depth, and the steps and tokens that they used together.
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
    rows = _MEMBERS.run(tx, run=root_id)
    subagents = [row for row in rows if row["purpose"] in _LIMITED_PURPOSES]
    # A request that failed, as in an outage, is no step.
    failed = chain.read_many(tx, [row["id"] for row in subagents], [e.ModelFailed])
    return Family(
        labels=reduce(or_, (Labels(**row["labels"]) for row in rows), Labels()),
        subagents=len(subagents),
        steps=sum(row["model_calls"] for row in subagents) - len(failed),
        tokens=sum(r["prompt_tokens"] - r["cached_tokens"] + r["output_tokens"] for r in subagents),
    )


def check_room(tx: sa.Connection, child: e.RunStarted, limits: SubagentSettings) -> None:
    """Raise if the family may not start this child. The root's head must be locked."""
    if child.purpose not in _LIMITED_PURPOSES:
        return
    if child.purpose == "subagent" and len(child.lineage) > limits.depth:
        raise Forbidden(f"Subagents go only {limits.depth} deep. Do this part yourself.")
    family = read(tx, child.root or "")
    if family.subagents >= limits.count:
        raise Forbidden(f"One request may have only {limits.count} subagents.")
    family.check_budget(limits)


def outward(tx: sa.Connection, root_id: str, but: str = "") -> set[str]:
    """Return the digests of the outward effects that the family or earlier tries have begun."""
    run_ids = tx.scalars(sa.select(runs.c.id).where(includes(root_id), runs.c.id != but)).all()
    digests, begun = set[str](), dict[tuple[str, str], list[str]]()
    types = (e.RunStarted, e.CallStarted, e.CallPostponed, e.RunRestored)
    for event in chain.stream(tx, run_ids, types):
        match body := event.body:
            case e.RunStarted():
                digests |= {*body.earlier_effects}
            case e.CallStarted(effect="outward"):
                begun.setdefault((event.run_id, body.call), []).append(body.digest)
            case e.CallPostponed() if tries := begun.get((event.run_id, body.call)):
                tries.pop()  # That try never reached its server.
            case e.RunRestored():
                digests.add(e.ANY_EFFECT)
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
    return digests.union(*begun.values())


def root_of(tx: sa.Connection, run_id: str) -> str | None:
    root_id: str | None = _ROOT.scalar(tx, run=run_id)
    return root_id


def delegator_and_children(tx: sa.Connection, run_id: str) -> tuple[str | None, list[str]]:
    """Return the id of the run that started this one, and those of its unfinished children."""
    found = {row["id"]: row for row in _RELATIVES.run(tx, run=run_id)}
    delegator = found.pop(run_id)["delegator_id"]
    return delegator, sorted(child for child, row in found.items() if row["state"] in UNFINISHED)
