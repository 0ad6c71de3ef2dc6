"""Settle approvals, questions and unknown outcomes on behalf of a person."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import sqlalchemy as sa
from pydantic import BaseModel, model_validator

from freehold.accounts.people import Account
from freehold.errors import Conflict, Forbidden, Invalid, NotFound
from freehold.labels import DataClass, up_to
from freehold.ledger import events as e
from freehold.policy import standing
from freehold.runs import status
from freehold.runs.journal import Journal
from freehold.runs.state import RunState
from freehold.search.reader import Searcher
from freehold.store.schema import now
from freehold.tools import forms

_ALLOWED: dict[e.DecisionKind, tuple[tuple[e.Verdict, ...], str]] = {
    "approval": (("approve", "deny"), 'An approval takes the verdict "approve" or "deny".'),
    "question": (("answer",), "A question takes an answer."),
    "unknown_outcome": (
        ("happened", "retry", "skip"),
        'An unknown outcome takes the verdict "happened", "retry" or "skip".',
    ),
}


@dataclass(frozen=True)
class Principal:
    """The account that is acting, the way by which it came in, and the limits of its key."""

    account: Account
    origin: e.Origin
    #: They hold a key with scopes or an expiry, and so must not obtain anything wider.
    limited: bool = False
    #: The scopes of their key. With None, they may do all that the account may.
    scopes: frozenset[str] | None = None
    #: The caller is a supervising agent, or came in at `/mcp`.
    is_a_model: bool = False

    @property
    def classes(self) -> tuple[DataClass, ...]:
        """The data classes of the documents, memories and skills that they may be given."""
        return up_to("local-only" if self.may("local") else "private")

    @property
    def reader(self) -> Searcher:
        lacking = {grant for grant in ("knowledge", "memory") if not self.may(grant)}
        grants = sorted({*self.account.grants} - lacking)
        return Searcher(self.account.model_copy(update={"grants": grants}), self.classes)

    def require_visible(self, data_class: DataClass) -> None:
        if data_class not in self.classes:
            raise NotFound("There is no such thing.")

    def require_human(self) -> None:
        if self.is_a_model:
            raise Forbidden("Only the owner can do this, and not a supervisor's key.")

    def may(self, scope: str) -> bool:
        return self.scopes is None or scope in self.scopes

    def may_see(self, data_class: DataClass) -> bool:
        """Return whether they may see this class. A supervising agent counts as a cloud model."""
        return data_class != "local-only" or self.may("local") or not self.is_a_model

    def require_unlimited(self) -> None:
        if self.limited:
            raise Forbidden("A key with scopes or an expiry cannot be used for credentials.")


class StandingChoice(BaseModel, extra="forbid"):
    scope: e.Scope
    #: The arguments that must keep their present values. By default, the call's destinations.
    pin: list[str] | None = None


class Settlement(BaseModel, extra="forbid"):
    verdict: Literal["approve", "deny", "happened", "retry", "skip"] | None = None
    #: A question with a form takes the form's fields, or a text.
    answer: str | e.Json | None = None
    standing: StandingChoice | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.verdict is None) == (self.answer is None):
            raise ValueError("give either a verdict or an answer")
        if self.standing and self.verdict != "approve":
            raise ValueError('standing goes with the verdict "approve"')
        return self


def get(tx: sa.Connection, person: Principal, decision_id: str) -> status.Decision:
    found = status.get_decision(tx, person.account.id, decision_id)
    if not person.may_see(found.labels.data_class):
        raise Forbidden("That is local-only, and this key counts as a cloud model's.")
    return found


def settle(
    tx: sa.Connection, journal: Journal, person: Principal, decision_id: str, given: Settlement
) -> e.Verdict:
    """Return the verdict that was recorded, which is `expired` if the given one came too late."""
    run_id = get(tx, person, decision_id).run_id
    # Concurrent verdicts take turns on this lock, and all but the first find nothing pending.
    head, run = journal.lock(tx, run_id)
    asked = next((decision for decision in run.calls.pending if decision.id == decision_id), None)
    if asked is None:
        raise Conflict("This decision is already settled, or has expired.")
    verdict, (verdicts, hint) = given.verdict or "answer", _ALLOWED[asked.kind]
    if verdict not in verdicts and not (asked.form and verdict == "deny"):
        raise Invalid(hint)
    if given.answer is not None:
        settled = _answer_to(asked, given.answer, person)
    elif verdict == "approve" and now() >= (asked.expires_at or 0):
        settled = e.DecisionSettled(id=asked.id, verdict="expired")
    else:
        terms = given.standing and _grant_standing(tx, person, run, asked, given.standing)
        settled = e.DecisionSettled(
            id=asked.id, verdict=verdict, origin=person.origin, standing=terms
        )
    journal.deliver(tx, head, run, settled)
    return settled.verdict


def _answer_to(
    asked: e.DecisionOpened, answer: str | e.Json, person: Principal
) -> e.DecisionSettled:
    settled = partial(e.DecisionSettled, id=asked.id, origin=person.origin)
    if asked.form is None:
        if not isinstance(answer, str):
            raise Invalid("This question takes a text.")
        return settled(verdict="answer", answer=answer)
    if (values := forms.values_of(asked.form, answer)) is None:
        return settled(verdict="deny")
    return settled(verdict="answer", answer=json.dumps(values, ensure_ascii=False), values=values)


def _grant_standing(
    tx: sa.Connection,
    person: Principal,
    run: RunState,
    asked: e.DecisionOpened,
    choice: StandingChoice,
) -> e.Json:
    if person.limited:
        raise Forbidden("A key with scopes or an expiry cannot make a standing approval.")
    if not asked.can_stand:
        raise Invalid("The rule that asks for this one asks every time.")
    if choice.scope not in run.started.scopes:
        raise Invalid(f"This run takes no standing approval with the scope {choice.scope}.")
    names = asked.destinations if choice.pin is None else choice.pin
    if unknown := {*names} - asked.arguments.keys():
        raise Invalid(f"pin: this call has no argument {min(unknown)}.")
    terms = {"scope": choice.scope, "pins": {name: asked.arguments[name] for name in names}}
    standing.grant(
        tx,
        person.account.id,
        **terms,
        **asked.model_dump(include={"tool", "fingerprint", "rules"}),
        scope_id=run.started.scopes[choice.scope],
    )
    return terms
