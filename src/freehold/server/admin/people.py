"""Accounts and groups, for admins. No route here or elsewhere shows an admin another's chats."""

from typing import Annotated

import sqlalchemy as sa
from fastapi import Request
from pydantic import BaseModel, Field

from freehold.accounts import groups, passwords, people, tokens
from freehold.accounts.people import Standing
from freehold.server.requests import Change, Id, Input, Name, TheApp, Who, address_of, new_router
from freehold.settings.models import Dollars
from freehold.store.schema import Page

router = new_router("/api/admin", "admin")

Names = Annotated[list[Name], Field(max_length=200)]


class NewAccount(Input):
    name: Name
    admin: bool = False
    groups: Names | None = None


class AccountChange(Change):
    admin: bool = False
    groups: Names = Field([])
    disabled: bool = False
    runs_per_minute: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    dollars_per_day: Dollars | None = None
    tokens_per_day: Annotated[int, Field(ge=0, le=1 << 50)] | None = None


class Link(BaseModel):
    link: str


class Invited(Standing, frozen=True):
    link: str


class Grants(Input):
    grants: Names


class Grant(BaseModel):
    name: str
    description: str


@router.get("/accounts")
async def list_accounts(admin: Who, app: TheApp) -> Page[Standing]:
    return Page(items=[Standing(**dict(a)) for a in await app.database.read(people.everyone)])


@router.post("/accounts")
async def invite(given: NewAccount, request: Request, admin: Who, app: TheApp) -> Invited:
    """Create an account. Its owner sets a password through the link."""

    admin.require_unlimited()

    def invite(tx: sa.Connection) -> Invited:
        account = people.add(tx, given.name, admin=given.admin, groups=given.groups)
        return Invited(
            **dict(account), link=address_of(request) + passwords.new_link(tx, account.id)
        )

    return await app.database.write(invite)


@router.patch("/accounts/{id}")
async def change_account(id: Id, given: AccountChange, admin: Who, app: TheApp) -> Standing:
    if given.admin:
        admin.require_unlimited()

    def change(tx: sa.Connection) -> people.Account:
        was_disabled = people.get(tx, id).disabled
        account = people.administer(tx, id, **given.changes)
        if account.disabled != was_disabled:
            tokens.revoke_all(tx, id, "cookie", "terminal", "link")
        return account

    account = await app.database.write(change)
    if given.disabled:
        await app.stopping.cancel_all(id)
    if given.changes.keys() & {"dollars_per_day", "tokens_per_day"}:
        await app.host_mode.wake_deferred()
    return Standing(**dict(account))


@router.post("/accounts/{id}/link")
async def reset_password(id: Id, request: Request, admin: Who, app: TheApp) -> Link:
    admin.require_unlimited()
    path = await app.database.write(lambda tx: passwords.new_link(tx, people.get(tx, id).id))
    return Link(link=address_of(request) + path)


@router.get("/accounts/{id}/keys")
async def list_their_keys(id: Id, admin: Who, app: TheApp) -> Page[tokens.Key]:
    return Page(items=await app.database.read(lambda tx: tokens.keys_of(tx, people.get(tx, id).id)))


@router.delete("/accounts/{id}/keys/{key_id}", status_code=204)
async def revoke_their_key(id: Id, key_id: Id, admin: Who, app: TheApp) -> None:
    await app.database.write(tokens.revoke_key, id, key_id)


@router.get("/groups")
async def list_groups(admin: Who, app: TheApp) -> Page[groups.Group]:
    return Page(items=await app.database.read(groups.list_groups))


@router.put("/groups/{name}")
async def put_group(name: Id, given: Grants, admin: Who, app: TheApp) -> groups.Group:
    return await app.database.write(groups.put, people.check_name(name), given.grants)


@router.delete("/groups/{name}", status_code=204)
async def delete_group(name: Id, admin: Who, app: TheApp) -> None:
    await app.database.write(people.delete_group, name)


@router.get("/grants")
async def list_grants(admin: Who, app: TheApp) -> Page[Grant]:
    models = {
        f"model:{m.name}": f"The {m.location} model {m.name}" for m in app.catalogue.models.values()
    }
    servers = {
        s.grant: f"The {s.settings.location} tool server {s.name}"
        for s in app.toolbox.servers.values()
    }
    skills = {f"skill:{name}": f"The shared skill {name}" for name in app.skills.shared()[0]}
    packs = {f"assets:{n}": f"The brand pack {n}" for n in app.documents.names}
    return Page(
        items=[
            Grant(name=n, description=text)
            for n, text in (groups.GRANTS | models | servers | skills | packs).items()
        ]
    )
