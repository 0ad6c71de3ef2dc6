"""One's own API keys."""

from typing import Annotated

from fastapi import Request
from pydantic import Field

from freehold.accounts import tokens
from freehold.server.inputs import Id, Input, Title
from freehold.server.requests import AppDep, Caller, address_of, new_router
from freehold.store.schema import Page

router = new_router("/api/keys", "credentials")


class NewKey(Input):
    name: Title
    scopes: Annotated[list[tokens.Scope], Field(min_length=1, max_length=20)] | None = None
    expires_in_days: Annotated[float, Field(gt=0, le=36_500)] | None = None


class IssuedKey(tokens.ApiKey):
    key: str
    #: The address at which a program reaches Freehold with the key.
    address: str


@router.post("")
async def create_key(given: NewKey, request: Request, person: Caller, app: AppDep) -> IssuedKey:
    """Create an API key. The reply is the only time that the key is shown."""
    secret = await app.database.write(
        tokens.issue,
        "key",
        person.account.id,
        name=given.name,
        scopes=given.scopes,
        days=given.expires_in_days,
    )
    [key] = await app.database.read(tokens.keys_of, person.account.id, secret)
    return IssuedKey(**dict(key), key=secret, address=address_of(request))


@router.get("")
async def list_keys(person: Caller, app: AppDep) -> Page[tokens.ApiKey]:
    return Page(items=await app.database.read(tokens.keys_of, person.account.id))


@router.delete("/{id}", status_code=204)
async def revoke_key(id: Id, person: Caller, app: AppDep) -> None:
    await app.database.write(tokens.revoke_key, person.account.id, id)
