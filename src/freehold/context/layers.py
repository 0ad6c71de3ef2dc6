"""The system message: its layers run from the most shared to the most personal."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.home import read_text


@dataclass(frozen=True)
class Layers:
    #: The operator's instructions for every agent.
    shared: str

    @classmethod
    def load(cls, home: Path) -> "Layers":
        path = home / "instructions.md"
        return cls(read_text(path).strip() if path.exists() else "")

    def instructions(self, agent: Agent, owner: Account, *more: str) -> str:
        guidance = owner.guidance and f"The user's standing guidance:\n{owner.guidance}"
        return "\n\n".join(filter(None, (self.shared, agent.instructions, guidance, *more)))


def clock() -> str:
    return datetime.now().astimezone().strftime("%A %Y-%m-%d %Z, %H:%M")
