"""The narrow interface through which the gateway sees policy."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from freehold.labels import DataClass

Outcome = Literal["allow", "deny", "needs_approval", "constrain", "redact", "record_only"]
_BY_STRICTNESS = ("allow", "redact", "constrain", "needs_approval", "record_only", "deny")


class Facts(BaseModel, frozen=True):
    """What a rule reads as `context.NAME`. Ledgers hold these, so a new one needs a default."""

    #: What the owner's groups grant, and what the tool needs.
    grants: list[str]
    needs: list[str]
    agent: str
    origin: str
    effect: str
    #: Where the arguments go, and the class of what a tool server there keeps.
    location: str = "local"
    server_class: str = ""
    data_class: DataClass = "private"
    untrusted: bool = False
    #: The branch has read stored private data, other than this tool server's own.
    read_private: bool = False
    #: The same outward effect came earlier in this request.
    repeat: bool = False
    #: The call is an outward effect of a request that was unfinished in a restored backup.
    restored: bool = False
    #: The arguments that the owner typed, that the model composed, and of those the addresses.
    typed: list[str] = []
    composed: list[str] = []
    composed_addresses: list[str] = []
    #: Names of the arguments that say where the effect lands, and the domains in them.
    destinations: list[str] = []
    domains: list[str] = []


class Proposal(Facts, frozen=True):
    owner: str
    groups: list[str]
    #: The agents that delegated down to this one.
    lineage: list[str] = []
    #: The rules of the run's schedule, which narrow the others.
    rules: str = ""
    tool: str
    server: str | None = None
    arguments: dict[str, Any]
    #: Every argument that the tool takes, with its default or None.
    defaults: dict[str, Any] = {}


@dataclass(frozen=True)
class Bounds:
    """The limits and redactions that rules put on a call that runs."""

    seconds: float | None = None
    characters: int | None = None
    redactions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    rules: list[str]
    #: The digest of the policy that ruled.
    policy: str
    reason: str = ""
    #: Set where a constraint changes the arguments. The changed call must be judged in its turn.
    narrowed: dict[str, Any] | None = None
    bounds: Bounds = Bounds()
    #: The call needs a person's approval even if a standing approval covers it.
    always_asks: bool = False

    def together_with(self, other: "Ruling") -> "Ruling":
        """Return the stricter of two rulings on one call, with the bounds of both."""
        stricter = max(self, other, key=lambda ruling: _BY_STRICTNESS.index(ruling.outcome))
        ours, theirs = self.bounds, other.bounds
        bounds = Bounds(
            min(filter(None, (ours.seconds, theirs.seconds)), default=None),
            min(filter(None, (ours.characters, theirs.characters)), default=None),
            list(dict.fromkeys(ours.redactions + theirs.redactions)),
        )
        rules = {name for r in (self, other) if r.outcome == stricter.outcome for name in r.rules}
        always_asks = self.always_asks or other.always_asks
        return replace(stricter, rules=sorted(rules), bounds=bounds, always_asks=always_asks)

    @property
    def limits(self) -> dict[str, Any]:
        bounds = {name: bound for name, bound in asdict(self.bounds).items() if bound}
        return bounds if self.narrowed is None else bounds | {"arguments": self.narrowed}


class Policy(Protocol):
    async def decide(self, proposal: Proposal) -> Ruling: ...
