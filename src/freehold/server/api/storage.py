"""How much of the disk people use, their quotas, and what must work when the disk is full."""

import asyncio
import heapq
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.app import App
from freehold.configuration.sections import Key
from freehold.configuration.updating import update
from freehold.ledger.events import Json
from freehold.runs.tables import chats, projects
from freehold.server.inputs import Change, Id, Input
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.upkeep import Mebibytes
from freehold.store.disk import Disk
from freehold.store.reserve import Reserve

router = new_router("/api/storage", "chats")
admin = new_router("/api/admin/storage", "admin")

_LISTED = 10
#: Besides every DELETE, the requests whose paths end in these may use the reserve.
_ESSENTIAL = ("/cancel", "/erase", "/sign-in", "/sign-out", "/links/check", "/links/redeem")


class LargeWorkspace(BaseModel):
    kind: Literal["chat", "project"]
    id: str
    title: str
    bytes: int


class Storage(BaseModel):
    """One person's use and quota, in bytes."""

    used: int
    quota: int
    workspaces: int
    library: int


class OwnStorage(Storage):
    #: The number of bytes that a new workspace may hold.
    workspace_quota: int
    largest: list[LargeWorkspace]


class PersonStorage(Storage):
    id: str
    name: str
    #: This person's own quota, in place of the default.
    quota_mib: int | None


class AllStorage(BaseModel):
    total: int
    free: int
    reserve: int
    #: The default quotas, if an admin has set them.
    workspace_mib: int | None
    person_mib: int | None
    people: list[PersonStorage]


class DefaultQuotas(Change):
    workspace_mib: Mebibytes | None = None
    person_mib: Mebibytes | None = None


class AccountQuota(Input):
    quota_mib: Mebibytes | None


@router.get("")
async def get_own_storage(person: Caller, app: AppDep) -> OwnStorage:
    space, account = app.space, person.account
    storage = await asyncio.to_thread(_storage_of, app, account)
    sizes = space.cached_usage(account.name).workspaces
    return OwnStorage(
        **dict(storage),
        workspace_quota=space.quotas.of_workspace(0, 0, space.disk().spare).most,
        largest=await app.database.read(_largest, account.id, sizes),
    )


@admin.get("")
async def get_all_storage(person: Caller, app: AppDep) -> AllStorage:
    quotas, disk = app.settings.quotas, Disk.of(app.home)
    return AllStorage(
        total=disk.total,
        free=disk.free_bytes,
        reserve=app.space.reserve.held,
        workspace_mib=quotas.workspace_mib,
        person_mib=quotas.person_mib,
        people=[
            PersonStorage(
                **dict(await asyncio.to_thread(_storage_of, app, account)),
                id=account.id,
                name=account.name,
                quota_mib=quotas.people.get(account.id),
            )
            for account in await app.database.read(people.everyone)
        ],
    )


@admin.patch("", status_code=204)
async def set_usual_quotas(given: DefaultQuotas, person: Caller, app: AppDep) -> None:
    """Set the default quotas. Null restores the built-in one. No files are deleted."""
    await _change_quotas(app, person, lambda old: old | given.changes)


@admin.patch("/{id}", status_code=204)
async def set_own_quota(id: Id, given: AccountQuota, person: Caller, app: AppDep) -> None:
    """Give one account a quota of its own. Null gives it the usual one."""
    account = await app.database.read(people.get, id)
    own = {account.id: given.quota_mib}
    await _change_quotas(app, person, lambda old: old | {"people": old.get("people", {}) | own})


async def _change_quotas(app: App, admin: Caller, change: Callable[[Json], Json]) -> None:
    """The editor leaves out whatever `change` sets to None."""
    editor, author = app.settings_editor, admin.account.name
    async with app.space.reserve.borrowed():
        await update(editor, Key("quotas"), lambda old: change(old or {}), author)


def warning_for(app: App, account: Account) -> str | None:
    """Return a warning about disk space, if one is due. Admins are warned earlier than others."""
    disk = Disk.of(app.home)
    if account.admin and disk.is_low:
        return (
            f"Freehold's disk is almost full, with {disk.describe()}. Free some space on it. The "
            "page Admin > Storage shows how much each person holds."
        )
    if disk.spare <= 0:
        return (
            "Freehold's disk is almost full, so no new files can be saved. Delete files or chats "
            "that you no longer need, or ask an admin to free some space."
        )
    usage = app.space.cached_usage(account.name)
    if usage.total and app.space.person_limit(usage, disk.spare).is_near:
        # Measure again, since files may have been deleted. The web app asks every few seconds.
        usage = app.space.measure_usage(account.name, timeout=0.1)
        limit = app.space.person_limit(usage, disk.spare)
        return limit.advice if limit.is_near else None
    return None


class DiskReserveMiddleware:
    """Middleware that lets people stop work, delete things and sign in when the disk is full."""

    def __init__(self, app: ASGIApp, reserve: Reserve) -> None:
        self._app, self._reserve = app, reserve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path = scope.get("method"), scope.get("path", "")
        is_essential = method == "POST" and path.endswith(_ESSENTIAL)
        if not (is_essential or method == "DELETE" or path == "/api/oidc/callback"):
            return await self._app(scope, receive, send)
        async with AsyncExitStack() as loan:
            await loan.enter_async_context(self._reserve.borrowed())

            async def give_back_and_send(message: Message) -> None:
                # Whatever the caller does next must not find the reserve's space free.
                await loan.aclose()
                await send(message)

            return await self._app(scope, receive, give_back_and_send)


def _storage_of(app: App, account: Account) -> Storage:
    usage = app.space.measure_usage(account.name, timeout=None)
    limit, library = app.space.person_limit(usage, app.space.disk().spare), usage.holdings.library
    return Storage(
        used=limit.used, quota=limit.most, workspaces=limit.used - library, library=library
    )


def _largest(tx: sa.Connection, owner_id: str, sizes: dict[str, int]) -> list[LargeWorkspace]:
    ids = [id for id in heapq.nlargest(_LISTED, sizes, key=sizes.__getitem__) if sizes[id]]
    titled = sa.union_all(
        sa.select(sa.literal("chat"), chats.c.id, chats.c.title).where(
            chats.c.owner_id == owner_id, chats.c.id.in_(ids)
        ),
        sa.select(sa.literal("project"), projects.c.id, projects.c.name).where(
            projects.c.owner_id == owner_id, projects.c.id.in_(ids)
        ),
    )
    found = [
        LargeWorkspace(kind=kind, id=id, title=title, bytes=sizes[id])
        for kind, id, title in tx.execute(titled)
    ]
    return sorted(found, key=lambda workspace: -workspace.bytes)
