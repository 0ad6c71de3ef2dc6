"""Signing in through an OpenID provider."""

from typing import Any
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import RedirectResponse

from freehold.accounts import sso
from freehold.app import App
from freehold.errors import FreeholdError, NotFound
from freehold.server.auth.accounts import set_cookie
from freehold.server.requests import TheApp, address_of, new_router
from freehold.settings import OidcSettings

router = new_router("/api/oidc", "sign-in")


@router.get("/start", response_class=RedirectResponse)
async def start(request: Request, app: TheApp) -> RedirectResponse:
    callback = f"{address_of(request)}/api/oidc/callback"
    outcome = await _at_provider(app, lambda client: client.authorize_redirect(request, callback))
    return outcome if isinstance(outcome, RedirectResponse) else _refused(outcome)


@router.get("/callback", response_class=RedirectResponse)
async def callback(request: Request, app: TheApp) -> RedirectResponse:
    async def claims_of(client: Any) -> dict[str, Any]:
        token = await client.authorize_access_token(request)
        claims = dict(token["userinfo"])  # From the ID token, whose signature and nonce held.
        if _settings(app).groups_claim not in claims:
            more = await client.userinfo(token=token)
            claims = dict(more) | claims if more["sub"] == claims["sub"] else claims
        return claims

    outcome = await _at_provider(app, claims_of)
    if isinstance(outcome, dict):
        try:
            outcome = await app.database.write(sso.sign_in, _settings(app), outcome)
        except FreeholdError as error:
            outcome = error
    if not isinstance(outcome, str):
        return _refused(outcome)
    response = RedirectResponse("/", 302)
    set_cookie(request, response, outcome)
    return response


def _settings(app: App) -> OidcSettings:
    if app.settings.oidc is None:
        raise NotFound("Single sign-on is not configured.")
    return app.settings.oidc


async def _at_provider(app: App, step: Any) -> Any:
    """Return what the step does, or the error if the provider lets it down."""
    settings = _settings(app)
    # Slow to import, and most installations never need them.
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
        return await step(client)
    except (AuthlibBaseError, JoseError, httpx2.HTTPError, KeyError, ValueError) as error:
        return FreeholdError(f"Signing in with {settings.label} failed: {error}")


def _refused(error: Exception) -> RedirectResponse:
    return RedirectResponse(f"/?error={quote(str(error)[:300])}", 302)
