"""Accounts and groups, for admins. No route here or elsewhere shows an admin another's chats."""

from collections import Counter
from typing import Annotated

import sqlalchemy as sa
from fastapi import Request
from pydantic import BaseModel, Field

from freehold.accounts import groups, passwords, people, tokens
from freehold.accounts.people import AccountSummary
from freehold.server.inputs import Change, Id, Input, Name
from freehold.server.requests import AppDep, Caller, address_of, new_router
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


class PasswordLink(BaseModel):
    link: str


class InvitedAccount(AccountSummary, frozen=True):
    link: str


class Grants(Input):
    grants: Names


class Grant(BaseModel):
    name: str
    description: str


@router.get("/accounts")
async def list_accounts(admin: Caller, app: AppDep) -> Page[AccountSummary]:
    return Page(items=[AccountSummary(**dict(a)) for a in await app.database.read(people.everyone)])


@router.post("/accounts")
async def invite(given: NewAccount, request: Request, admin: Caller, app: AppDep) -> InvitedAccount:
    """Create an account. Its owner sets a password through the link."""
    admin.require_unlimited()

    def invite(tx: sa.Connection) -> InvitedAccount:
        account = people.add(tx, given.name, admin=given.admin, groups=given.groups)
        link = address_of(request) + passwords.new_link(tx, account.id)
        return InvitedAccount(**dict(account), link=link)

    return await app.database.write(invite)


@router.patch("/accounts/{id}")
async def change_account(
    id: Id, given: AccountChange, admin: Caller, app: AppDep
) -> AccountSummary:
    if given.admin:
        admin.require_unlimited()

    def change(tx: sa.Connection) -> people.Account:
        was_disabled = people.get(tx, id).disabled
        account = people.change_keeping_an_admin(tx, id, **given.changes)
        if account.disabled != was_disabled:
            tokens.revoke_all(tx, id, "cookie", "terminal", "link")
        return account

    account = await app.database.write(change)
    if given.disabled:
        await app.stopping.cancel_all(id)
    if given.changes.keys() & {"dollars_per_day", "tokens_per_day"}:
        await app.host_mode.wake_deferred()
    return AccountSummary(**dict(account))


@router.post("/accounts/{id}/link")
async def reset_password(id: Id, request: Request, admin: Caller, app: AppDep) -> PasswordLink:
    admin.require_unlimited()
    path = await app.database.write(lambda tx: passwords.new_link(tx, people.get(tx, id).id))
    return PasswordLink(link=address_of(request) + path)


@router.get("/accounts/{id}/keys")
async def list_their_keys(id: Id, admin: Caller, app: AppDep) -> Page[tokens.ApiKey]:
    return Page(items=await app.database.read(lambda tx: tokens.keys_of(tx, people.get(tx, id).id)))


@router.delete("/accounts/{id}/keys/{key_id}", status_code=204)
async def revoke_their_key(id: Id, key_id: Id, admin: Caller, app: AppDep) -> None:
    await app.database.write(tokens.revoke_key, id, key_id)


@router.get("/groups")
async def list_groups(admin: Caller, app: AppDep) -> Page[groups.Group]:
    return Page(items=await app.database.read(groups.list_groups))


@router.put("/groups/{name}")
async def put_group(name: Id, given: Grants, admin: Caller, app: AppDep) -> groups.Group:
    return await app.database.write(groups.put, people.check_name(name), given.grants)


@router.delete("/groups/{name}", status_code=204)
async def delete_group(name: Id, admin: Caller, app: AppDep) -> None:
    await app.database.write(people.delete_group, name)


@router.get("/grants")
async def list_grants(admin: Caller, app: AppDep) -> Page[Grant]:
    grants = dict(groups.GRANTS)
    per_server = Counter(model.server for model in app.catalogue.models.values())
    for model in app.catalogue.models.values():
        # The models of a long list are granted beside their server, where they can be searched.
        if model.server is None or per_server[model.server] <= 20:
            grants[f"model:{model.name}"] = f"The {model.location} model {model.name}"
    for server in app.toolbox.servers.values():
        grants[server.grant] = f"The {server.settings.location} tool server {server.name}"
    for name in app.skills.shared()[0]:
        grants[f"skill:{name}"] = f"The shared skill {name}"
    for name in app.documents.names:
        grants[f"assets:{name}"] = f"The brand pack {name}"
    return Page(items=[Grant(name=name, description=text) for name, text in grants.items()])
