"""The services of an installation. Each is built when it is first used, and again if it must be."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Protocol, TypeVar

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.browser.browsers import Browsers
from freehold.cluster.node import Node
from freehold.cluster.semaphore import ClusterSemaphore
from freehold.configuration.following import Following, follows
from freehold.context.layers import Layers
from freehold.documents.toolchain import Toolchain
from freehold.knowledge.knowledge import Knowledge
from freehold.labels import Labels
from freehold.ledger.events import Json
from freehold.library.library import Library
from freehold.library.stores import Stores
from freehold.media.gpus import Gpus
from freehold.media.images.photos import Photos
from freehold.media.images.studio import ImageService
from freehold.media.speech.speech import Speech
from freehold.memory.memories import Memories
from freehold.memory.packs import Packs
from freehold.models.catalogue import Catalogue
from freehold.models.local.prefixes.tiers import Tiers
from freehold.models.scheduler import ModelScheduler
from freehold.network.egress import Egress
from freehold.reader.languages import Languages
from freehold.reader.reader import FileReader
from freehold.research.research import Research
from freehold.search.encoders import Embedder, Reranker
from freehold.settings import Settings
from freehold.skills.skills import Skills
from freehold.vault import Vault
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Sandbox
from freehold.workspace.space import Space


class Closable(Protocol):
    async def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Schedules(Protocol):
    """What tools need of the schedules. `fields` are the arguments of the tool `schedule`."""

    def zone_of(self, owner: Account) -> str: ...

    def add_reminder(
        self, tx: sa.Connection, owner: Account, text: str, when_fields: Json, labels: Labels
    ) -> tuple[str, str]:
        """Save a reminder, and return its id and its time in words."""

    def describe(self, owner: Account, fields: Json) -> str:
        """Return in words when a schedule would run. Raise if it never could."""

    def adopt(self, tx: sa.Connection, owner_id: str, fields: Json, labels: Labels) -> str: ...


class Services(Following):
    """A command such as `freehold doctor` builds only the services that it uses.

    A process that works on runs has an `App`, which is this class with everything built.
    """

    # Only an `App` has these.
    agents: Mapping[str, Agent]
    commands: Commands
    knowledge: Knowledge
    layers: Layers
    memories: Memories
    model_scheduler: ModelScheduler
    packs: Packs
    schedules: Schedules

    # These are None in a command, which works without them.
    node: Node | None = None
    semaphore: ClusterSemaphore | None = None
    space: Space | None = None
    prefix_tiers: Tiers | None = None

    def __init__(self, home: Path, settings: Settings, vault: Vault) -> None:
        super().__init__(settings)
        self.home, self.vault, self.database = home, vault, vault.database
        #: What `close` must undo, in the reverse order of building.
        self.exit_stack = AsyncExitStack()
        self.exit_stack.push_async_callback(self.close_followers)

    async def close(self) -> None:
        await self.exit_stack.aclose()

    def closed_at_exit(self, service: C) -> C:
        self.exit_stack.push_async_callback(service.close)
        return service

    @cached_property
    def catalogue(self) -> Catalogue:
        catalogue = Catalogue(self.home, self.settings, self.vault, self.prefix_tiers)
        return self.closed_at_exit(catalogue)

    @cached_property
    def egress(self) -> Egress:
        return Egress(self.settings.network.allow_hosts)

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(self.home, self.settings.sandbox)

    @cached_property
    def workspaces(self) -> Workspaces:
        return Workspaces(self.home, self.settings.sandbox.users, self.space)

    @cached_property
    def library(self) -> Library:
        return Library(self.database, Stores(self.home, self.settings.library, self.vault))

    @cached_property
    def skills(self) -> Skills:
        return Skills(self.home)

    @cached_property
    def reader(self) -> FileReader:
        languages = Languages(self.database, lambda: self.settings.languages)
        reader = FileReader(self.sandbox, lambda: self.settings.knowledge, languages)
        return self.closed_at_exit(reader)

    @cached_property
    def photos(self) -> Photos:
        return self.closed_at_exit(Photos(self.reader))

    @follows("research", "keyless_search")
    def research(self) -> Research:
        return Research(self.settings, self.egress, self.reader)

    @cached_property
    def browser(self) -> Browsers:
        browsers = Browsers(
            lambda: self.settings.browser, self.sandbox, self.workspaces, self.egress, self.node
        )
        return self.closed_at_exit(browsers)

    @follows("documents")
    def documents(self) -> Toolchain:
        return Toolchain(self.home, self.settings.documents, self.sandbox)

    @follows("images", "gpus")
    def images(self) -> ImageService:
        return ImageService(self.home, self.settings.images, self.vault, self._gpus)

    @follows("speech", "gpus")
    def speech(self) -> Speech:
        return Speech(self.home, self.settings.speech, self.vault, self._gpus)

    @follows("gpus")
    def _gpus(self) -> Gpus:
        return Gpus(self.settings.gpus, self.semaphore)

    @follows("embeddings")
    def embedder(self) -> Embedder:
        return Embedder(self.home, self.settings.embeddings, self.vault)

    @follows("rerank")
    def reranker(self) -> Reranker:
        return Reranker(self.home, self.settings.rerank, self.vault)
