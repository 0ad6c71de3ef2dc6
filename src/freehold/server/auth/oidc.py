"""Signing in through an OpenID provider."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import RedirectResponse

from freehold.accounts import sso
from freehold.app import App
from freehold.errors import FreeholdError, NotFound
from freehold.server.auth.accounts import set_cookie
from freehold.server.requests import AppDep, address_of, new_router
from freehold.settings import OidcSettings

router = new_router("/api/oidc", "sign-in")

_ASKED = "asked_for_groups"


@router.get("/start", response_class=RedirectResponse)
async def start(request: Request, app: AppDep) -> RedirectResponse:
    return await _send_to_provider(request, app, may_ask_for_groups=True)


@router.get("/callback", response_class=RedirectResponse)
async def callback(request: Request, app: AppDep) -> RedirectResponse:
    # A provider may offer the scope `groups`, and yet refuse it to this client.
    if request.query_params.get("error") == "invalid_scope" and request.session.pop(_ASKED, False):
        return await _send_to_provider(request, app, may_ask_for_groups=False)
    settings = _settings(app)
    try:
        with _provider(app, settings) as client:
            token = await client.authorize_access_token(request)
            claims = dict(token["userinfo"])  # Authlib has checked its signature and nonce.
            if settings.groups_claim not in claims:
                more = await client.userinfo(token=token)
                if more["sub"] == claims["sub"]:
                    claims = dict(more) | claims
        cookie = await app.database.write(sso.sign_in, settings, claims)
    except FreeholdError as error:
        return _show_error(error)
    if isinstance(cookie, FreeholdError):
        return _show_error(cookie)
    response = RedirectResponse("/", 302)
    set_cookie(request, response, cookie)
    return response


async def _send_to_provider(
    request: Request, app: App, *, may_ask_for_groups: bool
) -> RedirectResponse:
    """Authelia and others name a person's groups only under the scope `groups`, so ask for it."""
    settings, callback = _settings(app), f"{address_of(request)}/api/oidc/callback"
    scope, is_default = settings.scope, "scope" not in settings.model_fields_set
    try:
        with _provider(app, settings) as client:
            offered = (await client.load_server_metadata()).get("scopes_supported", ())
            if may_ask_for_groups and is_default and "groups" in offered:
                scope, request.session[_ASKED] = f"{scope} groups", True
            sent: RedirectResponse = await client.authorize_redirect(request, callback, scope=scope)
    except FreeholdError as error:
        return _show_error(error)
    return sent


def _settings(app: App) -> OidcSettings:
    if app.settings.oidc is None:
        raise NotFound("Single sign-on is not configured.")
    return app.settings.oidc


@contextmanager
def _provider(app: App, settings: OidcSettings) -> Iterator[Any]:
    """Yield a client of the provider, and turn its failures into a FreeholdError."""
    # These are slow to import, and most installations never need them.
    import httpx2
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.starlette_client import OAuth
    from joserfc.errors import JoseError

    client = OAuth().register(
        "provider",
        client_id=settings.client_id,
        client_secret=app.oidc_secret,
        server_metadata_url=f"{settings.issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": settings.scope, "code_challenge_method": "S256"},
    )
    try:
        yield client
    except (AuthlibBaseError, JoseError, httpx2.HTTPError, KeyError, ValueError) as error:
        raise FreeholdError(f"Signing in with {settings.label} failed: {error}") from error


def _show_error(error: Exception) -> RedirectResponse:
    return RedirectResponse(f"/?error={quote(str(error)[:300])}", 302)
