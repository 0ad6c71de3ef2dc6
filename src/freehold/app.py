"""Build everything from the settings, and start the work that goes on in the background."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing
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
from freehold.chats.moving import Moving
from freehold.chats.queries import holdings_of
from freehold.chats.service import Chats
from freehold.cluster.node import LEAD, Node
from freehold.cluster.nodes import Role
from freehold.cluster.semaphore import ClusterSemaphore
from freehold.configuration.agents_and_policies import (
    AGENTS,
    IMPORTED,
    POLICIES,
    policies_of,
    roster_of,
)
from freehold.configuration.editor import SettingsEditor
from freehold.configuration.sharing.service import OperatorFiles
from freehold.configuration.store import SettingsStore
from freehold.context.layers import Layers
from freehold.errors import FreeholdError, Unavailable
from freehold.home import signing_key
from freehold.knowledge.knowledge import DROP_WORDS, Knowledge
from freehold.knowledge.reading import DocumentReader
from freehold.knowledge.sync import Sync
from freehold.labels import DataClass
from freehold.learning.proposals import Proposals
from freehold.learning.reviews import Reviews
from freehold.ledger.chain import Ledger
from freehold.library.library import DELETE_FILES
from freehold.machines import joining, keys
from freehold.machines.bucket import WorkspaceBucket
from freehold.machines.copies import Copies
from freehold.machines.holds import Holds
from freehold.machines.terminals import Terminals
from freehold.media.fees import Payer
from freehold.memory.memories import Memories
from freehold.memory.packs import Packs
from freehold.models.billing import spending
from freehold.models.changes import ModelChanges
from freehold.models.local.prefixes.tiers import Tiers
from freehold.models.pulling.pulls import Pulls
from freehold.models.scheduler import ModelScheduler
from freehold.policy.files import WatchedPolicy
from freehold.runs.journal import Journal
from freehold.runs.live import Live
from freehold.runs.relay import Relay
from freehold.search.index import Index
from freehold.services import Services
from freehold.settings import Settings
from freehold.settings.servers import SERVER_SECTIONS
from freehold.store.cleanups import Cleanups
from freehold.store.database import advisory_lock
from freehold.store.migrate import open_database
from freehold.tasks.checkout import Checkout
from freehold.tasks.checkouts import Checkouts
from freehold.tasks.returns import ReturnSender
from freehold.tasks.service import TaskService
from freehold.tasks.slots import TaskSlots
from freehold.tasks.tools import TaskTools
from freehold.tools.gateway import Gateway
from freehold.tools.judging import Judge
from freehold.tools.missing import ToolNames, in_words, missing_tools
from freehold.tools.registry import BUILT_IN
from freehold.tools.toolbox import Toolbox
from freehold.vault import Vault
from freehold.worker import handover
from freehold.worker.affinity import NodeAffinity
from freehold.worker.executors.base import Executor
from freehold.worker.executors.local import LocalExecutor
from freehold.worker.host_mode import HostModeWatcher
from freehold.worker.outages import OutageWatcher
from freehold.worker.probes import Probes
from freehold.worker.prompt.warming import PromptWarmer
from freehold.worker.stopping import RunStopper
from freehold.worker.toolsets import FeatureTools, Toolsets
from freehold.worker.worker import Worker
from freehold.workspace.commands import Commands
from freehold.workspace.space import Space

_STARTUP_LOCK, _INDEXING_JOB = "opening", "indexing"
#: Tools block a thread while they read files or wait for a parser, so the default is too few.
_THREADS = 32

log = logging.getLogger(__name__)


@asynccontextmanager
async def running(home: Path, file: Settings, role: Role) -> AsyncIterator["App"]:
    """Start the app and its worker, and yield it. On SQLite, a home allows only one at a time."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    async with AsyncExitStack() as stack:
        database = stack.enter_context(open_database(home, file.database_url(home)))
        keys.fetch(home, database, file.secrets_key)
        vault = Vault(home, database, file.secrets_key)
        vault.mask_logs()
        shared = OperatorFiles(home, vault)
        file = shared.join(file, is_worker=role == "worker")
        joining.admit(home, database, file)
        store = SettingsStore(home, file, vault)
        settings = store.current
        agents = roster_of(store.agent_files, settings, BUILT_IN)
        agents.require(file.named_agents)
        policy = WatchedPolicy(home, rules_of(agents), policies_of(settings))
        node = Node(home, database, settings.cluster, role)
        await stack.enter_async_context(node.joined())
        app = App(store, node, agents, policy)
        stack.push_async_callback(app.close)
        await app.start()
        await app.share(shared)
        yield app


