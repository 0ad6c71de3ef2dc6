"""Research."""

from pathlib import Path

from freehold.knowledge.convert import Converter
from freehold.network.egress import Egress
from freehold.settings.research import ResearchSettings


class Research:
    def __init__(
        self, home: Path, settings: ResearchSettings, egress: Egress, converter: Converter
    ) -> None:
        pass

    async def close(self) -> None:
        pass

    async def check(self) -> str | None:
        """For the doctor. None where it is not set up."""
        return None
