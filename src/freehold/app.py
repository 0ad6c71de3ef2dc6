"""Builds everything once, from the settings."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from freehold.accounts import people
from freehold.accounts.passwords import Passwords
from freehold.accounts.people import Account
from freehold.accounts.throttle import SharedThrottle, drop_full_buckets
from freehold.agents import rules_of
from freehold.agents.roster import Roster
from freehold.automation.automation import Automation
from freehold.automation.cli_agents.service import CliAgents
from freehold.chats.holdings import holdings_of
from freehold.chats.moving import Moving
from freehold.chats.service import Chats
from freehold.cluster.node import Node
from freehold.cluster.nodes import Role
from freehold.cluster.semaphore import ClusterSemaphore
from freehold.context.layers import Layers
from freehold.errors import FreeholdError, NotFound, Unavailable
from freehold.home import signing_key
from freehold.knowledge.knowledge import DROP_WORDS, Knowledge
from freehold.knowledge.sync import Sync
from freehold.labels import DataClass
from freehold.learning.proposals import Proposals
from freehold.learning.reviews import Reviews
from freehold.ledger.chain import Ledger
from freehold.library.library import DELETE_FILES, Library
from freehold.library.stores import Stores as ObjectStores
from freehold.media.fees import Payer
from freehold.memory.memories import Memories
from freehold.memory.packs import Packs
from freehold.models.billing import spending
from freehold.models.catalogue import Catalogue
from freehold.models.local.prefixes.tiers import Tiers
from freehold.models.scheduler import ModelScheduler
from freehold.policy.files import WatchedPolicy
from freehold.runs import holds
from freehold.runs.journal import Journal
from freehold.runs.live import Live
from freehold.runs.relay import Relay
from freehold.search.encoders import Embedder, Reranker
from freehold.search.index import Index
from freehold.settings import Settings
from freehold.skills.skills import Skills
from freehold.store.cleanups import Cleanups
from freehold.store.database import Database, advisory_lock
from freehold.store.migrate import open_database
from freehold.tasks.checkout import Checkout
from freehold.tasks.returns import Returns
from freehold.tasks.service import TaskService
from freehold.tasks.slots import TaskSlots
from freehold.tasks.tools import TaskTools
from freehold.tools.abilities import Abilities
from freehold.tools.gateway import Gateway
from freehold.tools.judging import Judge
from freehold.tools.missing import ToolNames, in_words, missing_tools
from freehold.tools.registry import BUILT_IN
from freehold.tools.servers.load import load_servers, names_of
from freehold.tools.servers.server import Surroundings
from freehold.tools.tool import Scheduler, Stores
from freehold.tools.toolbox import Toolbox
from freehold.vault import Vault
from freehold.worker.affinity import NodeAffinity
from freehold.worker.equipment import Equipment
from freehold.worker.executors.workflows import Dispatch
from freehold.worker.host_mode import HostModeWatcher
from freehold.worker.kinds import handover
from freehold.worker.outages import Outages
from freehold.worker.probes import Probes
from freehold.worker.prompt.warming import FixedPrompts
from freehold.worker.router import Router
from freehold.worker.stopping import Stopping
from freehold.worker.worker import Worker
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Sandbox
from freehold.workspace.space import Space

_OPENING, _INDEXING = "opening", "indexing"


@dataclass(frozen=True)
class App:
    home: Path
    settings: Settings
    database: Database
    node: Node
    dispatch: Dispatch
    passwords: Passwords
    agents: Roster
    #: For each agent, the tools that it names and their servers lack.
    missing_tools: dict[str, list[str]]
    catalogue: Catalogue
    host_mode: HostModeWatcher
    sandbox: Sandbox
    live: Live
    journal: Journal
    chats: Chats
    tasks: TaskService
    automation: Automation
    lane: CliAgents
    stores: Stores
    abilities: Abilities
    reviews: Reviews
    stopping: Stopping
    moving: Moving
    cleanups: Cleanups
    library: Library
    workspaces: Workspaces
    space: Space
    commands: Commands
    toolbox: Toolbox
    policy: WatchedPolicy
    vault: Vault
    #: How often each account starts work.
    starts: SharedThrottle
    signing_key: bytes
    oidc_secret: str | None

    async def tool_names(self) -> ToolNames:
        return ToolNames.for_admins(self.toolbox.servers, await self.database.read(people.everyone))

    async def check_agents(self) -> None:
        accounts = await self.database.read(people.everyone)
        found = await missing_tools(self.agents.values(), self.toolbox.servers, accounts)
        self.missing_tools.clear()
        self.missing_tools.update(found)
        for problem in in_words(found):
            logging.getLogger(__name__).error(problem)

    async def catch_up(self) -> None:
        """With what an admin changed through another process while this one was starting."""
        self.catalogue.read_added()
        async with self.policy.turn:
            with self.policy.with_agents(rules_of(agents := self.agents.on_disk())):
                self.agents.adopt(agents)

    async def follow_agent(self, name: str, text: str | None) -> None:
        """Another process has saved or deleted its file."""
        async with self.policy.turn:
            with self.policy.with_agents(rules_of(agents := self.agents.with_file(name, text))):
                self.agents.adopt(agents)


@asynccontextmanager
async def running(home: Path, settings: Settings, role: Role) -> AsyncIterator[App]:
    """Freehold with its worker at work. On SQLite only one process may do this for a home."""
    agents = Roster(home, BUILT_IN, names_of(settings), settings.named_agents)
    layers = Layers.load(home, settings.schedules.timezone)
    policy = WatchedPolicy(home, rules_of(agents))
    async with AsyncExitStack() as stack:
        database = stack.enter_context(open_database(home, settings.database_url(home)))
        vault = Vault(home, database, settings.secrets_key)
        vault.guard_logs()
        node = Node(home, database, settings.cluster, role)
        await stack.enter_async_context(node.joined())
        ledger = await database.write(_open_ledger, home)
        for chore in (spending.close_abandoned, drop_full_buckets):
            node.on_loss.append(partial(database.write, chore))

        tiers = stack.enter_context(closing(Tiers(home, settings.engine)))
        catalogue = Catalogue(home, settings, vault, tiers if sys.platform == "linux" else None)
        stack.push_async_callback(catalogue.close)
        stack.callback(asyncio.create_task(catalogue.keep_locating()).cancel)
        node.bus.on("endpoint", catalogue.follow)
        if both := set(filter(agents.holds_its_name, catalogue.models)):
            raise FreeholdError(
                f"{both.pop()} names both an agent and a model. Rename one of them."
            )

        space = Space(home, partial(holdings_of, database), node.bus)
        database.wait_for_room = space.outwait_commands
        stack.callback(asyncio.create_task(space.keep_reserve()).cancel)

        library = Library(database, ObjectStores(home, settings.library, vault))
        library.require_room = space.require_library_room
        cleanups = Cleanups(database, space.reserve)
        cleanups.work[DELETE_FILES] = library.remove_hidden
        sweeping = asyncio.create_task(_sweep(library, before=node.oldest_start))
        stack.callback(sweeping.cancel)
        identifying = asyncio.create_task(library.identify_old_files())
        stack.callback(identifying.cancel)
        # After an upgrade, a large library is finished in the background.
        await asyncio.wait([identifying], timeout=3)

        around = Surroundings.of(home, settings, vault)
        around.egress.is_in_touch = lambda: node.is_in_touch
        sandbox, workspaces = around.sandbox, around.workspaces
        workspaces.space = space
        await sandbox.probe()
        commands = Commands(sandbox, node.bus)
        stack.push_async_callback(commands.close)

        turns = ClusterSemaphore(node)
        abilities = Abilities.of(home, settings, vault, sandbox, around.egress, turns, space)
        stack.push_async_callback(abilities.close)

        toolbox = Toolbox(load_servers(settings, around), settings.tools.prompt_tokens)
        stack.push_async_callback(toolbox.close)
        gateway = Gateway(Judge(policy), vault, settings.runs.approval_hours, home)

        returns = Returns(home, settings.returns, vault)
        await stack.enter_async_context(node.run_as_leader("returns", returns.run_forever))
        node.on_beat.append(returns.look)

        loop = asyncio.get_running_loop()

        def halt(run_id: str) -> None:
            asyncio.run_coroutine_threadsafe(stopping.halt(run_id), loop)

        def open_checkout(task_id: str, account: str) -> Checkout:
            folders = workspaces.of(task_id, account), workspaces.evidence_of(task_id, account)
            return Checkout(sandbox, *folders)

        live, dispatch = Live(), Dispatch(node, settings.runs.concurrency)
        stack.callback(asyncio.create_task(Relay(node, live).run_forever()).cancel)
        board = TaskSlots(settings.tasks.slots, live, dispatch, returns.announce)
        journal = Journal(ledger, live, board, halt)
        chats = Chats(journal, catalogue, agents, layers)
        stopping = Stopping(
            database, journal, dispatch, commands, workspaces, tiers, toolbox, node.bus, cleanups
        )
        desk = TaskService(home, settings, database, chats, stopping, board, open_checkout)
        automation = Automation(home, settings, vault, chats, stopping)
        lane = CliAgents(settings, catalogue, around)
        stores = await stack.enter_async_context(
            _stores(
                settings,
                node,
                around,
                library,
                abilities,
                policy,
                live,
                automation.schedules,
            )
        )
        cleanups.work[DROP_WORDS] = stores.knowledge.drop_traces
        reviews = Reviews(Proposals(chats), stores.skills, settings.skills.review_after)
        of_tasks = TaskTools(open_checkout)
        equipment = Equipment(
            layers=layers,
            toolbox=toolbox,
            egress=around.egress,
            workspaces=workspaces,
            commands=commands,
            whereabouts=NodeAffinity(node, commands, toolbox),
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
        lanes = ModelScheduler(lambda: settings.mode(catalogue.switches.mode).concurrency, turns)
        router = Router(catalogue, lanes, live, settings.runs.approval_hours)
        steward = HostModeWatcher(database, journal, catalogue, lanes)
        worker = Worker(
            database,
            journal,
            router,
            gateway,
            equipment,
            reviews,
            settings.cloud,
            steward,
            dispatch,
        )
        stack.push_async_callback(dispatch.stop)
        await dispatch.start(worker.advance)
        for run_id in await database.read(holds.unheld):
            with suppress(NotFound):
                await database.write(journal.requeue, run_id)
        await desk.recover(before=node.oldest_start)
        await stack.enter_async_context(node.run_as_leader("queue", dispatch.keep_tidy))
        await steward.look()
        stack.callback(asyncio.create_task(steward.keep_watch()).cancel)
        probes = Probes(
            home, catalogue, settings.cloud, toolbox, library, abilities.research, abilities.images
        )
        outages = Outages(database, journal, probes)
        await stack.enter_async_context(node.run_as_leader("outages", outages.keep_watch))

        fixed_prompts = FixedPrompts(database, catalogue, equipment)
        stack.callback(asyncio.create_task(fixed_prompts.read_while_idle()).cancel)

        key = signing_key(home)
        app = App(
            home=home,
            settings=settings,
            database=database,
            node=node,
            dispatch=dispatch,
            passwords=Passwords(database, key),
            agents=agents,
            missing_tools={},
            automation=automation,
            lane=lane,
            catalogue=catalogue,
            host_mode=steward,
            sandbox=sandbox,
            live=live,
            journal=journal,
            chats=chats,
            tasks=desk,
            stores=stores,
            abilities=abilities,
            reviews=reviews,
            library=library,
            workspaces=workspaces,
            space=space,
            commands=commands,
            toolbox=toolbox,
            policy=policy,
            vault=vault,
            starts=SharedThrottle(
                database, key, 60, "You are past your limit of {limit} runs a minute."
            ),
            signing_key=key,
            oidc_secret=vault.reveal(settings.oidc.client_secret, "oidc.client_secret")
            if settings.oidc
            else None,
            stopping=stopping,
            moving=Moving(database, cleanups, workspaces, commands),
            cleanups=cleanups,
        )
        node.bus.on("agent", app.follow_agent)
        if node.is_shared:
            await app.catch_up()
        _share_the_leaders_news(app)
        yield app


def _open_ledger(tx: sa.Connection, home: Path) -> Ledger:
    advisory_lock(tx, _OPENING)
    spending.close_abandoned(tx)
    return Ledger.open(tx, home)


def _share_the_leaders_news(app: App) -> None:
    """What falls due is stored by any process, and found and watched by one."""
    node, files, index = app.node, app.automation.files, app.stores.knowledge.index

    async def beat() -> None:
        if node.bus.peers and node.leads:
            app.automation.ring()
            node.bus.tell("schedule files", dict(files.problems))
        if node.does(_INDEXING):
            node.bus.tell("index", index.problem)

    node.on_beat.append(beat)
    node.bus.on("schedule files", partial(setattr, files, "problems"))
    node.bus.on("index", partial(setattr, index, "problem"))


@asynccontextmanager
async def _stores(
    settings: Settings,
    node: Node,
    around: Surroundings,
    library: Library,
    abilities: Abilities,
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

    async def transcribe(owner: Account | None, data_class: DataClass, recording: bytes) -> str:
        payer = Payer(owner, settings.cloud) if owner else None
        return await abilities.speech.text_of(payer, data_class, recording)

    reader = abilities.reader
    sync = Sync(home, settings, documents, library, reader, transcribe, vault, node.bus)

    def open_all(tx: sa.Connection) -> None:
        advisory_lock(tx, _OPENING)
        for part in (documents, facts, sync):
            part.open(tx)

    await database.write(open_all)

    async def keep_up() -> None:
        async with asyncio.TaskGroup() as loops:
            for part in (documents, facts, sync):
                loops.create_task(part.run_forever(live.lull))

    async def look() -> None:
        if node.bus.peers:
            await asyncio.gather(documents.look(), facts.look())
            if node.does(_INDEXING):
                sync.wake()

    node.on_beat.append(look)
    knowledge, memories = (
        Knowledge(database, documents, sync),
        Memories(database, facts, vault),
    )
    packs = Packs(memories, knowledge, policy)
    try:
        async with node.run_as_leader(_INDEXING, keep_up):
            yield Stores(knowledge, memories, packs, Skills(home), schedules)
    finally:
        await asyncio.gather(embedder.close(), reranker.close(), return_exceptions=True)


async def _sweep(library: Library, before: int) -> None:
    try:
        await library.sweep(before)
    except Unavailable as error:
        logging.getLogger(__name__).warning("Unfinished uploads could not be removed. %s", error)
