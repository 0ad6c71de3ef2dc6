"""Nightly backups, for admins. No route gives a backup's content or its passphrase."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, JsonValue

from freehold.app import App
from freehold.configuration import secrets
from freehold.configuration.editor import Edit
from freehold.configuration.merging import page_limits
from freehold.configuration.sections import section_named
from freehold.configuration.store import SettingsStore
from freehold.errors import Conflict, FreeholdError, Invalid, Unavailable
from freehold.ledger.events import Json
from freehold.server.inputs import Input
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.automation import Zone
from freehold.settings.upkeep import Keep, TimeOfDay
from freehold.store import age
from freehold.store.backup_history import changing_history, read_history
from freehold.store.schema import now, to_datetime
from freehold.upkeep.nightly import plan as plans
from freehold.upkeep.nightly.plan import BackupPlan, is_in_place

T = TypeVar("T")

router = new_router("/api/admin/backups", "admin")

# A network disk that is down can block for good, and must not use up the threads that chats need.
_disk_threads = ThreadPoolExecutor(2, "backup-disk")
_LISTING_SECONDS, _PREPARING_SECONDS = 2, 20


class NewPlan(Input):
    folder: Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f]+$")]
    time: TimeOfDay = "03:30"
    #: The default is the caller's time zone.
    timezone: Zone | None = None
    keep: Keep = 7
    #: If this is left out, the current passphrase stays. With null, backups are not encrypted.
    passphrase: Annotated[str, Field(max_length=1000)] | None = None


class PlanView(BaseModel):
    folder: str
    time: str
    timezone: str
    keep: int
    encrypted: bool
    next: datetime
    #: Whether the folder is on the home's disk, so that one disk failure would lose both.
    on_home_disk: bool


class BackupView(BaseModel, from_attributes=True):
    path: str
    size: int
    taken_at: datetime
    good: bool
    encrypted: bool
    nightly: bool


class FailureView(BaseModel, from_attributes=True):
    at: datetime
    cause: str


class Backups(BaseModel):
    plan: PlanView | None
    #: Whether a backup is being made, or is about to be.
    running: bool
    failure: FailureView | None
    last_good: BackupView | None
    #: The backups whose files still exist, newest first.
    backups: list[BackupView]


@router.get("")
async def get_backups(admin: Caller, app: AppDep) -> Backups:
    history = await asyncio.to_thread(read_history, app.home)
    plan = _plan_in_force(app)
    listed = history.backups[::-1]
    with suppress(Unavailable):
        listed = await _in_disk_thread(lambda: [*filter(is_in_place, listed)], _LISTING_SECONDS)
    failure, last_good = history.failure, history.last_good
    return Backups(
        plan=plan and _plan_view(plan, app.home),
        running=history.running or history.requested,
        failure=failure and FailureView.model_validate(failure),
        last_good=last_good and BackupView.model_validate(last_good),
        backups=[*map(BackupView.model_validate, listed)],
    )


@router.put("/plan")
async def set_plan(given: NewPlan, admin: Caller, app: AppDep) -> Backups:
    """Switch nightly backups on, or change them. One is made at once, to show that it works."""
    admin.require_unlimited()
    store, folder = app.settings_store, given.folder.strip()
    old = _plan_in_force(app)
    plan: Json = given.model_dump(include={"time", "keep"}) | {"folder": folder}
    plan["timezone"] = given.timezone or app.automation.schedules.zone_of(admin.account)

    def prepare() -> str:
        # No folder may be made before the page's limits have allowed it.
        new = section_named("backups").validate("", plan, page_limits(app.home, store.current))
        if old and old.folder == new.folder:
            # The disk may be unmounted now, and the empty mount point must not be used instead.
            old.remake_folder()
            return old.mount_point
        return str(plans.prepare_folder(app.home, Path(new.folder)))

    passphrase = _passphrase_of(given, store)
    mount_point = await _in_disk_thread(prepare, _PREPARING_SECONDS)
    plan |= {"mount_point": mount_point, "passphrase": passphrase}
    await app.settings_editor.save({plans.KEY: Edit(plan)}, admin.account.name)
    await asyncio.to_thread(_request_backup, app)
    return await get_backups(admin, app)


@router.delete("/plan", status_code=204)
async def delete_plan(admin: Caller, app: AppDep) -> None:
    """Switch nightly backups off. Their files stay."""
    admin.require_unlimited()

    await app.settings_editor.save({plans.KEY: Edit(None)}, admin.account.name)

    def forget_failure() -> None:
        with changing_history(app.home) as history:
            history.requested, history.failure = False, None

    await asyncio.to_thread(forget_failure)


@router.post("")
async def back_up_now(admin: Caller, app: AppDep) -> Backups:
    """Begin a backup as the plan says. It is over when `running` is false."""
    admin.require_human()
    await asyncio.to_thread(_request_backup, app)
    return await get_backups(admin, app)


def _passphrase_of(given: NewPlan, store: SettingsStore) -> JsonValue:
    if "passphrase" not in given.model_fields_set:
        old = store.entries[plans.KEY].value if plans.KEY in store.entries else None
        return old.get("passphrase") if isinstance(old, dict) else None
    if given.passphrase is None:
        return None
    if age.check_passphrase(given.passphrase) != given.passphrase.strip():
        raise Invalid("The passphrase must not begin or end with a space.")
    return {secrets.NEW: given.passphrase}


def _request_backup(app: App) -> None:
    with changing_history(app.home) as history:
        if not _plan_in_force(app):
            raise Conflict("Choose a folder for the backups first.")
        history.requested = True


def _plan_in_force(app: App) -> BackupPlan | None:
    """Why a stored plan is not in force shows as the last failure."""
    with suppress(FreeholdError):
        return plans.plan_in(app.settings_store)
    return None


async def _in_disk_thread(work: Callable[[], T], seconds: float) -> T:
    try:
        return await asyncio.wait_for(asyncio.wrap_future(_disk_threads.submit(work)), seconds)
    except TimeoutError:
        raise Unavailable("The disk for the backups does not answer.") from None


def _plan_view(plan: BackupPlan, home: Path) -> PlanView:
    return PlanView(
        **plan.model_dump(),
        encrypted=bool(plan.passphrase),
        next=to_datetime(plan.night_after(now())),
        on_home_disk=plan.mount_point == str(plans.mount_point_of(home)),
    )
