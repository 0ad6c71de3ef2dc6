"""Builds everything once, from the settings."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from freehold.accounts import people
from freehold.accounts.passwords import Passwords
from freehold.accounts.throttle import Throttle
from freehold.agents import rules_of
from freehold.agents.roster import Roster
from freehold.automation.automation import Automation
from freehold.automation.programs.lane import Lane
from freehold.context.layers import Layers
from freehold.errors import FreeholdError, Unavailable
from freehold.home import signing_key
from freehold.knowledge.convert import Converter
from freehold.knowledge.knowledge import Knowledge
from freehold.knowledge.sync import Sync
from freehold.learning.proposals import Proposals
from freehold.learning.reviews import Reviews
from freehold.ledger.chain import Ledger
from freehold.library.library import Library
from freehold.library.stores import Stores as ObjectStores
from freehold.memory.memories import Memories
from freehold.memory.packs import Packs
from freehold.models import spending
from freehold.models.catalogue import Catalogue
from freehold.models.lanes import Lanes
from freehold.models.prefixes.tiers import Tiers
from freehold.policy.files import WatchedPolicy
from freehold.runs import handover
from freehold.runs.agent_run import Equipment
from freehold.runs.chats import Chats
from freehold.runs.dispatch import Dispatch
from freehold.runs.journal import Journal
from freehold.runs.live import Live
from freehold.runs.router import Router
from freehold.runs.steward import Steward
from freehold.runs.stopping import Stopping
from freehold.runs.worker import Worker
from freehold.search.encoders import Embedder, Reranker
from freehold.search.index import Index
from freehold.settings import Settings
from freehold.skills.skills import Skills
from freehold.store.database import Database
from freehold.store.migrate import open_database
from freehold.store.schema import now
from freehold.tasks.board import Board
from freehold.tasks.checkout import Checkout
from freehold.tasks.desk import Desk
from freehold.tasks.returns import Returns
from freehold.tasks.tools import Duties
from freehold.tools.abilities import Abilities
from freehold.tools.builtin import BUILT_IN
from freehold.tools.gateway import Gateway
from freehold.tools.judging import Judge
from freehold.tools.missing import in_words, missing_tools
from freehold.tools.servers.load import load_servers, names_of
from freehold.tools.servers.server import Surroundings
from freehold.tools.tool import Scheduler, Stores
from freehold.tools.toolbox import Toolbox
from freehold.vault import Vault
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Sandbox


@dataclass(frozen=True)
class App:
    home: Path
    settings: Settings
    database: Database
    passwords: Passwords
    agents: Roster
    #: For each agent, the tools that it names and their servers lack.
    missing_tools: dict[str, list[str]]
    catalogue: Catalogue
    steward: Steward
    sandbox: Sandbox
    live: Live
    journal: Journal
    chats: Chats
    desk: Desk
    automation: Automation
    lane: Lane
    stores: Stores
    abilities: Abilities
    reviews: Reviews
    stopping: Stopping
    library: Library
    workspaces: Workspaces
    commands: Commands
    toolbox: Toolbox
    policy: WatchedPolicy
    vault: Vault
    #: How often each account starts work.
    starts: Throttle
    signing_key: bytes
    oidc_secret: str | None

    async def check_agents(self) -> None:
        accounts = await self.database.read(people.everyone)
        found = await missing_tools(self.agents.values(), self.toolbox.servers, accounts)
        self.missing_tools.clear()
        self.missing_tools.update(found)
        for problem in in_words(found):
            logging.getLogger(__name__).error(problem)


@asynccontextmanager
async def running(home: Path, settings: Settings) -> AsyncIterator[App]:
    """Freehold with its worker at work. Only one process may do this for a home."""
    agents = Roster(home, BUILT_IN, names_of(settings), settings.named_agents)
    layers = Layers.load(home)
    policy = WatchedPolicy(home, rules_of(agents))
    async with AsyncExitStack() as stack:
        database = stack.enter_context(open_database(home, settings.database_url(home)))
        with database.writing() as tx:
            ledger = Ledger.open(tx, home)
            spending.close_all(tx)
        vault = Vault(home, database, settings.secrets_key)
        for handler in (*logging.getLogger().handlers, *logging.getLogger("freehold").handlers):
            handler.addFilter(vault)

        tiers = stack.enter_context(closing(Tiers(home, settings.engine)))
        catalogue = Catalogue(home, settings, vault, tiers if sys.platform == "linux" else None)
        stack.push_async_callback(catalogue.close)
        if both := set(filter(agents.holds_its_name, catalogue.models)):
            raise FreeholdError(
                f"{both.pop()} names both an agent and a model. Rename one of them."
            )

        library = Library(database, ObjectStores(home, settings.library, vault))
        sweeping = asyncio.create_task(_sweep(library, before=now()))
        stack.callback(sweeping.cancel)

        around = Surroundings.of(home, settings, vault)
        sandbox, workspaces = around.sandbox, around.workspaces
        await sandbox.probe()
        commands = Commands(sandbox)
        stack.push_async_callback(commands.close)

        abilities = Abilities.of(home, settings, vault, sandbox)
        stack.push_async_callback(abilities.close)

        toolbox = Toolbox(load_servers(settings, around), settings.tools.prompt_tokens)
        stack.push_async_callback(toolbox.close)
        gateway = Gateway(Judge(policy), vault, settings.runs.approval_hours)

        returns = Returns(home, settings.returns, vault)
        stack.push_async_callback(returns.close)
        await returns.start()

        loop = asyncio.get_running_loop()

        def halt(run_id: str) -> None:
            asyncio.run_coroutine_threadsafe(stopping.halt(run_id), loop)

        def open_checkout(task_id: str, account: str) -> Checkout:
            folders = workspaces.of(task_id, account), workspaces.evidence_of(task_id, account)
            return Checkout(sandbox, *folders)

        live, dispatch = Live(), Dispatch(database, settings.runs.concurrency)
        board = Board(settings.tasks.slots, live, dispatch.enqueue, returns.announce)
        journal = Journal(ledger, live, board, halt)
        chats = Chats(journal, catalogue, agents)
        stopping = Stopping(database, journal, dispatch, commands, workspaces, tiers, toolbox)
        desk = Desk(home, settings, database, chats, stopping, board, open_checkout)
        automation = Automation(home, settings, vault, chats, stopping)
        lane = Lane(settings, catalogue, around)
        stores = await stack.enter_async_context(
            _stores(settings, around, library, policy, live, automation.schedules)
        )
        reviews = Reviews(Proposals(chats), stores.skills, settings.skills.review_after)
        of_tasks = Duties(open_checkout)
        equipment = Equipment(
            layers=layers,
            toolbox=toolbox,
            egress=around.egress,
            workspaces=workspaces,
            commands=commands,
            library=library,
            agents=agents,
            subagents=settings.subagents,
            stores=stores,
            abilities=abilities,
            pack_tokens=settings.memory.pack_tokens,
            duties=lambda started: [
                *of_tasks(started),
                *reviews.duties(started),
                *lane.duties(started),
                *handover.duties(agents, started),
            ],
        )
        lanes = Lanes(lambda: settings.mode(catalogue.switches.mode).concurrency)
        router = Router(catalogue, lanes, live, settings.runs.approval_hours)
        steward = Steward(database, journal, catalogue, lanes)
        worker = Worker(
            database, journal, router, gateway, equipment, reviews, settings.cloud, steward
        )
        stack.push_async_callback(dispatch.stop)
        await dispatch.start(worker.advance)
        await desk.recover()
        await steward.look()
        stack.callback(asyncio.create_task(steward.keep_watch()).cancel)

        yield App(
            home=home,
            settings=settings,
            database=database,
            passwords=Passwords(database),
            agents=agents,
            missing_tools={},
            automation=automation,
            lane=lane,
            catalogue=catalogue,
            steward=steward,
            sandbox=sandbox,
            live=live,
            journal=journal,
            chats=chats,
            desk=desk,
            stores=stores,
            abilities=abilities,
            reviews=reviews,
            library=library,
            workspaces=workspaces,
            commands=commands,
            toolbox=toolbox,
            policy=policy,
            vault=vault,
            starts=Throttle(60, "You are past your limit of {limit} runs a minute."),
            signing_key=signing_key(home),
            oidc_secret=vault.reveal(settings.oidc.client_secret, "oidc.client_secret")
            if settings.oidc
            else None,
            stopping=stopping,
        )


@asynccontextmanager
async def _stores(
    settings: Settings,
    around: Surroundings,
    library: Library,
    policy: WatchedPolicy,
    live: Live,
    schedules: Scheduler,
) -> AsyncIterator[Stores]:
    """Knowledge, memory and skills, with their work in the background."""
    home, vault, database = around.home, around.vault, library.database
    embedder, reranker = (
        Embedder(home, settings.embeddings, vault),
        Reranker(home, settings.rerank, vault),
    )
    documents, facts = (
        Index(name, database, embedder, reranker) for name in ("knowledge", "memory")
    )
    converter = Converter(around.sandbox, settings.knowledge)
    sync = Sync(home, settings.collections, documents, library, converter, vault)
    with database.writing() as tx:
        for part in (documents, facts, sync):
            part.open(tx)
    work = [asyncio.create_task(part.keep_up(live.lull)) for part in (documents, facts, sync)]
    knowledge, memories = (
        Knowledge(database, documents, converter, sync),
        Memories(database, facts, vault),
    )
    try:
        yield Stores(
            knowledge, memories, Packs(memories, knowledge, policy), Skills(home), schedules
        )
    finally:
        for task in work:
            task.cancel()
        await asyncio.gather(*work, embedder.close(), reranker.close(), return_exceptions=True)


async def _sweep(library: Library, before: int) -> None:
    try:
        await library.sweep(before)
    except Unavailable as error:
        logging.getLogger(__name__).warning("Unfinished uploads could not be removed. %s", error)
