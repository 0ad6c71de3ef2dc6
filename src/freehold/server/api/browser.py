"""Routes with which a person controls their own browser. Nothing they do here is recorded."""

import base64
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.browser.browsers import Order
from freehold.browser.pages import HEIGHT, WIDTH, OpenTab
from freehold.errors import FreeholdError
from freehold.runs.decisions import Principal
from freehold.server.inputs import Input
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("/api/browser", "browser")

X = Annotated[float, Field(ge=0, le=WIDTH)]
Y = Annotated[float, Field(ge=0, le=HEIGHT)]
Distance = Annotated[float, Field(ge=-100_000, le=100_000)]
_KEYS = "Enter|Tab|Escape|Backspace|Delete|Home|End|Page(Up|Down)|Arrow(Up|Down|Left|Right)"


class BrowserState(BaseModel):
    #: Whether the owner has taken control, so that agents must wait.
    held: bool
    #: The open tabs, most recently used first.
    tabs: list[OpenTab]
    #: Why the browser cannot run on this machine.
    problem: str | None


class NewTab(Input):
    url: str = Field(min_length=1, max_length=8000)


class OpenedTab(BaseModel):
    id: int


class TabInput(Input):
    tab: int = Field(ge=1, lt=1 << 31)


class Click(TabInput):
    kind: Literal["click"]
    x: X
    y: Y


class Drag(TabInput):
    kind: Literal["drag"]
    x: X
    y: Y
    to_x: X
    to_y: Y


class Scroll(TabInput):
    kind: Literal["scroll"]
    x: X = WIDTH / 2
    y: Y = HEIGHT / 2
    right: Distance = 0
    down: Distance = 0


class TypedText(TabInput):
    kind: Literal["text"]
    text: str = Field(min_length=1, max_length=10_000)


class Keystroke(TabInput):
    kind: Literal["key"]
    key: str = Field(pattern=rf"^((Shift\+)?({_KEYS})|Control\+a)$")


class TabCommand(TabInput):
    kind: Literal["back", "reload", "close"]


Gesture = Annotated[
    Click | Drag | Scroll | TypedText | Keystroke | TabCommand, Field(discriminator="kind")
]


async def _command(app: App, person: Principal, order: Order, /, **details: Any) -> Any:
    person.require_human()
    person.account.require("browser")
    return await app.browser.run_as_owner(person.account, order, **details)


@router.get("")
async def show_browser(person: Caller, app: AppDep) -> BrowserState:
    state, problem = await _command(app, person, "state"), None
    try:
        app.browser.require(app.browser.of(person.account).folder)
    except FreeholdError as error:
        problem = str(error)
    return BrowserState(**state, problem=problem)


@router.delete("", status_code=204)
async def sign_out_of_everything(person: Caller, app: AppDep) -> None:
    """Close every tab, and erase the profile."""
    await _command(app, person, "erase")


@router.put("/hold", status_code=204)
async def take_over(person: Caller, app: AppDep) -> None:
    await _command(app, person, "take_over")


@router.delete("/hold", status_code=204)
async def hand_back(person: Caller, app: AppDep) -> None:
    await _command(app, person, "hand_back")


@router.post("/tabs")
async def open_site(given: NewTab, person: Caller, app: AppDep) -> OpenedTab:
    """Take control of the browser, and open a tab that belongs to no agent."""
    await _command(app, person, "state")  # Check access before resolving the host name.
    url = await app.browser.reachable(given.url)
    return OpenedTab(id=await _command(app, person, "open", url=url))


@router.get("/screen", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def show_screen(tab: int, person: Caller, app: AppDep) -> Response:
    image = base64.b64decode(await _command(app, person, "screen", tab=tab))
    return Response(image, media_type="image/jpeg", headers={"Cache-Control": "no-store"})


@router.post("/input", status_code=204)
async def send_input(given: Gesture, person: Caller, app: AppDep) -> None:
    await _command(app, person, "input", **given.model_dump())
