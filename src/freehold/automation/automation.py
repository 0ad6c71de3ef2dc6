"""The parts of this package, put together, and the loops that keep them going."""

import asyncio
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from freehold.automation import tables
from freehold.automation.alarm import Alarm, Look
from freehold.automation.alerts import Alerts
from freehold.automation.courier import Courier
from freehold.automation.inbox import Inbox
from freehold.automation.investigations import Investigations
from freehold.automation.messages import Messages
from freehold.automation.outbox import Outbox
from freehold.automation.reminders import Reminders
from freehold.automation.reports import Reports
from freehold.automation.schedule_files import ScheduleFiles
from freehold.automation.schedules import SPENT_REMINDER, Schedules
from freehold.automation.taps import Taps
from freehold.automation.ticker import Ticker
from freehold.home import signing_key
from freehold.runs.chats import Chats
from freehold.runs.stopping import Stopping
from freehold.settings import Settings
from freehold.store.schema import first_id, now
from freehold.vault import Vault

KEPT_DAYS = 30

_FILES_MS = 3000


class Automation:
    def __init__(
        self, home: Path, settings: Settings, vault: Vault, chats: Chats, stopping: Stopping
    ) -> None:
        database, journal = vault.database, chats.journal
        self.outbox = Outbox(settings)
        self.inbox = Inbox(chats, self.outbox, settings.inbox)
        self.schedules = Schedules(chats, self.outbox, settings)
        self.files = ScheduleFiles(home, database, self.schedules)
        self.ticker = Ticker(database, self.schedules, self.inbox, stopping)
        self.alerts = Alerts(settings.alerts)
        self.taps = Taps(signing_key(home), journal)
        messages = Messages(settings.public_url or "", self.taps, settings.runs.approval_hours)
        self.courier = Courier(home, settings, vault, self.outbox, messages)
        self._database = database
        self._investigations = Investigations(database, self.alerts, self.inbox)
        self._reminders = Reminders(database, journal, self.outbox, settings.runs)
        self._tidied_at = 0
        self._looks: dict[Alarm, Look] = {
            self.schedules.alarm: self.ticker.look,
            self.alerts.alarm: self._investigations.look,
            self._reminders.alarm: self._reminders.look,
            **{a: partial(self.courier.look, line) for line, a in self.outbox.alarms.items()},
        }
        listeners = {"schedule": self.ticker.ended, "alert": self._investigations.rested}
        journal.watchers += [Reports(self.outbox, listeners).watch, self._reminders.watch]

    async def keep_up(self) -> None:
        """For one process at a time. Without it, nothing falls due and nothing is sent."""
        await asyncio.to_thread(self.files.look)  # A schedule whose file has changed must not run.
        async with asyncio.TaskGroup() as loops:
            loops.create_task(Alarm().keep(self._keep_house))
            for alarm, look in self._looks.items():
                loops.create_task(alarm.keep(look))

    def ring(self) -> None:
        """Another process may have stored something."""
        for alarm in self._looks:
            alarm.ring()

    async def _keep_house(self) -> int:
        await asyncio.to_thread(self.files.look)
        if now() - self._tidied_at > 86_400_000:
            await self._database.write(_tidy)
            self._tidied_at = now()
        return now() + _FILES_MS


def _tidy(tx: sa.Connection) -> None:
    outbox, alerts, cases = tables.outbox, tables.alerts, tables.investigations
    before = now() - KEPT_DAYS * 86_400_000
    old_id = first_id(before)
    tx.execute(outbox.delete().where(outbox.c.id < old_id, outbox.c.status != "pending"))
    tx.execute(alerts.delete().where(alerts.c.resolved_at < before))
    timed = tables.schedules.c
    long_spent = SPENT_REMINDER, timed.ticked_at < before, timed.file.is_(None)
    tx.execute(tables.schedules.delete().where(*long_spent))
    has_alerts = sa.exists().where(alerts.c.investigation_id == cases.c.id)
    tx.execute(cases.delete().where(cases.c.id < old_id, cases.c.state == "closed", ~has_alerts))
