"""What every route needs from a request: its body within limits, the app, and who is asking."""

import hashlib
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Annotated, Any, Concatenate, ParamSpec
from urllib.parse import urlsplit

import orjson
import sqlalchemy as sa
from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection

from freehold.accounts import tokens
from freehold.app import App
from freehold.errors import Forbidden, Invalid, TooLarge, Unauthenticated
from freehold.ledger.events import Origin
from freehold.runs.decisions import Principal
from freehold.runs.idempotency import Key, once
from freehold.server.failures import CLIENT_PATHS, OLLAMA_PATH

P = ParamSpec("P")

COOKIE = "freehold"
MAX_BODY_BYTES = 16 << 20
MAX_DEPTH = 64

_ORIGINS: dict[tokens.Kind, Origin] = {"cookie": "app", "terminal": "terminal", "key": "api"}


class _BoundedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            if request.method not in ("GET", "HEAD"):
                refuse_other_sites(request)
                # Authenticate before reading the body. An upload route reads its own body.
                if self._requires_sign_in():
                    request.state.person = await identify(request, str(self.tags[0]))
                if not self.openapi_extra:
                    request = await _read_json(request)
            return await handle(request)

        return bounded

    def _requires_sign_in(self) -> bool:
        calls = [dependency.call for dependency in self.dependant.dependencies]
        return _authenticate in calls or _within_rate_limit in calls


class _ParsedRequest(Request):
    content: bytes
    parsed: Any

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.parsed


def new_router(prefix: str, tag: str) -> APIRouter:
    """Return a router whose tag is also the scope that an API key needs for its routes."""
    return APIRouter(prefix=prefix, tags=[tag], route_class=_BoundedRoute)


async def body_of(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    too_large = TooLarge(f"The request is over the limit of {max_bytes >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > max_bytes:
            raise too_large
    return bytes(content)


async def _read_json(request: Request) -> Request:
    if request.scope["path"].startswith(OLLAMA_PATH) and _authorization(request):
        # Ollama reads any body as JSON, and the examples in its manual rely on that.
        MutableHeaders(scope=request.scope)["Content-Type"] = "application/json"
    read = _ParsedRequest(request.scope, request.receive)
    read.content = await body_of(request)
    if read.content:
        if not read.headers.get("content-type", "").lower().startswith("application/json"):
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
    """Raise if a request that relies on the cookie was sent by another site's page."""
    # SameSite ignores ports, so on its own it trusts every other page served from this machine.
    if _authorization(request) is None:
        require_own_site(request)


def require_own_site(request: HTTPConnection) -> None:
    if not is_from_own_site(request):
        raise Forbidden("This request came from another site. Behind a proxy, set public_url.")


def is_from_own_site(request: HTTPConnection) -> bool:
    """Return whether a request came from Freehold's own page, or from no page at all."""
    origin, app = request.headers.get("origin"), request.app.state.app
    if origin is None:
        return True
    ours = {request.headers.get("host"), urlsplit(app.settings.public_url or "").netloc}
    return origin.partition("://")[2] in ours - {""}


def _authorization(request: HTTPConnection) -> str | None:
    """Return the Authorization header, or else the key from the header of Anthropic's clients."""
    headers = request.headers
    if "authorization" in headers:
        return headers["authorization"]
    if "x-api-key" in headers and request.scope["path"].startswith(CLIENT_PATHS):
        return f"Bearer {headers['x-api-key']}"
    return None


async def _app(request: Request) -> App:
    app: App = request.app.state.app
    return app


AppDep = Annotated[App, Depends(_app)]


class _Authenticator(HTTPBearer):
    """Identifies the caller, and declares bearer authentication in the OpenAPI document."""

    async def __call__(self, request: Request) -> Principal:  # type: ignore[override]
        known: Principal | None = getattr(request.state, "person", None)
        return known or await identify(request, request.scope["route"].tags[0])


_authenticate = _Authenticator(scheme_name="HTTPBearer")
Caller = Annotated[Principal, Depends(_authenticate)]


async def _within_rate_limit(person: Caller, app: AppDep) -> Principal:
    await count_start(app, person)
    return person


async def count_start(app: App, person: Principal) -> None:
    """Count a new run against the account's limit for each minute. Raise if it is past that."""
    limit = person.account.runs_per_minute or app.settings.runs.per_minute
    await app.starts.take(person.account.id, limit)


async def identify(request: HTTPConnection, scope: str) -> Principal:
    """Return who sent a request. Raise unless their key or cookie is good for this scope."""
    # A key that is wrong must fail, and not fall back to the cookie.
    if (given := _authorization(request)) is None:
        given = f"Bearer {request.cookies.get(COOKIE, '')}"
    scheme, _, token = given.partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise Unauthenticated("Sign in, or send the header Authorization: Bearer KEY.")
    app: App = request.app.state.app
    account, kind, key = await app.database.read_inline(tokens.identify, token.strip())
    await app.settings_store.refresh()  # A command may just have changed them.
    if key.scopes is not None and scope not in (*key.scopes, "status"):
        raise Forbidden(f"This key cannot be used for {scope}.")
    if scope == "admin" and not account.admin:
        raise Forbidden("Only an admin can do this.")
    if key.scopes is not None and "library" not in key.scopes:
        # Other routes reach files too, by attaching and publishing.
        account = account.model_copy(update={"grants": sorted({*account.grants} - {"library"})})
    limited = kind == "key" and bool(key.scopes or key.expires_at)
    scopes = frozenset(key.scopes) if key.scopes else None
    is_a_model = "tasks" in (scopes or ())
    person = Principal(account, _ORIGINS[kind], limited, scopes, is_a_model)
    if scope == "credentials":
        person.require_unlimited()
    return person


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def address_of(request: Request) -> str:
    """Return the URL at which people reach Freehold."""
    app: App = request.app.state.app
    return app.settings.public_url or str(request.base_url).rstrip("/")


async def _idempotency_key(
    request: Request,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Key | None:
    if idempotency_key is None:
        return None
    body = await request.json() if await request.body() else None
    canonical = orjson.dumps([request.url.path, body], option=orjson.OPT_SORT_KEYS)
    return Key(idempotency_key, hashlib.sha256(canonical).hexdigest())


async def write_once(
    app: App,
    person: Principal,
    key: Key | None,
    create: Callable[Concatenate[sa.Connection, P], str],
    *args: P.args,
    **kwargs: P.kwargs,
) -> str:
    """Run `create` in a transaction and return its id, or the id that this key gave before."""
    return await app.database.write(
        lambda tx: once(tx, person.account.id, key, partial(create, tx, *args, **kwargs))
    )


#: The caller of a route that starts work, which counts against their limit of runs per minute.
RunStarter = Annotated[Principal, Depends(_within_rate_limit)]
#: The Idempotency-Key header with a digest of the request, for `write_once`.
KeyHeader = Annotated[Key | None, Depends(_idempotency_key)]
