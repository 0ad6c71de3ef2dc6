"""Approvals, questions and unknown outcomes."""

from typing import Literal, Self

from pydantic import model_validator

from freehold.errors import Conflict
from freehold.ledger.events import DecisionSettled
from freehold.runs import decisions, status
from freehold.server.requests import Id, Input, Text, TheApp, Who, new_router
from freehold.store.schema import Page

router = new_router("/api/decisions", "decisions")


class Settlement(Input):
    verdict: Literal["approve", "deny", "happened", "retry", "skip"] | None = None
    answer: Text | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.verdict is None) == (self.answer is None):
            raise ValueError("give either a verdict or an answer")
        return self


@router.get("")
async def list_decisions(person: Who, app: TheApp) -> Page[status.Decision]:
    """All that waits for the caller, oldest first."""
    return Page(items=await app.database.read(status.pending_decisions, person.account.id))


@router.get("/{id}")
async def get_decision(id: Id, person: Who, app: TheApp) -> status.Decision:
    return await app.database.read(status.get_decision, person.account.id, id)


@router.post("/{id}")
async def settle_decision(id: Id, given: Settlement, person: Who, app: TheApp) -> status.Decision:
    """409 if it is already settled, or has expired."""
    settled = DecisionSettled(
        id=id, verdict=given.verdict or "answer", answer=given.answer, origin=person.origin
    )
    if await app.database.write(decisions.settle, app.journal, person, settled) == "expired":
        raise Conflict("This approval has expired, so the call was not run.")
    return await get_decision(id, person, app)
