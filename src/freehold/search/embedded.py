"""An embedder or reranker that runs in a child process, which starts when it is first needed."""

import base64
import logging
from collections.abc import Sequence
from pathlib import Path

from freehold.processes.child import Child
from freehold.processes.on_demand import OnDemandProcess
from freehold.search.profiles import Profile

_IDLE_SECONDS = 1800
_RETRY_SECONDS = 60
_MAX_CHARACTERS = 8000

log = logging.getLogger(__name__)


class Embedded(OnDemandProcess):
    def __init__(self, home: Path, profile: Profile) -> None:
        self.profile = profile
        self._folder = home / "models" / f"{profile.name}-{profile.revision[:8]}"
        super().__init__(
            "freehold.search.encoder_process",
            profile.name,
            home / "models" / f"{profile.name}.log",
            None if profile.stays else _IDLE_SECONDS,
            vars(profile) | {"folder": str(self._folder)},
            retry_seconds=_RETRY_SECONDS,
        )

    @property
    def is_fetched(self) -> bool:
        return self._folder.exists()

    async def encode(self, inputs: Sequence[str | tuple[str, str]]) -> bytes:
        """Return a row of 32-bit floats for each input. Cancelling does not stop a download."""
        cut = [
            i[:_MAX_CHARACTERS] if isinstance(i, str) else [t[:_MAX_CHARACTERS] for t in i]
            for i in inputs
        ]
        return base64.b64decode((await self.ask(inputs=cut))["rows"])

    async def _spawn(self) -> Child:
        if not self.is_fetched:
            log.info("Downloading %s from the model hub, for search.", self.profile.repository)
        return await super()._spawn()
