"""Standing approvals. One is made by settling a decision."""

from freehold.policy import standing
from freehold.server.requests import Id, TheApp, Who, new_router
from freehold.store.schema import Page

router = new_router("/api/approvals", "decisions")


@router.get("")
async def list_approvals(person: Who, app: TheApp) -> Page[standing.StandingApproval]:
    """Newest first."""
    return Page(items=await app.database.read(standing.list_for, person.account.id))


@router.delete("/{id}", status_code=204)
async def revoke_approval(id: Id, person: Who, app: TheApp) -> None:
    await app.database.write(standing.revoke, person.account.id, id)
