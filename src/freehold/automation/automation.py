"""Build the parts of this package, and run their background loops."""

import asyncio
import time
from collections.abc import Callable

import sqlalchemy as sa

from freehold.automation import tables
from freehold.automation.alerts.investigations import Investigations
from freehold.automation.alerts.service import Alerts
from freehold.automation.inbox.service import Inbox
from freehold.automation.messages import MessageComposer
from freehold.automation.outbox import Outbox
from freehold.automation.reminders import DecisionReminders
from freehold.automation.reports import Reports
from freehold.automation.schedules import service
from freehold.automation.schedules.clock import ClockGuard
from freehold.automation.schedules.files import ScheduleFiles
from freehold.automation.schedules.service import IS_DELIVERED, Schedules
from freehold.automation.schedules.ticker import Ticker
from freehold.automation.sender import NotificationSender
from freehold.automation.taps import Taps
from freehold.chats.service import Chats
from freehold.configuration.following import follows
from freehold.configuration.store import SettingsStore
from freehold.home import signing_key
from freehold.notifications.channels.base import Channel, open_channels
from freehold.settings import Settings
from freehold.settings.channels import CHAT_SERVICES
from freehold.store.schema import DAY_MS, first_id, now
from freehold.times.poller import Poller
from freehold.worker.stopping import RunStopper

KEPT_DAYS = 30

_FILES_MS = _CLOCK_MS = 3000
#: Old rows are found by the clock, so a clock that is wrong at the start gets an hour to be set.
_FIRST_PRUNE_SECONDS = 3600


class Automation:
    def __init__(
        self, store: SettingsStore, chats: Chats, stopping: RunStopper, halt: Callable[[str], None]
    ) -> None:
        home, vault, database, journal = store.home, store.vault, store.database, chats.journal
        self._store = store
        self.outbox = Outbox(lambda: self.settings)
        self.inbox = Inbox(chats, self.outbox, lambda: self.settings.inbox)
        servers = stopping.toolbox.servers
        self.schedules = Schedules(chats, self.outbox, lambda: self.settings, halt, servers)
        self.files = ScheduleFiles(home, database, self.schedules)
        self.ticker = Ticker(database, self.schedules, self.inbox, stopping)
        self.alerts = Alerts(lambda: self.settings.alerts)
        self.taps = Taps(signing_key(home), journal)
        composer = MessageComposer(lambda: self.settings, self.taps, chats)
        self._sender = NotificationSender(vault, self.outbox, lambda: self.channels, composer)
        self._database = database
        self._investigations = Investigations(database, self.alerts, self.inbox)
        self._reminders = DecisionReminders(
            database, journal, self.outbox, lambda: self.settings.runs
        )
        self._clock = ClockGuard(database)
        self._prune_at = time.monotonic() + _FIRST_PRUNE_SECONDS
        listeners = {"schedule": self.ticker.on_outcome, "alert": self._investigations.on_outcome}
        journal.watchers += [Reports(self.outbox, listeners).watch, self._reminders.watch]

    @property
    def settings(self) -> Settings:
        return self._store.current

    @follows("outputs", *CHAT_SERVICES)
    def channels(self) -> dict[str, Channel]:
        return open_channels(self._store.home, self.settings, self._store.vault)

    async def run_forever(self) -> None:
        """Start what falls due and send notifications. Only one process at a time may run this."""
        await asyncio.to_thread(self.files.poll)  # A schedule whose file has changed must not run.
        self._clock.assume_set_back()
        polls = {
            self.schedules.poller: self.ticker.poll,
            self.alerts.poller: self._investigations.poll,
            self._reminders.poller: self._reminders.poll,
            Poller(): self._poll_files_and_prune,
            Poller(): self._check_clock,
            Poller(): self._stop_orphans,
        }
        # Any loop can store a wrong time, even during a jump of the clock that lasts seconds.
        async with asyncio.TaskGroup() as loops:
            loops.create_task(self._sender.run_forever(self._clock.observe))
            for poller, poll in polls.items():
                loops.create_task(poller.run_forever(poll, self._clock.observe))

    def wake_pollers(self) -> None:
        """Have every loop poll now, since another process may have stored something."""
        for part in (self.schedules, self.alerts, self._reminders, self.outbox):
            part.poller.wake()

    async def _check_clock(self) -> int:
        if self._clock.was_set_back:
            await self._reminders.correct_stored_times()
            await self._clock.correct_stored_times()
            self.wake_pollers()
        return now() + _CLOCK_MS

    async def _stop_orphans(self) -> None:
        """Stop the runs of deleted schedules. An upgraded home can still have some."""
        for schedule_id in await self._database.read(service.deleted_with_runs):
            await self._database.write(self.schedules.stop_runs, schedule_id)

    async def _poll_files_and_prune(self) -> int:
        await asyncio.to_thread(self.files.poll)
        if time.monotonic() > self._prune_at:
            await self._database.write(_delete_old_rows)
            self._prune_at = time.monotonic() + 86_400
        return now() + _FILES_MS


def _delete_old_rows(tx: sa.Connection) -> None:
    outbox, alerts, investigations = tables.outbox, tables.alerts, tables.investigations
    before = now() - KEPT_DAYS * DAY_MS
    old_id = first_id(before)
    tx.execute(outbox.delete().where(outbox.c.id < old_id, outbox.c.status != "pending"))
    tx.execute(alerts.delete().where(alerts.c.resolved_at < before))
    schedule = tables.schedules.c
    old_reminder = IS_DELIVERED, schedule.ticked_at < before, schedule.file.is_(None)
    tx.execute(tables.schedules.delete().where(*old_reminder))
    has_alerts = sa.exists().where(alerts.c.investigation_id == investigations.c.id)
    closed = investigations.delete().filter_by(state="closed")
    tx.execute(closed.where(investigations.c.id < old_id, ~has_alerts))
