"""What every route needs from a request: its body within limits, the app, and who is asking."""

import hashlib
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import urlsplit

import orjson
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import AfterValidator, BaseModel, Field
from starlette.requests import HTTPConnection

from freehold.accounts import tokens
from freehold.app import App
from freehold.errors import Forbidden, Invalid, NotFound, TooLarge, Unauthenticated
from freehold.ledger.events import Origin
from freehold.runs.decisions import Principal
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
                refuse_other_sites(request)
                # No body is read for a caller who may not send it. An upload reads its own.
                if self._needs_person():
                    request.state.person = await identify(request, str(self.tags[0]))
                if not self.openapi_extra:
                    request = await _read(request)
            return await handle(request)

        return bounded

    def _needs_person(self) -> bool:
        return any(needed.call in (_person, _starter) for needed in self.dependant.dependencies)


class _ReadRequest(Request):
    content: bytes
    parsed: Any

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.parsed


def new_router(prefix: str, tag: str) -> APIRouter:
    """The tag is also the scope that a key needs."""
    return APIRouter(prefix=prefix, tags=[tag], route_class=_BoundedRoute)


async def body_of(request: Request, most: int = MAX_BODY_BYTES) -> bytes:
    too_large = TooLarge(f"The request is over the limit of {most >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > most:
            raise too_large
    return bytes(content)


async def _read(request: Request) -> Request:
    read = _ReadRequest(request.scope, request.receive)
    read.content = await body_of(request)
    if read.content:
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


def refuse_other_sites(request: HTTPConnection) -> None:
    # SameSite ignores ports, so on its own it trusts every other page served from this machine.
    if "authorization" not in request.headers:
        require_own_site(request)


def require_own_site(request: HTTPConnection) -> None:
    origin, app = request.headers.get("origin"), request.app.state.app
    if origin is None:
        return
    ours = {request.headers.get("host"), urlsplit(app.settings.public_url or "").netloc}
    if origin.partition("://")[2] not in ours - {""}:
        raise Forbidden("This request came from another site. Behind a proxy, set public_url.")


async def _app(request: Request) -> App:
    app: App = request.app.state.app
    return app


TheApp = Annotated[App, Depends(_app)]


class _Caller(HTTPBearer):
    """As a scheme, it also tells the API's description that a key is needed."""

    async def __call__(self, request: Request) -> Principal:  # type: ignore[override]
        known: Principal | None = getattr(request.state, "person", None)
        return known or await identify(request, request.scope["route"].tags[0])


_person = _Caller(scheme_name="HTTPBearer")


async def _starter(person: Annotated[Principal, Depends(_person)], request: Request) -> Principal:
    """Someone who is starting work."""
    await count_start(request.app.state.app, person)
    return person


async def count_start(app: App, person: Principal) -> None:
    limit = person.account.runs_per_minute or app.settings.runs.per_minute
    await app.starts.take(person.account.id, limit)


async def identify(request: HTTPConnection, scope: str) -> Principal:
    # A key that is wrong must fail, and not fall back to the cookie.
    scheme, _, token = request.headers.get(
        "authorization", f"Bearer {request.cookies.get(COOKIE, '')}"
    ).partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise Unauthenticated("Sign in, or send the header Authorization: Bearer KEY.")
    app: App = request.app.state.app
    account, kind, key = await app.database.read_inline(tokens.identify, token.strip())
    if key.scopes is not None and scope not in (*key.scopes, "status"):
        raise Forbidden(f"This key cannot be used for {scope}.")
    if scope == "admin" and not account.admin:
        raise Forbidden("Only an admin can do this.")
    if key.scopes is not None and "library" not in key.scopes:
        # Other routes reach files too, by attaching and publishing.
        account = account.model_copy(update={"grants": sorted({*account.grants} - {"library"})})
    limited = kind == "key" and bool(key.scopes or key.expires_at)
    scopes = frozenset(key.scopes) if key.scopes else None
    person = Principal(account, _ORIGINS[kind], limited, scopes, "tasks" in (scopes or ()))
    if scope == "credentials":
        person.require_unlimited()
    return person


def address_of(request: Request) -> str:
    """Where people reach Freehold."""
    app: App = request.app.state.app
    return app.settings.public_url or str(request.base_url).rstrip("/")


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


Who = Annotated[Principal, Depends(_person)]
Starter = Annotated[Principal, Depends(_starter)]
IdempotencyKey = Annotated[Key | None, Depends(_key)]
Id = Annotated[str, Path(), AfterValidator(_known_form)]
Cursor = Annotated[str | None, Query(pattern="^[0-9a-f]{1,64}$")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Title = Annotated[
    str, Field(max_length=200, pattern=r"^[^\x00-\x1f]+$"), AfterValidator(_not_blank)
]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_not_blank)]


class Input(BaseModel, extra="forbid"):
    """A misspelt `data_class` must not pass unnoticed."""


class Change(Input):
    """A field that is left out stays as it is."""

    @property
    def changes(self) -> dict[str, Any]:
        return self.model_dump(include=self.model_fields_set)
