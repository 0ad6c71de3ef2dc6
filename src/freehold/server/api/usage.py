"""Routes that report tokens and spending: a person's own, and for an admin everyone's."""

from typing import Annotated

from fastapi import Query

from freehold.models.billing import usage
from freehold.models.billing.spending import caps_for
from freehold.runs import status
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.models import CloudSettings

router = new_router("/api/usage", "status")
admin = new_router("/api/admin/usage", "admin")

Days = Annotated[int, Query(ge=1, le=366)]


class UsageAndCaps(usage.UsageReport):
    #: The spending caps. In a person's own report, they include that person's quotas.
    caps: CloudSettings


@router.get("")
async def get_usage(person: Caller, app: AppDep) -> status.Usage:
    """Return the totals over all model requests in the caller's saved runs."""
    return await app.database.read(status.total_usage, person.account.id)


@router.get("/report")
async def get_own_report(
    person: Caller, app: AppDep, by: usage.Grouping = "model", days: Days = 30
) -> UsageAndCaps:
    account = person.account
    found = await app.database.read(usage.report, account.id, by, days)
    return UsageAndCaps(**dict(found), caps=caps_for(account, app.settings.cloud))


@admin.get("")
async def get_whole_report(
    person: Caller, app: AppDep, by: usage.Grouping = "person", days: Days = 30
) -> UsageAndCaps:
    found = await app.database.read(usage.report, None, by, days)
    return UsageAndCaps(**dict(found), caps=app.settings.cloud)
