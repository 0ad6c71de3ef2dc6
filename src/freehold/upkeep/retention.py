"""Remove runs and files once they are older than the operator keeps them."""

import asyncio
import logging
import re
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from freehold import vault
from freehold.accounts.tokens import tokens
from freehold.app import App
from freehold.automation.tables import items, outbox
from freehold.errors import Conflict, FreeholdError, NotFound
from freehold.home import write_atomically
from freehold.learning import proposals
from freehold.ledger import events as e
from freehold.ledger.chain import events
from freehold.library.records import files
from freehold.machines.tables import saved
from freehold.memory.tables import uses
from freehold.notifications.outbox import UNSENT
from freehold.runs.tables import UNFINISHED, chats, idempotency_keys, runs
from freehold.store.cleanups import Cleanup, ask_for_vacuum
from freehold.store.migrate import delete_migration_backups
from freehold.store.schema import DAY_MS, first_id, now
from freehold.tasks.tables import CLOSED, tasks
from freehold.tools.servers.programs import homes
from freehold.upkeep import loose_runs, ownership

KEY_DAYS = 30
#: A backup from before a migration holds what people delete later, so it is not kept for long.
MIGRATION_BACKUP_DAYS = 7

_BATCH = 200
_CLOCK_FILE, _JUMP_DAYS = "cache/tidied", 7
_ID = re.compile("[0-9a-f]{25}(?![0-9a-f])")
#: The types of event in which a file is attached, fetched, published or linked to.
_FILE_EVENTS = [kind.type for kind in (e.RunStarted, e.RunSteered, e.ModelReplied, e.CallFinished)]

log = logging.getLogger(__name__)


async def run_retention(app: App) -> None:
    """Remove old data once a day, until cancelled. Only one process may run this."""
    changed = asyncio.Event()
    app.settings_store.follow(lambda settings: changed.set(), "retention")
    while True:
        changed.clear()
        try:
            async with app.space.reserve.borrowed():
                if _is_clock_steady(app.home):
                    await _remove_old_data(app)
            pause = DAY_MS / 1000
        except (FreeholdError, OSError) as error:
            log.warning("Old data could not be removed, and is tried again in an hour. %s", error)
            pause = 3600
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), pause)


def _is_clock_steady(home: Path) -> bool:
    """Return False for a day after the clock has jumped, since it may be wrong."""
    last_check, steady_from = now(), 0
    with suppress(FileNotFoundError, ValueError):
        last_check, steady_from = map(int, (home / _CLOCK_FILE).read_text().split())
    if abs(now() - last_check) > _JUMP_DAYS * DAY_MS:
        steady_from = now() + DAY_MS
    (home / _CLOCK_FILE).parent.mkdir(exist_ok=True)
    write_atomically(home / _CLOCK_FILE, f"{now()} {steady_from}".encode())
    return now() >= steady_from


async def _remove_old_data(app: App) -> None:
    wanted, removed = app.settings.retention, dict.fromkeys(("chats", "runs", "files"), 0)
    await app.database.write(_delete_expired)
    await asyncio.to_thread(delete_migration_backups, app.home, _ago(MIGRATION_BACKUP_DAYS))
    await _remove_homes_of_programs(app)
    if wanted.run_days:
        before = _ago(wanted.run_days)
        removed["chats"] = await _remove_chats(app, before)
        removed["runs"] = await loose_runs.erase(app, runs.c.id < first_id(before))
        by_no_chat = uses.c.chat_id.is_(None) & (uses.c.pack_id < first_id(before))
        await app.database.write(lambda tx: tx.execute(uses.delete().where(by_no_chat)))
    if wanted.file_days:
        removed["files"] = await _remove_files(app, _ago(wanted.file_days))
    # A day is longer than any upload takes.
    await app.library.sweep(_ago(1))
    if any(removed.values()):
        await app.database.scrub()
        await app.database.write(ask_for_vacuum)
        log.info(
            "Retention removed %(chats)d chats, %(runs)d other runs, %(files)d files.", removed
        )


async def _remove_homes_of_programs(app: App) -> None:
    # The folders are listed first, so that one of an entry that is added meanwhile stays.
    names = {*await asyncio.to_thread(app.holds.copies.names_here)}
    names |= await app.database.read(lambda tx: set(tx.scalars(sa.select(saved.c.name))))
    for name in await app.database.read(homes.unreachable, names, app.settings_store.file.mcp):
        await app.holds.delete(name)


