"""`freehold doctor`: try each configured path, and say how to mend what fails."""

import asyncio
import fnmatch
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from freehold.accounts import groups, people
from freehold.cli.client import connect
from freehold.cli.doctor_automation import checks
from freehold.cli.installation import Installation
from freehold.cli.policy import rulebook_of
from freehold.cli.terminal import inert
from freehold.context.layers import Layers
from freehold.errors import FreeholdError
from freehold.knowledge.convert import Converter
from freehold.knowledge.sources import Source, open_source
from freehold.ledger.chain import Ledger
from freehold.library.stores import Stores
from freehold.models.artifacts import Choice
from freehold.models.catalogue import Catalogue
from freehold.models.engines.engine import Engine
from freehold.models.model import Model
from freehold.network.egress import Egress
from freehold.network.proxy import Proxy
from freehold.search.encoders import Embedder, Reranker
from freehold.skills.skills import Skills
from freehold.store.schema import new_id
from freehold.tools.abilities import Abilities
from freehold.tools.missing import in_words, missing_tools
from freehold.tools.servers.load import load_servers
from freehold.tools.servers.server import NeedsSecret, NeedsSignIn, Server, Surroundings
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Launch, Sandbox

_LOW_DISK = 200 << 20
_USE_THE_GPU = "Put a llama-server that is built for it on the PATH, and Freehold will use it."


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
            await self._try("tool servers", self._servers)
            await self._try("models", self._models)
            await self._try("knowledge", self._knowledge)
            await self._try("skills", self._skills)
            await self._try("abilities", self._abilities)
            await self._try("unattended work", self._automation)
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
        self._home, self._served = self._installation.home, self._installation.is_hosted()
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
        return f"valid, with the digest {rulebook_of(self._installation).digest[:12]}"

    async def _agents(self) -> str:
        Layers.load(self._home)
        return ", ".join(self._installation.agents())

    async def _sandbox(self) -> str:
        sandbox = Sandbox(self._home, self._installation.settings.sandbox)
        await sandbox.probe()
        with tempfile.TemporaryDirectory(dir=self._home) as folder:
            workspace = Workspace(Path(folder))
            with closing(Proxy(Egress([]), lambda *_: asyncio.sleep(0))) as proxy:
                process = await sandbox.start(
                    workspace, Launch.shell("echo works > proof", proxy=proxy)
                )
                await process.communicate()
            with workspace.reading("proof") as proof:
                return f"a command ran in it and wrote {proof.read().decode().strip()!r} to a file"

    async def _library(self) -> str:
        with self._installation.vault() as vault:
            stores, key = Stores(self._home, self._installation.settings.library, vault), new_id()
        for store in stores.names:
            await stores.put(store, key, iter([b"works"]))
            read = [chunk async for chunk in await stores.get(store, key, 0, 5)]
            await stores.delete(store, key)
            if read != [b"works"]:
                raise FreeholdError(f"The store {store} did not return what was put in it.")
        return f"wrote, read and deleted an object in {', '.join(stores.names)}"

    async def _servers(self) -> None:
        settings = self._installation.settings
        with self._installation.vault() as vault:
            around = Surroundings.of(self._home, settings, vault)
            await around.sandbox.probe()
            accounts = await vault.database.read(people.everyone)
            servers = load_servers(settings, around)
            try:
                for name, server in servers.items():
                    await self._try(f"tool server {name}", partial(self._server, server, accounts))
                agents = self._installation.agents().values()
                if missing := in_words(await missing_tools(agents, servers, accounts)):
                    raise FreeholdError(" ".join(missing))
            finally:
                await asyncio.gather(*(server.close() for server in servers.values()))

    async def _server(self, server: Server, accounts: list[people.Account]) -> str:
        if (owner := next(filter(server.is_granted, accounts), None)) is None:
            if server.settings.groups:
                return "not tried, as no account is in its groups yet."
            raise FreeholdError(f"Nobody has it. Set groups in [{server.kind}.{server.name}].")
        with suppress(FreeholdError):
            await server.find(owner, "", fresh=True)
        if isinstance(failure := server.failure(owner), NeedsSecret | NeedsSignIn):
            return f"it waits for {owner.name} to sign in, or store a secret, on the Tools page."
        if failure:
            raise failure
        with suppress(NeedsSecret), server.masking(owner):
            await asyncio.wait_for(server.probe(owner), server.patience)
        names = [spec.name.partition("__")[2] for spec in server.known(owner)]
        for key in ("read_only", "destinations"):
            for pattern in getattr(server.settings, key):
                if not fnmatch.filter(names, pattern):
                    raise FreeholdError(f"{key} names {pattern}, and it has no such tool.")
        for name, spec in zip(names, server.known(owner), strict=True):
            for wrong in {*server.settings.destinations.get(name, ())} - spec.parameters.keys():
                raise FreeholdError(f"destinations: {name} has no argument {wrong}.")
        reads = sum(server.effect_of(spec.name) == "read" for spec in server.known(owner))
        return f"{len(names)} tools for {owner.name}, {reads} of them read-only"

    async def _models(self) -> None:
        with self._installation.vault() as vault:
            catalogue = Catalogue(self._home, self._installation.settings, vault)
        try:
            for model in catalogue.models.values():
                await self._try(f"model {model.name}", partial(self._model, catalogue, model))
            for gpu in await catalogue.runtime.idle_gpus():
                print(inert(f"note  GPU: {gpu} sits idle. {_USE_THE_GPU}"), flush=True)
        finally:
            await catalogue.close()

    async def _model(self, catalogue: Catalogue, model: Model) -> str:
        engine, now = (
            model.source if isinstance(model.source, Engine) else None,
            catalogue.circumstances(),
        )
        if engine:
            missing = (a for a in (engine.artifact, engine.draft) if a and a.repository)
            if not all(artifact.path(self._home).exists() for artifact in missing):
                return "not tried, as it is not downloaded yet. Its first start downloads it."
            if model.name in now.barred:
                return f"not tried, as the host mode {now.mode} does not allow it."
            if self._served:  # A second copy might not fit beside the server's.
                return await self._through_the_server(model.name)
        async with catalogue.reaching(model) as endpoint:
            await endpoint.greet()
        window = (
            f"Its window is {model.window}."
            if model.window
            else "Its window is unknown: set context."
        )
        said = [f"{endpoint.settings.model or model.name} replied.", window]
        if engine:
            said.append(f"It runs on {engine.configuration['gpu'] or 'the CPU'}.")
            said.append("" if engine.profile.artifact else Choice.of(self._home).notice or "")
        return " ".join(said).rstrip()

    async def _through_the_server(self, name: str) -> str:
        async with connect(self._installation, None) as client:
            await client.call("POST", f"/api/models/{name}/acquire", {"minutes": 1})
            found = {"state": "starting"}
            while found["state"] == "starting":
                await asyncio.sleep(0.2)
                found = (await client.call("GET", f"/api/models/{name}"))["profile"]
        if found["state"] != "running":
            raise FreeholdError(found["failure"] or f"It is {found['state']}.")
        return f"{found['title']} is up in the running server, on {found['gpu'] or 'the CPU'}."

    async def _knowledge(self) -> None:
        settings = self._installation.settings
        with self._installation.vault() as vault:
            embedder = Embedder(self._home, settings.embeddings, vault)
            await self._try("embedder", partial(_encoder, embedder))
            if settings.rerank.enabled:
                reranker = Reranker(self._home, settings.rerank, vault)
                await self._try("reranker", partial(_encoder, reranker))
            converter = Converter(Sandbox(self._home, settings.sandbox), settings.knowledge)
            for name, table in settings.collections.items():
                source = open_source(self._home, name, table, converter, vault)
                owner = await vault.database.read(people.find, table.owner or "")
                reached = bool(table.group or owner)
                await self._try(f"collection {name}", partial(_source, source, reached))

    async def _abilities(self) -> None:
        settings = self._installation.settings
        await (sandbox := Sandbox(self._home, settings.sandbox)).probe()
        with self._installation.vault() as vault:
            abilities = Abilities.of(self._home, settings, vault, sandbox)
            try:
                known = await vault.database.read(groups.list_groups)
                for name, ability in vars(abilities).items():
                    if any(name in group.grants for group in known):
                        await self._try(name, ability.check)
                    else:
                        print(f"note  {name}: not tried, as no group has this grant.", flush=True)
            finally:
                await abilities.close()

    async def _automation(self) -> None:
        with self._installation.vault() as vault:
            for name, check in checks(self._home, self._installation.settings, vault):
                await self._try(name, check)

    async def _skills(self) -> str:
        shared, problems = Skills(self._home).shared()
        if problems:
            raise FreeholdError(" ".join(problems))
        return f"{len(shared)} shared"


async def _encoder(encoder: Embedder | Reranker) -> str:
    if encoder.embedded and not encoder.embedded.is_fetched:
        return "not tried, as it is not downloaded yet. Its first use downloads it."
    try:
        if isinstance(encoder, Embedder):
            return f"{encoder.model} gave {len((await encoder.embed(['Hello']))[0])} dimensions"
        return f"it scored {len(await encoder.scores('Hello', ['Hello', 'Goodbye']))} texts"
    finally:
        await encoder.close()


async def _source(source: Source, reached: bool) -> str:
    if not reached:
        raise FreeholdError("Its owner names no account.")
    return f"its source lists {len(await source.listing())} documents"
