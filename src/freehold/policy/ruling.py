"""The narrow interface through which the gateway sees policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from freehold.labels import Labels


@dataclass(frozen=True)
class Proposal:
    owner: str
    groups: Sequence[str]
    #: What the groups grant, and what the tool needs.
    grants: Sequence[str]
    needs: Sequence[str]
    agent: str
    origin: str
    labels: Labels
    tool: str
    effect: str
    arguments: Mapping[str, object]
    #: The same outward effect came earlier in this request.
    repeat: bool


@dataclass(frozen=True)
class Ruling:
    outcome: Literal["allow", "deny", "needs_approval"]
    rules: list[str]
    reason: str = ""


class Policy(Protocol):
    @property
    def digest(self) -> str: ...

    def decide(self, proposal: Proposal) -> Ruling: ...
