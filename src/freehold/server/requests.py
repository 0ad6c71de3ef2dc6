"""What every route needs from a request: its body within limits, the app, and who is asking."""

import hashlib
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import urlsplit

import orjson
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import AfterValidator, BaseModel, Field

from freehold.accounts import tokens
from freehold.app import App
from freehold.errors import Forbidden, Invalid, NotFound, TooLarge, Unauthenticated
from freehold.ledger.events import Origin
from freehold.runs.decisions import Person
from freehold.runs.idempotency import Key

COOKIE = "freehold"
MAX_BODY_BYTES = 16 << 20
MAX_DEPTH = 64
MAX_TEXT_CHARACTERS = 2_000_000

_ORIGINS: dict[tokens.Kind, Origin] = {"cookie": "app", "terminal": "terminal", "key": "api"}


class _BoundedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            if request.method not in ("GET", "HEAD"):
                _refuse_other_sites(request)
                request = await _read(request)
            return await handle(request)

        return bounded


class _ReadRequest(Request):
    content: bytes
    parsed: Any

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.parsed


def new_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=_BoundedRoute)


async def _read(request: Request) -> Request:
    too_large = TooLarge(f"The request is over the limit of {MAX_BODY_BYTES >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MAX_BODY_BYTES:
            raise too_large
    read = _ReadRequest(request.scope, request.receive)
    read.content = bytes(content)
    if content:
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            raise Invalid("Send the body as JSON, with the header Content-Type: application/json.")
        read.parsed = _parse(read.content)
    return read


def _parse(content: bytes) -> Any:
    try:
        parsed = orjson.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON in UTF-8: {error}.") from error
    level = [parsed]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    if level:
        raise Invalid(f"The body is nested over the limit of {MAX_DEPTH} levels.")
    return parsed


def _refuse_other_sites(request: Request) -> None:
    # SameSite ignores ports, so on its own it trusts every other page served from this machine.
    origin, app = request.headers.get("origin"), request.app.state.app
    if origin is None or "authorization" in request.headers:
        return
    ours = {request.headers.get("host"), urlsplit(app.settings.public_url or "").netloc}
    if origin.partition("://")[2] not in ours - {""}:
        raise Forbidden("This request came from another site. Behind a proxy, set public_url.")


async def _app(request: Request) -> App:
    app: App = request.app.state.app
    return app


TheApp = Annotated[App, Depends(_app)]


async def _person(
    request: Request,
    app: TheApp,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Person:
    # A key that is wrong must fail, and not fall back to the cookie.
    token = bearer and bearer.credentials
    if "authorization" not in request.headers:
        token = request.cookies.get(COOKIE)
    if not token:
        raise Unauthenticated("Sign in, or send the header Authorization: Bearer KEY.")
    account, kind = await app.database.read(tokens.identify, token)
    return Person(account, _ORIGINS[kind])


async def _key(
    request: Request,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Key | None:
    if idempotency_key is None:
        return None
    body = await request.json() if await request.body() else None
    meaning = orjson.dumps([request.url.path, body], option=orjson.OPT_SORT_KEYS)
    return Key(idempotency_key, hashlib.sha256(meaning).hexdigest())


def _known_form(given: str) -> str:
    # PostgreSQL refuses some characters even in a comparison.
    if not given.isprintable():
        raise NotFound("There is no such thing.")
    return given


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Who = Annotated[Person, Depends(_person)]
IdempotencyKey = Annotated[Key | None, Depends(_key)]
Id = Annotated[str, Path(), AfterValidator(_known_form)]
Cursor = Annotated[str | None, Query(pattern="^[0-9a-f]{1,64}$")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_not_blank)]


class Input(BaseModel, extra="forbid"):
    """A misspelt `data_class` must not pass unnoticed."""
