"""A command-line agent's whole run, as one outward effect."""

from dataclasses import dataclass

from freehold.ledger.events import RunStarted
from freehold.models.catalogue import Catalogue
from freehold.settings import Settings
from freehold.tools.servers.server import Surroundings
from freehold.tools.tool import Spec


@dataclass
class Lane:
    settings: Settings
    catalogue: Catalogue
    around: Surroundings

    def duties(self, started: RunStarted) -> list[Spec]:
        return []