class App(Services):
    """Every service, with the parts that only a process which works on runs has."""

    agents: Roster
    holds: Holds
    node: Node
    semaphore: ClusterSemaphore
    space: Space

    def __init__(
        self, store: SettingsStore, node: Node, agents: Roster, policy: WatchedPolicy
    ) -> None:
        super().__init__(store.home, store.current, store.vault)
        self.settings_store = store
        self.settings_editor = SettingsEditor(store, announce=partial(node.bus.ask_all, "settings"))
        store.follow(self._adopt_settings)
        self.node, self.agents, self.policy = node, agents, policy
        store.follow(self._adopt_agents_and_policies, AGENTS, IMPORTED, POLICIES)
        self.layers = Layers.load(self.home, lambda: self.settings.schedules.timezone)
        self.semaphore, self.live = ClusterSemaphore(node), Live()

    async def start(self) -> None:
        ledger = await self.database.write(self._open_ledger)
        self._build_sign_in()
        self._build_models()
        await self._build_storage()
        await self._build_tools()
        await self._build_search()
        await self._build_runs(ledger)
        await self._start_worker()
        self._follow_other_processes()
        self.node.bus.on("settings", self.settings_store.refresh)
        self._in_background(self.settings_store.refresh_forever())

    async def share(self, files: OperatorFiles) -> None:
        """Publish the operator's files or mirror them, now and from now on."""
        self.operator_files, file = files, self.settings_store.file
        await asyncio.to_thread(files.publish_at_start, file)
        self._in_background(files.keep_in_step(file, self.policy))

    async def tool_names(self) -> ToolNames:
        return ToolNames.for_admins(self.toolbox.servers, await self.database.read(people.everyone))

    async def check_agents(self) -> None:
        """Log the tools that agents name and no tool server has."""
        accounts = await self.database.read(people.everyone)
        found = await missing_tools(self.agents.values(), self.toolbox.servers, accounts)
        for problem in in_words(found):
            log.error(problem)

    async def _adopt_agents_and_policies(self, settings: Settings) -> None:
        files = self.settings_store.agent_files
        agents = await asyncio.to_thread(roster_of, files, settings, BUILT_IN)
        adopt_agents = partial(self.agents.adopt, agents)
        await self.policy.change(rules_of(agents), policies_of(settings), adopt_agents)

    async def _adopt_settings(self, settings: Settings) -> None:
        self.adopt(settings)
        await asyncio.to_thread(self.vault.mask_settings, settings)

    def _open_ledger(self, tx: sa.Connection) -> Ledger:
        advisory_lock(tx, _STARTUP_LOCK)
        spending.close_abandoned(tx)
        return Ledger.open(tx, self.home)

    def _build_sign_in(self) -> None:
        self.signing_key = signing_key(self.home)
        self.passwords = Passwords(self.database, self.signing_key)
        refusal = "You are past your limit of {limit} runs a minute."
        #: Limits how often each account starts work.
        self.starts = SharedThrottle(self.database, self.signing_key, 60, refusal)
        self.oidc_secret = None
        if oidc := self.settings.oidc:
            self.oidc_secret = self.vault.reveal(oidc.client_secret, "oidc.client_secret")

    def _build_models(self) -> None:
        self._tiers = self.exit_stack.enter_context(closing(Tiers(self.home, self.settings.engine)))
        self.prefix_tiers = self._tiers if sys.platform == "linux" else None
        self.catalogue.is_reserved = lambda name: self.agents.reserves_name(name)
        self.catalogue.follow(self.settings_store)
        self.model_changes = ModelChanges(self.catalogue, self.settings_editor)
        self.settings_editor.trials.append(self.model_changes.try_entries)
        self.pulls = self.closed_at_exit(Pulls(self.node.bus))
        for name in self.catalogue.models:
            if self.agents.reserves_name(name):
                raise FreeholdError(f"{name} names both an agent and a model. Rename one of them.")
        self.model_scheduler = ModelScheduler(
            lambda: self.settings.mode(self.settings.host_mode).concurrency, self.semaphore
        )
        self._in_background(self.catalogue.refresh_forever())

    async def _build_storage(self) -> None:
        holdings = partial(holdings_of, self.database)
        self.space = Space(self.home, holdings, self.node.bus, lambda: self.settings.quotas)
        self.database.wait_for_room = self.space.wait_for_commands
        bucket = WorkspaceBucket(self.home, self.database, lambda: self.library.stores)
        copies = Copies(self.home, self.node, bucket)
        self.holds = self.closed_at_exit(Holds(self.home, self.node, self.workspaces, copies))
        self.space.sizes_elsewhere = self.holds.sizes_elsewhere
        await self.holds.notice_joiners()
        self.library.require_room = self.space.require_library_room
        self.cleanups = Cleanups(self.database, self.space.reserve)
        self.cleanups.work[DELETE_FILES] = self.library.remove_hidden
        self._in_background(self.space.maintain_reserve())
        self._in_background(self._remove_unfinished_uploads())
        # After an upgrade, a large library is finished in the background.
        await asyncio.wait([self._in_background(self.library.identify_old_files())], timeout=3)

    async def _build_tools(self) -> None:
        await self.sandbox.probe()
        self.egress.has_lease = lambda: self.node.has_lease
        commands = Commands(self.sandbox, self.node.bus, self.holds.keep_for_program)
        self.commands = self.closed_at_exit(commands)
        self.terminals = Terminals(
            self.node,
            self.holds,
            self.workspaces,
            commands,
            lambda *given: self.documents.equip(*given),
        )
        # Building these now shows a fault in their settings at the start, and not in a run.
        _ = self.research, self.browser, self.documents, self.images, self.speech, self.photos
        self.toolbox = self.closed_at_exit(Toolbox(self))
        self.settings_store.follow(self.toolbox.follow, *SERVER_SECTIONS)

    async def _build_search(self) -> None:
        store, vault, database = self.settings_store, self.vault, self.database
        until_idle = self.live.wait_for_first_tokens
        documents, facts = Index("knowledge", database, self), Index("memory", database, self)
        for index in (documents, facts):
            store.follow(index.notice_embedder, "embeddings")
        reading = DocumentReader(documents, self.library, self.reader, self._transcribe)
        sync = Sync(store, reading, self.node.bus, until_idle)
        self.knowledge = Knowledge(database, documents, sync)
        self.memories = Memories(database, facts, vault)
        self.packs = Packs(self.memories, self.knowledge, self.policy)
        self.cleanups.work[DROP_WORDS] = self.knowledge.erase_deleted_words

        def open_indexes(tx: sa.Connection) -> None:
            advisory_lock(tx, _STARTUP_LOCK)
            for part in (documents, facts, sync):
                part.open(tx)

        async def keep_indexing() -> None:
            async with asyncio.TaskGroup() as loops:
                loops.create_task(documents.run_forever(until_idle))
                loops.create_task(facts.run_forever(until_idle))
                loops.create_task(sync.run_forever())

        await database.write(open_indexes)
        await self._as_leader(_INDEXING_JOB, keep_indexing)

    async def _build_runs(self, ledger: Ledger) -> None:
        home, store, database = self.home, self.settings_store, self.database
        loop = asyncio.get_running_loop()

        def halt(run_id: str) -> None:
            """Stop what a cancelled run still has going. Any thread may call this."""
            asyncio.run_coroutine_threadsafe(self.stopping.halt(run_id), loop)

        returns = ReturnSender(home, lambda: self.settings.returns, self.vault)
        await self._as_leader("returns", returns.run_forever)
        self.node.on_heartbeat.append(returns.on_heartbeat)
        self.executor = _executor_for(self.node, self.settings.runs.concurrency)
        slots = TaskSlots(store, self.live, self.executor, returns.poller.wake)
        self.journal = Journal(ledger, self.live, slots, halt)
        self.chats = Chats(self.journal, self.catalogue, self.agents, self.layers)
        self.stopping = RunStopper(
            self,
            self.journal,
            self.executor,
            self._tiers,
            self.toolbox,
            self.node.bus,
            self.cleanups,
            self.holds,
        )
        self.moving = Moving(database, self.cleanups, self.workspaces, self.commands, self.holds)
        self.tasks = TaskService(
            store,
            database,
            self.chats,
            self.workspaces,
            self.commands,
            self.stopping.halt,
            slots,
            Checkouts(store, self.node.bus, self.holds, self._open_checkout),
        )
        self.automation = Automation(store, self.chats, self.stopping, halt)
        self.schedules = self.automation.schedules
        self.cli_agents = CliAgents(self, store.file)
        self.reviews = Reviews(Proposals(self.chats), self.skills, lambda: self.settings.skills)

    async def _start_worker(self) -> None:
        features: list[FeatureTools] = [
            TaskTools(self._open_checkout),
            self.reviews.duties,
            self.cli_agents.duties,
            partial(handover.tools_for, self.agents),
        ]
        toolsets = Toolsets(self, self.toolbox, features)
        gateway = Gateway(Judge(self.policy), self.vault, lambda: self.settings.runs, self.home)
        affinity = NodeAffinity(self.node, self.commands, self.toolbox, self.holds)
        self.host_mode = HostModeWatcher(self, self.journal)
        self.settings_store.follow(lambda _: self.host_mode.enforce(), "host_mode", "modes")
        worker = Worker(
            self, self.journal, gateway, toolsets, affinity, self.host_mode, self.reviews
        )
        self._in_background(Relay(self.node, self.live).run_forever())
        self.exit_stack.push_async_callback(self.executor.stop)
        await self.executor.start(worker.advance, self.journal)
        await self.tasks.recover(before=self.node.oldest_start)
        await self.host_mode.poll()
        self._in_background(self.host_mode.run_forever())
        outages = OutageWatcher(self.database, self.journal, Probes(self, self.toolbox))
        await self._as_leader("outages", outages.run_forever)
        self._in_background(PromptWarmer(self, toolsets).run_forever())

    def _follow_other_processes(self) -> None:
        """Keep this process in step with the others.

        Any process can store work, but only a leader acts on it. So at each heartbeat the leader
        looks for new work, and sends the others the problems that only it can see.
        """
        node, files, index = self.node, self.automation.files, self.knowledge.index

        async def on_heartbeat() -> None:
            if not node.bus.peers:
                return
            await asyncio.gather(index.refresh(), self.memories.index.refresh())
            if node.has_duty(LEAD):
                self.automation.wake_pollers()
                node.bus.notify("schedule files", dict(files.problems))
            if node.has_duty(_INDEXING_JOB):
                self.knowledge.sync.wake()
                node.bus.notify("index", index.problem)

        node.on_heartbeat.append(on_heartbeat)
        for cleanup in (spending.close_abandoned, drop_full_buckets):
            node.on_node_lost.append(partial(self.database.write, cleanup))
        node.bus.on("schedule files", partial(setattr, files, "problems"))
        node.bus.on("index", partial(setattr, index, "problem"))

    def _in_background(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.exit_stack.callback(task.cancel)
        return task

    async def _as_leader(self, name: str, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Have one process of the installation do this work in the background."""
        await self.exit_stack.enter_async_context(self.node.run_as_leader(name, work))

    def _open_checkout(self, task_id: str, account: str) -> Checkout:
        evidence = self.workspaces.evidence_of(task_id, account)
        return Checkout(self.sandbox, self.workspaces.of(task_id, account), evidence)

    async def _transcribe(
        self, owner: Account | None, data_class: DataClass, recording: bytes
    ) -> str:
        payer = Payer(owner, self.settings.cloud) if owner else None
        return await self.speech.text_of(payer, data_class, recording)

    async def _remove_unfinished_uploads(self) -> None:
        try:
            await self.library.sweep(self.node.oldest_start)
        except Unavailable as error:
            log.warning("Unfinished uploads could not be removed. %s", error)


def _executor_for(node: Node, concurrency: int) -> Executor:
    if not node.is_shared:
        return LocalExecutor(node, concurrency)
    # DBOS is slow to import, and a home on SQLite never needs it.
    from freehold.worker.executors.workflows import WorkflowExecutor

    return WorkflowExecutor(node, concurrency)