def _ago(days: float) -> int:
    return max(0, now() - int(days * DAY_MS))


def _active_since(time: int) -> sa.ColumnElement[bool]:
    latest = sa.func.coalesce(runs.c.rested_at, runs.c.created_at)
    return runs.c.state.in_(UNFINISHED) | (latest >= time)


def _delete_expired(tx: sa.Connection) -> None:
    for table in (tokens, vault.table):
        tx.execute(table.delete().where(table.c.expires_at < now()))
    # A key has no time of its own. One that steers an old run or task has that one's id.
    result, before = idempotency_keys.c.result_id, _ago(KEY_DAYS)
    in_use = (
        sa.exists().where(named == result, _active_since(before))
        for named in (runs.c.id, runs.c.chat_id)
    )
    tx.execute(idempotency_keys.delete().where(result < first_id(before), ~sa.or_(*in_use)))


async def _remove_chats(app: App, before: int) -> int:
    unused = sa.and_(
        chats.c.cursor < first_id(before),
        chats.c.seen_at < before,
        ~chats.c.pinned,
        ~sa.exists().where(runs.c.chat_id == chats.c.id, _active_since(before)),
        ~sa.exists().where(tasks.c.id == chats.c.id, tasks.c.state.not_in(CLOSED)),
        ~sa.exists().where(
            proposals.table.c.id == chats.c.id, proposals.table.c.state == "pending"
        ),
        ~sa.exists().where(
            items.c.chat_id == chats.c.id,
            outbox.c.item_id == items.c.id,
            outbox.c.status.in_(UNSENT),
        ),
    )

    def next_after(tx: sa.Connection, chat_id: str) -> sa.Row[str, str] | None:
        query = sa.select(chats.c.id, chats.c.owner_id).where(unused, chats.c.id > chat_id)
        return tx.execute(query.order_by(chats.c.id).limit(1)).first()

    count, after = 0, ""
    while chat := await app.database.read(next_after, after):
        after = chat.id
        with suppress(NotFound, Conflict):
            await app.stopping.delete_chat(chat.owner_id, chat.id, unused)
            count += 1
    return count


async def _remove_files(app: App, before: int) -> int:
    old = sa.select(files.c.id).where(files.c.ready, files.c.created_at < before)
    began, after = now(), ""
    unused = await app.database.read(lambda tx: set(tx.scalars(old)))

    def keep_named(tx: sa.Connection, run_id: str) -> str:
        """Keep the files that the next page of runs names, and return the page's last id."""
        page = sa.select(runs.c.id).where(runs.c.id > run_id).order_by(runs.c.id).limit(_BATCH)
        run_ids = tx.scalars(page).all()
        unused.difference_update(_named_by_runs(tx, runs.c.id.in_(run_ids)))
        return run_ids[-1] if run_ids else ""

    while unused and (after := await app.database.read(keep_named, after)):
        pass

    def hide(tx: sa.Connection) -> list[Cleanup]:
        """Hide the unused files, after checking the runs that were active meanwhile."""
        named = _named_by_runs(tx, _active_since(began))
        for column in ownership.FILE_REFERENCES:
            named |= _ids_in(tx, sa.select(sa.cast(column, sa.Text)))
        gone = sorted(unused - named)
        batches = (gone[start : start + _BATCH] for start in range(0, len(gone), _BATCH))
        return [app.library.hide(tx, files.c.id.in_(ids)) for ids in batches]

    hidden = await app.database.write(hide) if unused else []
    await app.cleanups.carry_out_all(hidden)
    return sum(len(cleanup.about["file_ids"]) for cleanup in hidden)


def _named_by_runs(tx: sa.Connection, which: sa.ColumnElement[bool]) -> set[str]:
    of_runs = events.c.run_id.in_(sa.select(runs.c.id).where(which))
    return _ids_in(tx, sa.select(events.c.body).where(of_runs, events.c.type.in_(_FILE_EVENTS)))


def _ids_in(tx: sa.Connection, texts: sa.Select[str]) -> set[str]:
    rows = tx.scalars(texts.execution_options(yield_per=20))  # One may hold whole images.
    return {found for text in rows for found in _ID.findall(text or "")}
