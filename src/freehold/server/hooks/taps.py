"""The routes behind a notification's buttons. The token in the body is their only authority."""

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, TypeAdapter

from freehold.automation.inbox import items
from freehold.automation.inbox.items import Rating
from freehold.automation.messages import is_local_only
from freehold.automation.schedules import usefulness
from freehold.errors import Forbidden
from freehold.runs import status
from freehold.server.requests import AppDep, body_of

router = APIRouter(prefix="/hooks/tap", tags=["hooks"])


class Shown(BaseModel):
    verdict: str
    #: This is None if the token is for a rating.
    decision: status.Decision | None = None
    title: str


@router.post("")
async def tap(request: Request, response: Response, app: AppDep) -> dict[str, str]:
    """Carry out the token's verdict or rating. A decision that is already settled gives 409."""
    token, automation = await _token(request), app.automation

    def act(tx: sa.Connection) -> str:
        person, tapped = automation.taps.read(tx, token)
        if tapped.kind == "decision":
            automation.taps.settle(tx, person, tapped)
        else:
            rating: Rating = TypeAdapter(Rating).validate_python(tapped.verdict)
            usefulness.rate(tx, automation.schedules, person, tapped.id, rating)
        return tapped.verdict

    # Checking the token in a read first keeps a stranger from holding up writers.
    await app.database.read(automation.taps.read, token)
    # ntfy's web app presses a button from its own origin.
    response.headers["Access-Control-Allow-Origin"] = "*"
    return {"verdict": await app.database.write(act)}


@router.post("/check")
async def check(request: Request, app: AppDep) -> Shown:
    """Show what the token would do, without doing it."""
    token, taps = await _token(request), app.automation.taps

    def read(tx: sa.Connection) -> Shown:
        person, tapped = taps.read(tx, token)
        if tapped.kind == "rating":
            item = items.get(tx, person, tapped.id)
            title = "A report" if is_local_only(tx, person.account, item) else item.title
            return Shown(verdict=tapped.verdict, title=title)
        asked = taps.decision(tx, person, tapped)
        if is_local_only(tx, person.account, asked):
            raise Forbidden("This chat has become local-only. Sign in to decide.")
        return Shown(verdict=tapped.verdict, decision=asked, title=asked.chat_title or "")

    return await app.database.read(read)


async def _token(request: Request) -> str:
    return (await body_of(request, 1 << 20)).decode(errors="replace").strip()
