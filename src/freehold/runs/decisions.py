"""Settling what only a person can settle."""

from dataclasses import dataclass

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.errors import Conflict, Forbidden, Invalid
from freehold.ledger.chain import Head
from freehold.ledger.events import Body, DecisionKind, DecisionSettled, Origin, RunWoken, Verdict
from freehold.runs import status
from freehold.runs.journal import Journal
from freehold.runs.state import RunState
from freehold.store.schema import now

_ALLOWED: dict[DecisionKind, tuple[tuple[Verdict, ...], str]] = {
    "approval": (("approve", "deny"), 'An approval takes the verdict "approve" or "deny".'),
    "question": (("answer",), "A question takes an answer."),
    "unknown_outcome": (
        ("happened", "retry", "skip"),
        'An unknown outcome takes the verdict "happened", "retry" or "skip".',
    ),
}


@dataclass(frozen=True)
class Person:
    """Who is acting, and by which way in."""

    account: Account
    origin: Origin
    #: They hold a key with scopes or an expiry, and so must not obtain anything wider.
    limited: bool = False

    def require_unlimited(self) -> None:
        if self.limited:
            raise Forbidden("A key with scopes or an expiry cannot be used for credentials.")


def settle(tx: sa.Connection, journal: Journal, person: Person, given: DecisionSettled) -> Verdict:
    """Return the verdict that was recorded, which is `expired` if the given one came too late."""
    run_id = status.get_decision(tx, person.account.id, given.id).run_id
    # Concurrent verdicts take turns on this lock, and all but the first find nothing pending.
    head, run = journal.lock(tx, run_id)
    asked = next((decision for decision in run.calls.pending if decision.id == given.id), None)
    if asked is None:
        raise Conflict("This decision is already settled.")
    verdicts, hint = _ALLOWED[asked.kind]
    if given.verdict not in verdicts:
        raise Invalid(hint)
    if given.verdict == "approve" and now() >= (asked.expires_at or 0):
        given = DecisionSettled(id=given.id, verdict="expired")
    record(tx, journal, head, run, given)
    return given.verdict


def record(
    tx: sa.Connection, journal: Journal, head: Head, run: RunState, settled: DecisionSettled
) -> None:
    run.calls.apply(settled)
    wake: list[Body] = [RunWoken()] if run.state == "waiting" and not run.calls.blocked else []
    journal.append(tx, head, [settled, *wake])
