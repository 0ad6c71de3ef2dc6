"""Approvals, questions and unknown outcomes."""

from freehold.errors import Conflict
from freehold.ledger.events import Json
from freehold.runs import decisions, status
from freehold.server.requests import Id, Text, TheApp, Who, new_router
from freehold.store.schema import Page

router = new_router("/api/decisions", "decisions")


class Settlement(decisions.Settlement):
    answer: Text | Json | None = None


@router.get("")
async def list_decisions(person: Who, app: TheApp) -> Page[status.Decision]:
    """All that waits for the caller, oldest first."""
    pending = await app.database.read(status.pending_decisions, person.account.id)
    return Page(items=[asked for asked in pending if person.may_see(asked.labels.data_class)])


@router.get("/{id}")
async def get_decision(id: Id, person: Who, app: TheApp) -> status.Decision:
    return await app.database.read(decisions.get, person, id)


@router.post("/{id}")
async def settle_decision(id: Id, given: Settlement, person: Who, app: TheApp) -> status.Decision:
    """409 if it is already settled, or has expired."""
    if await app.database.write(decisions.settle, app.journal, person, id, given) == "expired":
        raise Conflict("This approval has expired, so the call was not run.")
    return await get_decision(id, person, app)
