"""Look after the homes and the bucket, once machines have joined with homes of their own."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial

import sqlalchemy as sa

from freehold.accounts.people import accounts
from freehold.app import App
from freehold.errors import FreeholdError
from freehold.library.records import files
from freehold.library.stores import FOLDER, ObjectMissing
from freehold.machines import records
from freehold.machines.tables import holds, saved
from freehold.store.migrate import delete_migration_backups
from freehold.store.schema import DAY_MS, Row, first_id, now
from freehold.upkeep import objects
from freehold.upkeep.backup import has_owner
from freehold.upkeep.retention import MIGRATION_BACKUP_DAYS

_TIDY_SECONDS, _SWEEP_SECONDS, _RETRY_SECONDS = 600, 6 * 3600, 10

log = logging.getLogger(__name__)


async def look_after_homes(app: App) -> None:
    """Do this until cancelled, in every process. While there is one home, it only waits."""
    node = app.node
    await app.holds.is_needed.wait()
    node.bus.on("tidy home", partial(_tidy_home, app))
    tidy = partial(_repeat, partial(_share_and_tidy, app), _TIDY_SECONDS)
    sweep = partial(_repeat, partial(_sweep_bucket, app), _SWEEP_SECONDS)
    async with (
        node.run_as_leader(f"home {node.home_id}", tidy),
        node.run_as_leader("bucket", sweep),
    ):
        await asyncio.Future()


async def _repeat(work: Callable[[], Coroutine[None, None, None]], seconds: float) -> None:
    problem = ""
    while True:
        try:
            await work()
            problem = ""
        except (FreeholdError, OSError) as error:
            if str(error) != problem:
                log.warning("Looking after the workspaces failed, and is tried again. %s", error)
            problem = str(error)
        await asyncio.sleep(_RETRY_SECONDS if problem else seconds)


async def _share_and_tidy(app: App) -> None:
    if (await app.database.read(records.read_sharing)).only_home == app.node.home_id:
        await _copy_everything(app)
    await _tidy_home(app)


async def _copy_everything(app: App) -> None:
    """Put all that only this home has in the bucket. The other homes are waiting for that."""
    await app.holds.notice_joiners()
    await app.node.bus.ask_all("machine joined")
    for name in await asyncio.to_thread(app.holds.copies.names_here):
        async with app.holds.changing(name):
            pass
    in_folder = files.c.ready & (files.c.store == FOLDER)
    for file in await asyncio.to_thread(list, objects.each_row(app.database, files, in_folder)):
        if await asyncio.to_thread(_send_to_bucket, app, file):
            await app.library.stores.delete(FOLDER, file.id)
    await app.database.write(records.change_sharing, only_home=None)
    log.info("The workspaces are now in the bucket, where every machine can reach them.")


def _send_to_bucket(app: App, file: Row) -> bool:
    """Copy a file that was stored before there was a bucket. Return whether it is there now."""
    stores = app.library.stores
    with app.database.reading() as tx:
        owner = tx.scalar(sa.select(accounts.c.name).filter_by(id=file.owner_id))
    store = stores.choose(owner if file.space == "private" else None)
    try:
        with objects.spooled(stores.read(FOLDER, file.id), app.home) as spooled:
            objects.send(stores, store, file.id, spooled)
    except ObjectMissing:
        return False
    with app.database.writing() as tx:
        moved = files.update().filter_by(id=file.id, ready=True).values(store=store)
        is_wanted = bool(tx.execute(moved).rowcount)
    if not is_wanted:
        stores.delete_all(store, [file.id])
    return is_wanted


async def _tidy_home(app: App) -> None:
    """Delete this home's copies of what was deleted or erased, also while it was switched off."""

    def tidy() -> None:
        with app.database.reading() as tx:
            is_complete = records.read_sharing(tx).is_complete
            erased_at = tx.scalar(sa.select(sa.func.max(accounts.c.erased_at))) or 0
            app.skills.drop_deleted(tx)
        delete_migration_backups(app.home, max(erased_at, now() - MIGRATION_BACKUP_DAYS * DAY_MS))
        if is_complete:
            app.holds.copies.drop_unneeded([*app.space.sandboxes.copy().values()])

    await asyncio.to_thread(tidy)


async def _sweep_bucket(app: App) -> None:
    """Delete what a crash has left: unfinished saves, and checkouts whose tasks never began."""
    bucket = app.holds.copies.bucket
    # The listing comes first. What is in it, and in no manifest when nobody saves, stays unused.
    found = await asyncio.to_thread(bucket.listing)
    is_held = sa.exists().where(holds.c.name == saved.c.name).label("is_held")
    for row in await app.database.read(lambda tx: tx.execute(sa.select(saved, is_held)).all()):
        object_ids = found.pop(folder := bucket.folder_of(row.name), set())
        if row.is_held:
            continue
        is_old = row.name < first_id(now() - DAY_MS)
        if is_old and not await asyncio.to_thread(has_owner, app.database, row.name):
            await app.holds.delete(row.name)
        elif len(object_ids) > row.objects:
            try:
                manifest = await asyncio.to_thread(bucket.manifest, row.name, row.manifest)
            except ObjectMissing:
                continue
            await asyncio.to_thread(bucket.delete, folder, object_ids - manifest.all_objects)
    for folder, object_ids in found.items():
        await asyncio.to_thread(bucket.delete, folder, object_ids)
