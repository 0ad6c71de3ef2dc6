"""`freehold doctor`: try each configured path, and say how to mend what fails."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from freehold.agents import load_agents
from freehold.cli.installation import Installation
from freehold.cli.terminal import inert
from freehold.context.layers import Layers
from freehold.errors import FreeholdError
from freehold.ledger.chain import Ledger
from freehold.library.stores import Stores
from freehold.models.catalogue import Catalogue, Model
from freehold.models.engine import Engine
from freehold.policy.cedar import CedarPolicy
from freehold.store.schema import new_id
from freehold.tools.builtin import BUILT_IN
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Sandbox

_LOW_DISK = 200 << 20


def doctor() -> bool:
    return asyncio.run(_Doctor().examine())


class _Doctor:
    def __init__(self) -> None:
        self._healthy = True

    async def examine(self) -> bool:
        await self._try("settings", self._settings)
        if self._healthy:
            await self._try("disk", self._disk)
            await self._try("database", self._database)
            await self._try("policy", self._policy)
            await self._try("agents", self._agents)
            await self._try("sandbox", self._sandbox)
            await self._try("library", self._library)
            await self._try("models", self._models)
        return self._healthy

    async def _try(self, name: str, check: Callable[[], Awaitable[str | None]]) -> None:
        try:
            if finding := await check():
                print(inert(f"ok    {name}: {finding}"), flush=True)
        except (FreeholdError, OSError) as error:
            self._healthy = False
            print(inert(f"FAIL  {name}: {error}"), flush=True)

    async def _settings(self) -> str:
        self._installation = Installation()
        self._home = self._installation.home
        return f"the home is {self._home}"

    async def _disk(self) -> str:
        free = shutil.disk_usage(self._home).free
        if free < _LOW_DISK:
            raise FreeholdError(f"The home's disk has only {free >> 20} MiB left. Free some space.")
        return f"{free / (1 << 30):.1f} GiB free"

    async def _database(self) -> str:
        with self._installation.database() as database, database.writing() as tx:
            Ledger.open(tx, self._home)
            return f"{tx.dialect.name}, with the current schema and the ledger's key"

    async def _policy(self) -> str:
        return f"valid, with the digest {CedarPolicy(self._home).digest[:12]}"

    async def _agents(self) -> str:
        Layers.load(self._home)
        return ", ".join(load_agents(self._home, BUILT_IN))

    async def _sandbox(self) -> str:
        sandbox = Sandbox(self._home, self._installation.settings.sandbox)
        await sandbox.probe()
        with tempfile.TemporaryDirectory(dir=self._home) as folder:
            workspace = Workspace(Path(folder))
            process = await sandbox.start(workspace, "echo works > proof", network=False)
            await process.communicate()
            with workspace.reading("proof") as proof:
                return f"a command ran in it and wrote {proof.read().decode().strip()!r} to a file"

    async def _library(self) -> str:
        stores, key = Stores(self._home, self._installation.settings.library), new_id()

        for store in stores.names:
            await stores.put(store, key, iter([b"works"]))
            read = [chunk async for chunk in await stores.get(store, key, 0, 5)]
            await stores.delete(store, key)
            if read != [b"works"]:
                raise FreeholdError(f"The store {store} did not return what was put in it.")
        return f"wrote, read and deleted an object in {', '.join(stores.names)}"

    async def _models(self) -> None:
        catalogue = Catalogue(self._home, self._installation.settings)
        try:
            for model in catalogue.models.values():
                await self._try(f"model {model.name}", partial(self._model, model))
        finally:
            await catalogue.close()

    async def _model(self, model: Model) -> str:
        engine = model.source if isinstance(model.source, Engine) else None
        if engine and not engine.profile.path(self._home).exists():
            return "not tried, as it is not downloaded yet. The first start downloads it."
        endpoint = await model.source.connect()
        await endpoint.greet()
        budget, notice = endpoint.budget, engine.choice.notice if engine else None
        window = (
            f"Its window is {budget.window}." if budget else "Its window is unknown: set context."
        )
        return f"{endpoint.settings.model or model.name} replied. {window} {notice or ''}".rstrip()
