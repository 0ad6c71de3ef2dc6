"""Make and read tasks' checkouts, each on the machine that has the repository or the workspace."""

import asyncio
import base64
from contextlib import suppress
from pathlib import Path

from freehold.cluster.bus import Bus
from freehold.configuration.store import SettingsStore
from freehold.errors import FreeholdError, NotFound
from freehold.machines.holds import Holds
from freehold.tasks import checkout
from freehold.tasks.tools import OpenCheckout


class Checkouts:
    def __init__(self, store: SettingsStore, bus: Bus, holds: Holds, open: OpenCheckout) -> None:
        self.holds, self.open = holds, open
        self._store, self._bus = store, bus
        #: Given a task's id and its account, this commits the work so far and returns the commit.
        self.snapshot = holds.at_holder("snapshot checkout", self._snapshot)
        bus.on("has repository", self._has)
        bus.on("resolve revision", self._resolve)
        bus.on("create checkout", self._create_for_peer)

    async def resolve(self, repository: str, revision: str) -> str:
        if node_id := await self._other_node_with(repository):
            return str(await self._bus.ask(node_id, "resolve revision", repository, revision))
        return await self._resolve(repository, revision)

    async def create(
        self,
        task_id: str,
        account: str,
        repository: str,
        commit: str,
        branch: str,
        handover: bytes | None,
    ) -> str:
        details = task_id, account, repository, commit, branch
        if node_id := await self._other_node_with(repository):
            text = None if handover is None else base64.b64encode(handover).decode()
            return str(await self._bus.ask(node_id, "create checkout", text, *details))
        return await self._create(handover, *details)

    async def _other_node_with(self, repository: str) -> str | None:
        if not self.holds.is_needed.is_set() or await self._has(repository):
            return None
        answers = await self._bus.ask_all("has repository", repository)
        return next(filter(answers.get, answers), None)

    async def _has(self, repository: str) -> bool:
        with suppress(FreeholdError, OSError):
            return await asyncio.to_thread(lambda: any(self._path(repository).iterdir()))
        return False

    async def _resolve(self, repository: str, revision: str) -> str:
        return await checkout.resolve(self._path(repository), repository, revision)

    async def _create_for_peer(self, handover: str | None, *details: str) -> str:
        return await self._create(
            None if handover is None else base64.b64decode(handover), *details
        )

    async def _create(
        self,
        handover: bytes | None,
        task_id: str,
        account: str,
        repository: str,
        commit: str,
        branch: str,
    ) -> str:
        source = self._path(repository)
        async with self.holds.changing(task_id):
            work = self.open(task_id, account)
            return await work.create(repository, source, commit, branch, handover)

    async def _snapshot(self, task_id: str, account: str) -> str:
        commit, _ = await self.open(task_id, account).snapshot("Unfinished work")
        return commit

    def _path(self, repository: str) -> Path:
        if not (given := self._store.current.repositories.get(repository)):
            raise NotFound(f"The repository {repository} has just been removed.")
        return checkout.source_path(self._store.home, given.path)
