"""Image servers."""

from pathlib import Path

from freehold.media.gpus import Gpus
from freehold.settings.images import ImageSettings
from freehold.vault import Vault


class Studio:
    def __init__(self, home: Path, settings: ImageSettings, vault: Vault, gpus: Gpus) -> None:
        pass

    async def close(self) -> None:
        pass

    async def check(self) -> str | None:
        """For the doctor. None where it is not set up."""
        return None
