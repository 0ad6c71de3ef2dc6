"""Each person's browser."""

from pathlib import Path

from freehold.network.egress import Egress
from freehold.settings.browser import BrowserSettings
from freehold.workspace.files import Workspaces
from freehold.workspace.sandbox import Sandbox


class Browsers:
    def __init__(
        self,
        home: Path,
        settings: BrowserSettings,
        sandbox: Sandbox,
        workspaces: Workspaces,
        egress: Egress,
    ) -> None:
        pass

    async def close(self) -> None:
        pass

    async def check(self) -> str | None:
        """For the doctor. None where it is not set up."""
        return None
