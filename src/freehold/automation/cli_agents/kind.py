"""What the lane must know of a command-line agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from freehold.automation.cli_agents.wire import Wire
from freehold.ledger.events import Json


@dataclass(frozen=True)
class Orders:
    """What a program is told. The relay holds it to these whether it listens or not."""

    #: As its provider knows it.
    model: str
    max_output: int
    max_turns: int
    relay: str
    #: None if it has no tools there.
    mcp: str | None


@dataclass(frozen=True)
class Ending:
    """In the program's own words."""

    text: str
    failed: bool = False
    out_of_turns: bool = False


class Kind(ABC):
    wire: ClassVar[type[Wire]]

    @abstractmethod
    def arguments(self, orders: Orders) -> list[str]:
        """With these it reads its prompt from its input, and prints lines of JSON."""

    def environment(self, orders: Orders) -> dict[str, str]:
        return {}

    @abstractmethod
    def ending(self, events: Sequence[Json]) -> Ending | None: ...
