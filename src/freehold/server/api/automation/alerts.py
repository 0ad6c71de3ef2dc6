"""Alerts, and their investigations."""

from freehold.automation.alerts import investigations
from freehold.automation.alerts.investigations import Investigation, StoredAlert
from freehold.automation.alerts.service import Notification, Receipt
from freehold.server.inputs import Cursor, Id, Limit
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page

router = new_router("/api", "inbox")
hook = new_router("/hooks", "alerts")


@hook.post("/alertmanager")
async def take_alerts(given: Notification, person: Caller, app: AppDep) -> Receipt:
    """Receive alerts. There is no rate limit, since Alertmanager does not resend refused ones."""
    return await app.database.write(app.automation.alerts.take, person.account, given)


@router.get("/alerts")
async def list_alerts(
    person: Caller,
    app: AppDep,
    investigation: Cursor = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[StoredAlert]:
    only = {"investigation_id": investigation} if investigation else {}
    return await app.database.read(
        investigations.alerts_of, person.account.id, cursor, limit, **only
    )


@router.get("/investigations")
async def list_investigations(
    person: Caller, app: AppDep, cursor: Cursor = None, limit: Limit = 50
) -> Page[Investigation]:
    return await app.database.read(investigations.listed, person.account.id, cursor, limit)


@router.get("/investigations/{id}")
async def get_investigation(id: Id, person: Caller, app: AppDep) -> Investigation:
    return await app.database.read(investigations.get, person.account.id, id)
