"""What reaches beyond chat and files. Each has a grant of its own, and fails alone."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from freehold.browser.browsers import Browsers
from freehold.cluster.semaphore import ClusterSemaphore
from freehold.documents.toolchain import Toolchain
from freehold.media.gpus import Gpus
from freehold.media.images.photos import Photos
from freehold.media.images.studio import Studio
from freehold.media.speech.speech import Speech
from freehold.network.egress import Egress
from freehold.reader.languages import Languages
from freehold.reader.reader import FileReader
from freehold.research.research import Research
from freehold.settings import Settings
from freehold.vault import Vault
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Sandbox
from freehold.workspace.space import Space


@dataclass(frozen=True)
class Abilities:
    research: Research
    browser: Browsers
    documents: Toolchain
    images: Studio
    speech: Speech
    reader: FileReader
    photos: Photos

    @classmethod
    def of(
        cls,
        home: Path,
        settings: Settings,
        vault: Vault,
        sandbox: Sandbox,
        egress: Egress,
        turns: ClusterSemaphore | None = None,
        space: Space | None = None,
    ) -> Self:
        gpus = Gpus(settings.gpus, turns)
        workspaces = Workspaces(home, settings.sandbox.users, space)
        reader = FileReader(sandbox, settings.knowledge, Languages(home, vault.database))
        return cls(
            Research(home, settings.research, egress, reader),
            Browsers(
                home, settings.browser, sandbox, workspaces, egress, turns.node if turns else None
            ),
            Toolchain(home, settings.documents, sandbox),
            Studio(home, settings.images, vault, gpus),
            Speech(home, settings.speech, vault, gpus),
            reader,
            Photos(reader),
        )

    async def close(self) -> None:
        await asyncio.gather(*(ability.close() for ability in vars(self).values()))
