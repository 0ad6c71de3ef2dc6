"""The calls that a sorted message needs, and how far the run has got with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from freehold.ledger.events import MessageSorted
from freehold.tools.builtin.files import EditFile, WriteFile
from freehold.tools.builtin.python import Python
from freehold.tools.builtin.remind import Remind
from freehold.tools.builtin.stores import Remember
from freehold.tools.calls import Finished
from freehold.worker.guidance.kinds import Kind

#: After so many calls that fail, the model is left to say that it could not.
MAX_TRIES = 3
#: The most calls to one tool that a single step may make.
MAX_CALLS = 8

#: The built-in tool without which a kind of request cannot be done.
NEEDS = {
    Kind.CALCULATION: Python.name,
    Kind.EDIT: WriteFile.name,
    Kind.CREATE: WriteFile.name,
    Kind.REMINDER: Remind.name,
    Kind.REMEMBER: Remember.name,
}

_FILE_TOOLS = (WriteFile.name, EditFile.name, Python.name)


@dataclass
class Goal:
    kind: Kind
    #: A call to any of these counts as a try at it.
    tools: tuple[str, ...]
    calls: list[Finished] = field(default_factory=list)

    @property
    def is_met(self) -> bool:
        writes = self.kind in (Kind.EDIT, Kind.CREATE)
        return any(call.status == "ok" and (call.wrote or not writes) for call in self.calls)

    @property
    def is_open(self) -> bool:
        refused = any(call.status not in ("ok", "error") for call in self.calls)
        return not (self.is_met or refused or len(self.calls) >= MAX_TRIES)


def goals_of(sorted_as: MessageSorted, calls: Sequence[Finished]) -> list[Goal]:
    """Return the message's goals, each with those of `calls` that were tries at it."""
    goals, picked = [], list(sorted_as.tools)
    for kind in map(Kind, sorted_as.kinds):
        if kind in (Kind.EDIT, Kind.CREATE):
            goals.append(Goal(kind, _FILE_TOOLS))
        elif kind in NEEDS:
            goals.append(Goal(kind, (NEEDS[kind],)))
        elif kind in (Kind.ACTION, Kind.STATUS):
            goals += [Goal(kind, (tool,)) for tool in picked]
            picked = []
    for call in calls:
        fitting = [goal for goal in goals if call.tool in goal.tools]
        # A calculation that also saves its result meets two goals at once.
        still_open = [goal for goal in fitting if goal.is_open][: 2 if call.wrote else 1]
        for goal in still_open or fitting[:1]:
            goal.calls.append(call)
    return goals


def next_goal(goals: Sequence[Goal]) -> Goal | None:
    return next((goal for goal in goals if goal.is_open), None)
