"""Submit, show, steer, accept, cancel and export tasks, for people and supervising agents."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar

import sqlalchemy as sa

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.chats import titles
from freehold.chats.queries import get_chat
from freehold.chats.service import Chats
from freehold.configuration.store import SettingsStore
from freehold.errors import Conflict, Forbidden, Invalid, NotFound
from freehold.labels import Labels, higher
from freehold.needs import Needs
from freehold.runs import idempotency
from freehold.runs.decisions import Principal
from freehold.runs.tables import chats
from freehold.settings import Settings
from freehold.settings.tasks import RepositorySettings, ReturnSettings
from freehold.store.database import Database
from freehold.store.schema import first_id, new_id
from freehold.tasks import checkout, records
from freehold.tasks.assignment import Assignment, AssignmentFields, Submission
from freehold.tasks.checkout import source_path
from freehold.tasks.records import Task
from freehold.tasks.slots import TaskSlots
from freehold.tasks.tables import CLOSED, tasks
from freehold.tasks.tools import OpenCheckout
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces

Named = TypeVar("Named", RepositorySettings, ReturnSettings)
Form = Literal["diff", "whole", "bundle"]

MAX_WAIT_SECONDS = 600

#: Each of these names both a grant and a key's scope.
_STORES = ("library", "knowledge", "memory")
_EXPORT_CACHE_SECONDS = 120


@dataclass
class TaskService:
    home: Path
    store: SettingsStore
    database: Database
    chats: Chats
    workspaces: Workspaces
    commands: Commands
    #: This ends whatever a cancelled run still has going, in any process.
    halt: Callable[[str], Awaitable[object]]
    board: TaskSlots
    open_checkout: OpenCheckout
    #: These submissions are still getting their checkouts, and each has a slot reserved.
    _preparing: set[str] = field(default_factory=set)
    #: The latest export is cached for a caller that fetches it in parts.
    _exported: dict[tuple[str, str, Form], bytes] = field(default_factory=dict)
    _admitting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def settings(self) -> Settings:
        return self.store.current

    async def submit(
        self, person: Principal, given: Submission, key: idempotency.Key | None
    ) -> Task:
        person.account.require("tasks")
        if known := await self.database.read(idempotency.earlier, person.account.id, key):
            return await self.show(person, known)
        task_id, account = new_id(), await self.database.read(self._account_for, person)
        assignment = await self._assign(person, given, task_id, account)
        async with self._admitting:
            await self.database.read(self.board.require_slot, len(self._preparing))
            self._preparing.add(task_id)
        # A caller that leaves must not leave a checkout with no task, or the other way round.
        starting = self._start(person, given, key, task_id, assignment, account)
        return await self.show(person, await asyncio.shield(starting))

    async def show(self, person: Principal, task_id: str, wait: float = 0) -> Task:
        """Return a task, after waiting up to `wait` seconds for it to need someone."""
        live, until = self.chats.journal.live, asyncio.get_running_loop().time() + wait
        with live.watch(task_id) as viewer:
            while True:
                viewer.woken.clear()
                task = await self.database.read(records.get, person, task_id)
                left = until - asyncio.get_running_loop().time()
                is_busy = task.state == "running" or task.waiting_for_slot
                if live.closed or left <= 0 or not is_busy:
                    return task
                with suppress(TimeoutError):
                    await asyncio.wait_for(viewer.woken.wait(), left)

    async def steer(
        self, person: Principal, task_id: str, text: str, key: idempotency.Key | None
    ) -> Task:
        """Answer a task's question, steer its run, or send feedback that starts it again."""

        def send(tx: sa.Connection) -> str:
            get_chat(tx, person.account.id, records.get(tx, person, task_id).id, lock=True)
            task = records.get(tx, replace(person, scopes=None), task_id)
            if task.state in CLOSED:
                raise Conflict(f"This task is {task.state}.")
            asked = next((decision for decision in task.pending if decision.question), None)
            may_answer_forms = person.may("decisions") and person.may_see(task.data_class)
            if asked and asked.form and not may_answer_forms:
                raise Forbidden("A tool server is asking, and only the owner can answer that.")
            # A message cancels a report that is under way, so the agent must report again.
            message = text if task.question else f"{text}\n\nWhen that is done, call report."
            _withhold(tx, person, task_id)
            self.chats.send(tx, _as_author(person), task_id, message)
            return task_id

        person.account.require("tasks")
        await self.database.write(
            lambda tx: idempotency.once(tx, person.account.id, key, lambda: send(tx))
        )
        return await self.show(person, task_id)

    async def accept(self, person: Principal, task_id: str, run_id: str | None = None) -> Task:
        """Close a task, and merge nothing. With `run_id`, that run must still be the latest."""

        def accept(tx: sa.Connection) -> None:
            if run_id not in (None, get_chat(tx, person.account.id, task_id, lock=True).cursor):
                raise Conflict("This task has been sent back since. Look at it again.")
            self.board.close(tx, task_id, "accepted", person.origin)

        await self.show(person, task_id)
        if not person.may("accept"):
            raise Forbidden("This key may not accept work. That takes the scope accept.")
        await self.database.write(accept)
        return await self.show(person, task_id)

    async def cancel(self, person: Principal, task_id: str) -> Task:
        def cancel(tx: sa.Connection) -> str:
            chat = get_chat(tx, person.account.id, records.get(tx, person, task_id).id, lock=True)
            self.chats.journal.cancel(tx, chat.cursor)
            self.board.close(tx, task_id, "cancelled", person.origin)
            return chat.cursor

        await self.halt(await self.database.write(cancel))
        await self.commands.stop_workspace(self.workspaces.of(task_id))
        return await self.show(person, task_id)

    async def export(
        self, person: Principal, task_id: str, form: Form, commit: str | None = None
    ) -> tuple[str, bytes]:
        """Return the commit and content of the reported work, or else of the work so far."""
        task = await self.show(person, task_id)
        if task.assignment is None:
            raise Forbidden("This task is local-only, and this key counts as a cloud model's.")
        if not (branch := task.assignment.branch):
            raise Conflict("This task has no repository, and so no diff. Its files are listed.")
        work = self.open_checkout(task_id, task.assignment.account)
        if not (commit := commit or (task.evidence.commit if task.evidence else None)):
            # The data class can rise during the snapshot, so access is checked again.
            commit, _ = await work.snapshot("Unfinished work")
            return await self.export(person, task_id, form, commit)
        key = task_id, commit, form
        if (content := self._exported.get(key)) is None:
            if form == "bundle":
                content = await work.bundle(commit, branch)
            else:
                content = await work.diff(commit, whole=form == "whole")
            self._exported = {key: content}
            asyncio.get_running_loop().call_later(_EXPORT_CACHE_SECONDS, self._exported.clear)
        return commit, content

    def repositories(self, account: Account) -> dict[str, RepositorySettings]:
        return _granted(self.settings.repositories, account)

    def returns(self, account: Account) -> dict[str, ReturnSettings]:
        return _granted(self.settings.returns, account)

    async def recover(self, before: int) -> None:
        """Use any slots that the settings added, and drop submissions that a crash cut short."""
        await self.database.write(self.board.fill_slots)
        known = await self.database.read(lambda tx: set(tx.scalars(sa.select(tasks.c.id))))
        for task_id in self.workspaces.with_evidence() - known:
            if task_id < first_id(before):  # Another process may be preparing a later one.
                await asyncio.to_thread(self.workspaces.delete, task_id)

    def _account_for(self, tx: sa.Connection, person: Principal) -> Account:
        accounts = self.settings.tasks.accounts
        if (name := accounts.get(person.account.name, accounts.get("*"))) is None:
            return person.account
        return task_account(tx, name)

    async def _assign(
        self, person: Principal, given: Submission, task_id: str, account: Account
    ) -> Assignment:
        assignment = Assignment(
            **given.model_dump(include={*AssignmentFields.model_fields}),
            account=account.name,
            handed_over=given.patch is not None or given.handover is not None,
        )
        assignment.review = self.settings.tasks.review if given.review is None else given.review
        model = self.chats.catalogue.models.get(given.model or "")
        if model and model.location == "cloud" and not person.may("chats"):
            raise Forbidden(f"Only the owner can pick the cloud model {model.name}.")
        if given.needs.location == "cloud" and not person.may("chats"):
            raise Forbidden("Only the owner can ask for a cloud model.")
        if given.notify:
            address = _named(self.returns(person.account), "return address", given.notify)
            if address.needs_thread and not given.thread:
                raise Invalid(f"The return address {given.notify} needs a thread.")
        if name := given.repository:
            account.require("workspace")
            repository = _named(self.repositories(person.account), "repository", name)
            revision = given.revision or repository.revision
            assignment.revision = await checkout.resolve(self._path(repository), name, revision)
            assignment.branch = f"freehold/{task_id[-8:]}"
        return assignment

    async def _start(
        self,
        person: Principal,
        given: Submission,
        key: idempotency.Key | None,
        task_id: str,
        assignment: Assignment,
        account: Account,
    ) -> str:
        labels, started = Labels(), None
        # A supervisor cannot claim that someone waits, and so get round the host mode.
        needs = Needs(latency="background" if person.is_a_model else None) | given.needs
        try:
            if name := assignment.repository:
                if not (repository := self.settings.repositories.get(name)):
                    raise NotFound(f"The repository {name} has just been removed.")
                labels = Labels.of_stored(f"the repository {name}", repository.data_class)
                labels |= Labels.of_untrusted(f"the repository {name}")
                assignment.revision = await self.open_checkout(task_id, account.name).create(
                    name,
                    self._path(repository),
                    assignment.revision or "",
                    assignment.branch or "",
                    given.handover if given.patch is None else given.patch.encode(),
                )

            def start(tx: sa.Connection) -> str:
                chat = self.chats.create(
                    tx,
                    replace(person, origin="task"),
                    given.agent or self.settings.tasks.agent,
                    given.model,
                    higher(given.data_class or "private", labels.data_class),
                    id=task_id,
                    memory="read",
                    needs=needs.model_dump(),
                    title=titles.first_words(assignment.objective),
                    account_id=account.id if account.id != person.account.id else None,
                )
                row = {"id": task_id, "owner_id": person.account.id}
                _withhold(tx, person, task_id)
                self.board.add(tx, **row, assignment=assignment.model_dump())
                self.chats.start(
                    tx, _as_author(person), chat, None, labels, text=assignment.for_agent()
                )
                return task_id

            async with self._admitting:
                started = await self.database.write(
                    lambda tx: idempotency.once(tx, person.account.id, key, lambda: start(tx))
                )
                self._preparing.discard(task_id)
            return started
        finally:
            self._preparing.discard(task_id)
            if started != task_id:
                await asyncio.to_thread(self.workspaces.delete, task_id)

    def _path(self, repository: RepositorySettings) -> Path:
        return source_path(self.home, repository.path)


def task_account(tx: sa.Connection, name: str) -> Account:
    account = people.named(tx, name)
    if account.admin or account.disabled:
        raise Forbidden(f"tasks.accounts: {name} must be an enabled account, and no admin.")
    return account


def _withhold(tx: sa.Connection, person: Principal, task_id: str) -> None:
    """Deny the task those stores that the submitter's own key may not read."""
    if lacking := {grant for grant in _STORES if not person.may(grant)}:
        held = tx.scalar(sa.select(chats.c.withheld).filter_by(id=task_id)) or ()
        tx.execute(chats.update().filter_by(id=task_id).values(withheld=sorted({*held, *lacking})))


def _as_author(person: Principal) -> Principal:
    """Attribute a message to the owner only in the app, since coding agents use terminals too."""
    return person if person.origin == "app" else replace(person, origin="task")


def _granted(named: dict[str, Named], account: Account) -> dict[str, Named]:
    groups = set(account.groups)
    return {name: table for name, table in named.items() if groups.intersection(table.groups)}


def _named(named: dict[str, Named], kind: str, name: str) -> Named:
    if name not in named:
        raise NotFound(f"There is no {kind} {name}. You have: {', '.join(named) or 'none'}.")
    return named[name]
