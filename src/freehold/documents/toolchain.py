"""The document toolchain."""

from pathlib import Path

from freehold.settings.documents import DocumentSettings
from freehold.workspace.sandbox import Sandbox


class Toolchain:
    def __init__(self, home: Path, settings: DocumentSettings, sandbox: Sandbox) -> None:
        pass

    async def close(self) -> None:
        pass

    async def check(self) -> str | None:
        """For the doctor. None where it is not set up."""
        return None
