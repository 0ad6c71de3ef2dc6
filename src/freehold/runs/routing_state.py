"""Where a run's requests go, and what its owner has said of the cloud, folded from its events."""

from freehold.accounts.people import Account
from freehold.labels import Labels
from freehold.ledger.events import (
    AsideReplied,
    Body,
    DecisionOpened,
    DecisionSettled,
    Escalated,
    HandedOver,
    ModelReplied,
    ModelRouted,
    RunStarted,
)
from freehold.models.routing import Wanted

#: In place of a tool's name, in the decisions that are about a request.
CLOUD, SPEND = "cloud", "spend"


class RoutingState:
    def __init__(self, started: RunStarted) -> None:
        self.model = started.model
        #: Why it wants the cloud lane.
        self.escalation: str | None = None
        self.declined = False
        #: The task's cap, where its owner has raised it.
        self.task_dollars: float | None = None
        #: Its owner has chosen to wait until the daily caps have room.
        self.waits_for_room = False
        self._started = started
        self._needs = started.needs
        #: The model has the prompt in its cache, which a new agent has no use for.
        self._holds = True
        self._cleared: set[str] = set()
        self._asked: DecisionOpened | None = None

    @property
    def is_chosen(self) -> bool:
        """The owner has picked or approved its model, knowing where that runs."""
        is_picked = self._started.model_picked and not self._started.picked_local
        return is_picked or self.model in self._cleared

    def wanted(self, owner: Account, labels: Labels) -> Wanted:
        return Wanted(
            owner,
            labels.data_class,
            self._needs,
            picked=self._started.model if self._started.model_picked else None,
            picked_local=self._started.picked_local,
            holder=self.model if self._holds else None,
            escalated=self.escalation is not None,
            cleared=self._cleared,
            declined=self.declined,
        )

    def apply(self, body: Body) -> None:
        match body:
            case ModelRouted():
                self.model = body.model
            case Escalated():
                self.escalation = body.reason
            case ModelReplied() | AsideReplied():
                self.waits_for_room, self._holds = False, True
            case HandedOver():
                self._needs, self._holds = body.needs, False
            case DecisionOpened(call=""):
                self._asked = body
            case DecisionSettled() if self._asked and body.id == self._asked.id:
                self._settle(self._asked, approved=body.verdict == "approve")

    def _settle(self, asked: DecisionOpened, *, approved: bool) -> None:
        if not approved:
            self.declined = True
        elif asked.tool == CLOUD:
            self._cleared.add(asked.arguments["model"])
        elif "dollars" in asked.arguments:
            self.task_dollars = asked.arguments["dollars"]
        else:
            self.waits_for_room = True
