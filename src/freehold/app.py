"""Builds everything once, from the settings."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from freehold.accounts.passwords import Passwords
from freehold.accounts.throttle import Throttle
from freehold.agents import Agent, load_agents
from freehold.context.layers import Layers
from freehold.errors import FreeholdError, Unavailable
from freehold.home import signing_key
from freehold.ledger.chain import Ledger
from freehold.library.library import Library
from freehold.library.stores import Stores
from freehold.models.catalogue import Catalogue
from freehold.models.prefixes.slot import CachedSlot
from freehold.policy.cedar import CedarPolicy
from freehold.runs.agent_run import Equipment
from freehold.runs.chats import Chats
from freehold.runs.dispatch import Dispatch
from freehold.runs.journal import Journal
from freehold.runs.live import Live
from freehold.runs.stopping import Stopping
from freehold.runs.worker import Worker
from freehold.settings import Settings
from freehold.store.database import Database
from freehold.store.migrate import open_database
from freehold.store.schema import now
from freehold.tools.builtin import BUILT_IN
from freehold.tools.gateway import Gateway
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Sandbox


@dataclass(frozen=True)
class App:
    settings: Settings
    database: Database
    passwords: Passwords
    agents: Mapping[str, Agent]
    catalogue: Catalogue
    sandbox: Sandbox
    live: Live
    journal: Journal
    chats: Chats
    stopping: Stopping
    library: Library
    workspaces: Workspaces
    commands: Commands
    #: How often each account starts work.
    starts: Throttle
    signing_key: bytes
    oidc_secret: str | None


@asynccontextmanager
async def running(home: Path, settings: Settings) -> AsyncIterator[App]:
    """Freehold with its worker at work. Only one process may do this for a home."""
    agents, layers = load_agents(home, BUILT_IN), Layers.load(home)
    gateway = Gateway(BUILT_IN, CedarPolicy(home), settings.runs.approval_hours)
    async with AsyncExitStack() as stack:
        slot = CachedSlot(home, settings.engine)
        catalogue = Catalogue(home, settings, slot if sys.platform == "linux" else None)
        stack.push_async_callback(catalogue.close)
        stack.push_async_callback(slot.close)
        if both := agents.keys() & catalogue.models.keys():
            raise FreeholdError(
                f"{both.pop()} names both an agent and a model. Rename one of them."
            )

        database = stack.enter_context(open_database(home, settings.database_url(home)))
        with database.writing() as tx:
            ledger = Ledger.open(tx, home)

        library = Library(database, Stores(home, settings.library))
        sweeping = asyncio.create_task(_sweep(library, before=now()))
        stack.callback(sweeping.cancel)

        sandbox, workspaces = (
            Sandbox(home, settings.sandbox),
            Workspaces(home, settings.sandbox.users),
        )
        await sandbox.probe()
        commands = Commands(sandbox)
        stack.push_async_callback(commands.close)

        live, dispatch = Live(), Dispatch(database, settings.runs.concurrency)
        journal = Journal(ledger, live, dispatch.enqueue)
        equipment = Equipment(layers, BUILT_IN, workspaces, commands, library)
        worker = Worker(database, journal, catalogue, agents, gateway, equipment)
        stack.push_async_callback(dispatch.stop)
        await dispatch.start(worker.advance)

        yield App(
            settings=settings,
            database=database,
            passwords=Passwords(database),
            agents=agents,
            catalogue=catalogue,
            sandbox=sandbox,
            live=live,
            journal=journal,
            chats=Chats(journal, catalogue, agents),
            library=library,
            workspaces=workspaces,
            commands=commands,
            starts=Throttle(60, "You are past your limit of {limit} runs a minute."),
            signing_key=signing_key(home),
            oidc_secret=settings.oidc.client_secret.reveal(home, "oidc.client_secret")
            if settings.oidc
            else None,
            stopping=Stopping(database, journal, dispatch, commands, workspaces, slot),
        )


async def _sweep(library: Library, before: int) -> None:
    try:
        await library.sweep(before)
    except Unavailable as error:
        logging.getLogger(__name__).warning("Unfinished uploads could not be removed. %s", error)
