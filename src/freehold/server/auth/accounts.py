"""Signing in and out, and the one-time links that set a password."""

import ipaddress
from typing import Annotated

from fastapi import Request, Response
from pydantic import BaseModel, Field

from freehold.accounts import passwords, people, tokens
from freehold.accounts.people import Account
from freehold.server.inputs import Change, Input, Name
from freehold.server.requests import COOKIE, AppDep, Caller, address_of, new_router
from freehold.settings.automation import Zone

router = new_router("/api", "account")
credentials = new_router("/api", "credentials")

Password = Annotated[str, Field(max_length=1024)]


class Credentials(Input):
    name: Name
    password: Password


class LinkToken(Input):
    token: Name


class LinkRedemption(LinkToken):
    #: The account's name. Only the link that creates the first admin needs it.
    name: Annotated[str, Field(max_length=200)] = ""
    password: Password


class ProfileChange(Change):
    guidance: Annotated[str, Field(max_length=4000)] = ""
    preferences: people.Preferences = people.Preferences()
    #: An IANA name, such as Europe/Lisbon. With null, the home's zone is used.
    timezone: Zone | None = None
    #: A BCP 47 tag, such as pt-PT.
    language: people.Language | None = None


class PasswordChange(Input):
    current: Password
    new: Password


class SignInOptions(BaseModel):
    #: The label of the single sign-on button.
    oidc: str | None


class LinkTarget(BaseModel):
    name: str | None


@router.get("/me")
async def get_me(person: Caller) -> Account:
    return person.account


@router.patch("/me")
async def change_me(given: ProfileChange, person: Caller, app: AppDep) -> Account:
    changes = given.changes
    if "preferences" in changes:
        named = given.preferences.model_dump(exclude_unset=True)
        changes["preferences"] = person.account.preferences.model_dump() | named
    return await app.database.write(people.change, person.account.id, **changes)


@credentials.post("/me/password", status_code=204)
async def change_password(
    given: PasswordChange, person: Caller, app: AppDep, request: Request, response: Response
) -> None:
    """Change the caller's password, and sign every other browser out."""
    cookie = await app.passwords.change(
        person.account, given.current, given.new, _client_address(request)
    )
    set_cookie(request, response, cookie)


@router.get("/sign-in")
async def ways_in(app: AppDep) -> SignInOptions:
    return SignInOptions(oidc=app.settings.oidc.label if app.settings.oidc else None)


@router.post("/sign-in", status_code=204)
async def sign_in(given: Credentials, app: AppDep, request: Request, response: Response) -> None:
    cookie = await app.passwords.sign_in(given.name, given.password, _client_address(request))
    set_cookie(request, response, cookie)


@router.post("/sign-out", status_code=204)
async def sign_out(person: Caller, app: AppDep, request: Request, response: Response) -> None:
    await app.database.write(tokens.revoke, request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE)


@router.post("/links/check")
async def check_link(given: LinkToken, app: AppDep) -> LinkTarget:
    """Say whose password a link sets. `name` is null if it creates the admin."""
    account = await app.database.write(passwords.link_account, given.token)
    return LinkTarget(name=account.name if account else None)


@router.post("/links/redeem", status_code=204)
async def redeem_link(
    given: LinkRedemption, app: AppDep, request: Request, response: Response
) -> None:
    """Set a password with a one-time link, and sign in."""
    cookie = await app.passwords.redeem(given.token, given.name, given.password)
    set_cookie(request, response, cookie)


def _client_address(request: Request) -> str:
    """Return the address that attempts count against: the client's, behind a trusted proxy."""
    host = request.client.host if request.client else ""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    # One machine can take any address in its /64.
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


def set_cookie(request: Request, response: Response, token: str) -> None:
    # Behind a proxy that ends TLS, only the browser knows that the page is on HTTPS.
    secure = request.headers.get("origin", address_of(request)).startswith("https")
    seconds = (tokens.LIFETIME_DAYS["cookie"] or 0) * 86_400
    response.set_cookie(COOKIE, token, seconds, httponly=True, samesite="lax", secure=secure)
