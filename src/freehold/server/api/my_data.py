"""Export or erase all of one's own data."""

from datetime import UTC, datetime

from fastapi.responses import StreamingResponse

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.app import App
from freehold.errors import Invalid
from freehold.server.downloads import disposition
from freehold.server.inputs import Id, Input, Name
from freehold.server.requests import AppDep, Caller, new_router
from freehold.upkeep.erasure import Erased, Erasure
from freehold.upkeep.export import Export

router = new_router("/api", "credentials")
admin = new_router("/api/admin", "admin")


class Confirmation(Input):
    #: The account's name, typed as a confirmation.
    confirm: Name


@router.get(
    "/me/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": {}}}},
)
async def export_my_data(person: Caller, app: AppDep) -> StreamingResponse:
    export = Export(app.home, app.database, app.library.stores, person.account)
    name = f"freehold-{person.account.name}-{datetime.now(UTC):%Y-%m-%d}.zip"
    headers = disposition(name) | {"Cache-Control": "no-store"}
    return StreamingResponse(export.zipped(), headers=headers, media_type="application/zip")


@router.post("/me/erase")
async def erase_my_data(given: Confirmation, person: Caller, app: AppDep) -> Erased:
    """Erase the caller's data and revoke their keys. The account and its password stay."""
    return await _erase(app, person.account, given)


@admin.post("/accounts/{id}/erase")
async def erase_their_data(id: Id, given: Confirmation, admin: Caller, app: AppDep) -> Erased:
    admin.require_unlimited()
    return await _erase(app, await app.database.read(people.get, id), given)


async def _erase(app: App, account: Account, given: Confirmation) -> Erased:
    if people.fold_name(given.confirm) != account.name:
        raise Invalid(f"Nothing was erased. To confirm, give the account's name, {account.name}.")
    return await Erasure(app, account).carry_out()
