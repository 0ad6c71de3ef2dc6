"""A notification's buttons. The token is the body of a POST, and is all the authority there is."""

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, TypeAdapter

from freehold.automation.inbox import items
from freehold.automation.inbox.items import Rating
from freehold.automation.schedules import usefulness
from freehold.errors import Forbidden
from freehold.runs import status
from freehold.server.requests import TheApp, body_of

router = APIRouter(prefix="/hooks/tap", tags=["hooks"])


class Shown(BaseModel):
    verdict: str
    #: For a verdict on a decision. A rating has none.
    decision: status.Decision | None = None
    title: str


@router.post("")
async def tap(request: Request, response: Response, app: TheApp) -> dict[str, str]:
    """409 once the decision is settled, by this token or in any other way."""
    token, automation = await _token(request), app.automation

    def act(tx: sa.Connection) -> str:
        person, tapped = automation.taps.read(tx, token)
        if tapped.kind == "decision":
            automation.taps.settle(tx, person, tapped)
        else:
            rating: Rating = TypeAdapter(Rating).validate_python(tapped.verdict)
            usefulness.rate(tx, automation.schedules, person, tapped.id, rating)
        return tapped.verdict

    # A stranger does not get to hold up writers.
    await app.database.read(automation.taps.read, token)
    # ntfy's web app presses a button from its own origin.
    response.headers["Access-Control-Allow-Origin"] = "*"
    return {"verdict": await app.database.write(act)}


@router.post("/check")
async def check(request: Request, app: TheApp) -> Shown:
    """What the token would do. It does nothing."""
    token, taps, messages = await _token(request), app.automation.taps, app.automation.messages

    def read(tx: sa.Connection) -> Shown:
        person, tapped = taps.read(tx, token)
        if tapped.kind == "rating":
            item = items.get(tx, person, tapped.id)
            title = "A report" if messages.is_kept_in(tx, person.account, item) else item.title
            return Shown(verdict=tapped.verdict, title=title)
        asked = taps.decision(tx, person, tapped)
        if messages.is_kept_in(tx, person.account, asked):
            raise Forbidden("This chat has become local-only. Sign in to decide.")
        return Shown(verdict=tapped.verdict, decision=asked, title=asked.chat_title or "")

    return await app.database.read(read)


async def _token(request: Request) -> str:
    return (await body_of(request, 1 << 20)).decode(errors="replace").strip()
