"""Routes for decisions, and for the standing approvals that settling one can create."""

from freehold.errors import Conflict
from freehold.ledger.events import Json
from freehold.policy import standing
from freehold.runs import decisions, status
from freehold.server.inputs import Id, Text
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page

router = new_router("/api/decisions", "decisions")
approvals = new_router("/api/approvals", "decisions")


class SettlementInput(decisions.Settlement):
    answer: Text | Json | None = None


@router.get("")
async def list_decisions(person: Caller, app: AppDep) -> Page[status.Decision]:
    """List the decisions that wait for the caller, oldest first."""
    pending = await app.database.read(status.pending_decisions, person.account.id)
    return Page(items=[asked for asked in pending if person.may_see(asked.labels.data_class)])


@router.get("/{id}")
async def get_decision(id: Id, person: Caller, app: AppDep) -> status.Decision:
    return await app.database.read(decisions.get, person, id)


@router.post("/{id}")
async def settle_decision(
    id: Id, given: SettlementInput, person: Caller, app: AppDep
) -> status.Decision:
    """Settle a decision. The status is 409 if it is already settled or has expired."""
    if await app.database.write(decisions.settle, app.journal, person, id, given) == "expired":
        raise Conflict("This approval has expired, so the call was not run.")
    return await get_decision(id, person, app)


@approvals.get("")
async def list_approvals(person: Caller, app: AppDep) -> Page[standing.StandingApproval]:
    """List the caller's standing approvals, newest first."""
    return Page(items=await app.database.read(standing.list_for, person.account.id))


@approvals.delete("/{id}", status_code=204)
async def revoke_approval(id: Id, person: Caller, app: AppDep) -> None:
    await app.database.write(standing.revoke, person.account.id, id)
