"""The owner's hands on their own browser. Nothing here is recorded."""

import base64
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.browser.browsers import Order
from freehold.browser.pages import HEIGHT, WIDTH, OpenTab
from freehold.errors import FreeholdError
from freehold.runs.decisions import Principal
from freehold.server.requests import Input, TheApp, Who, new_router

router = new_router("/api/browser", "browser")

Across = Annotated[float, Field(ge=0, le=WIDTH)]
Down = Annotated[float, Field(ge=0, le=HEIGHT)]
Distance = Annotated[float, Field(ge=-100_000, le=100_000)]
_KEYS = "Enter|Tab|Escape|Backspace|Delete|Home|End|Page(Up|Down)|Arrow(Up|Down|Left|Right)"


class State(BaseModel):
    #: The owner has it, and agents are held off.
    held: bool
    #: The latest used first.
    tabs: list[OpenTab]
    #: Why it cannot run here.
    problem: str | None


class Address(Input):
    url: str = Field(min_length=1, max_length=8000)


class Opened(BaseModel):
    id: int


class InTab(Input):
    tab: int = Field(ge=1, lt=1 << 31)


class Click(InTab):
    kind: Literal["click"]
    x: Across
    y: Down


class Drag(InTab):
    kind: Literal["drag"]
    x: Across
    y: Down
    to_x: Across
    to_y: Down


class Scroll(InTab):
    kind: Literal["scroll"]
    x: Across = WIDTH / 2
    y: Down = HEIGHT / 2
    right: Distance = 0
    down: Distance = 0


class Typing(InTab):
    kind: Literal["text"]
    text: str = Field(min_length=1, max_length=10_000)


class Keystroke(InTab):
    kind: Literal["key"]
    key: str = Field(pattern=rf"^((Shift\+)?({_KEYS})|Control\+a)$")


class Command(InTab):
    kind: Literal["back", "reload", "close"]


Gesture = Annotated[
    Click | Drag | Scroll | Typing | Keystroke | Command, Field(discriminator="kind")
]


async def _do(app: App, person: Principal, order: Order, /, **details: Any) -> Any:
    person.require_a_person()
    person.account.require("browser")
    return await app.browser.by_hand(person.account, order, **details)


@router.get("")
async def show_browser(person: Who, app: TheApp) -> State:
    state, problem = await _do(app, person, "state"), None
    try:
        app.browser.require(app.browser.of(person.account).folder)
    except FreeholdError as error:
        problem = str(error)
    return State(**state, problem=problem)


@router.delete("", status_code=204)
async def sign_out_of_everything(person: Who, app: TheApp) -> None:
    """Close every tab, and erase the profile."""
    await _do(app, person, "erase")


@router.put("/hold", status_code=204)
async def take_over(person: Who, app: TheApp) -> None:
    await _do(app, person, "take_over")


@router.delete("/hold", status_code=204)
async def hand_back(person: Who, app: TheApp) -> None:
    await _do(app, person, "hand_back")


@router.post("/tabs")
async def open_site(given: Address, person: Who, app: TheApp) -> Opened:
    """Take over, and open a tab of one's own."""
    await _do(app, person, "state")  # No name is looked up for someone who has no browser.
    url = await app.browser.reachable(given.url)
    return Opened(id=await _do(app, person, "open", url=url))


@router.get("/screen", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def show_screen(tab: int, person: Who, app: TheApp) -> Response:
    image = base64.b64decode(await _do(app, person, "screen", tab=tab))
    return Response(image, media_type="image/jpeg", headers={"Cache-Control": "no-store"})


@router.post("/input", status_code=204)
async def send_input(given: Gesture, person: Who, app: TheApp) -> None:
    await _do(app, person, "input", **given.model_dump())
