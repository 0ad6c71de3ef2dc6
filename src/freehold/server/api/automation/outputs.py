"""Where a person's reports can go, and what has been sent."""

from pydantic import BaseModel

from freehold.automation import outbox
from freehold.automation.outbox import Delivery
from freehold.server.inputs import Cursor, Id, Limit
from freehold.server.requests import AppDep, Caller, RunStarter, new_router
from freehold.store.schema import Page

router = new_router("/api/outputs", "inbox")


class OutputView(BaseModel):
    name: str
    service: str
    #: Whether this output belongs to the caller alone.
    own: bool
    #: Whether the caller's reports go here when they name no output.
    default: bool


@router.get("")
async def list_outputs(person: Caller, app: AppDep) -> Page[OutputView]:
    found = []
    for name, output in app.automation.outbox.usable(person.account).items():
        own = outbox.is_owner(output, person.account)
        is_default = own and output.default
        found.append(OutputView(name=name, service=output.service, own=own, default=is_default))
    return Page(items=found)


@router.get("/deliveries")
async def list_deliveries(
    person: Caller, app: AppDep, cursor: Cursor = None, limit: Limit = 50
) -> Page[Delivery]:
    return await app.database.read(outbox.deliveries, person.account.id, cursor, limit)


@router.post("/{name}/test", status_code=204)
async def send_test(name: Id, person: RunStarter, app: AppDep) -> None:
    """Send a test message. Its outcome appears among the deliveries."""
    app.automation.outbox.require(person.account, [name])
    about = {"title": "A test from Freehold", "text": "This output works.", "path": "/inbox"}
    await app.database.write(app.automation.outbox.notice, person.account.id, about, only=name)
