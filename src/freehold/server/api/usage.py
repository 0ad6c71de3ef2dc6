"""What has been used and spent: a person's own, and for an admin everyone's."""

from typing import Annotated

from fastapi import Query

from freehold.models.billing import usage
from freehold.models.billing.spending import caps_for
from freehold.runs import status
from freehold.server.requests import TheApp, Who, new_router
from freehold.settings.models import CloudSettings

router = new_router("/api/usage", "status")
admin = new_router("/api/admin/usage", "admin")

Days = Annotated[int, Query(ge=1, le=366)]


class Report(usage.Report):
    #: In one's own report, with one's own quotas.
    caps: CloudSettings


@router.get("")
async def get_usage(person: Who, app: TheApp) -> status.Usage:
    """All the model requests of the caller's saved runs."""
    return await app.database.read(status.total_usage, person.account.id)


@router.get("/report")
async def get_own_report(
    person: Who, app: TheApp, by: usage.Grouping = "model", days: Days = 30
) -> Report:
    account = person.account
    found = await app.database.read(usage.report, account.id, by, days)
    return Report(**dict(found), caps=caps_for(account, app.settings.cloud))


@admin.get("")
async def get_whole_report(
    person: Who, app: TheApp, by: usage.Grouping = "person", days: Days = 30
) -> Report:
    found = await app.database.read(usage.report, None, by, days)
    return Report(**dict(found), caps=app.settings.cloud)
