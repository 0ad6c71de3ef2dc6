"""Where a run's requests go, and what its owner has said of the cloud, folded from its events."""

from typing import assert_never

from freehold.accounts.people import Account
from freehold.labels import Labels
from freehold.ledger import events as e
from freehold.models.routing import RouteRequest

#: A decision about a model request has one of these in place of a tool's name.
CLOUD, SPEND = "cloud", "spend"


class RoutingState:
    def __init__(self, started: e.RunStarted) -> None:
        self.model = started.model
        #: Why the run wants a cloud model, if it does.
        self.escalation: str | None = None
        self.declined = False
        #: The task's cap, where its owner has raised it.
        self.task_dollars: float | None = None
        #: Its owner has chosen to wait until the daily caps have room.
        self.waits_for_daily_cap = False
        self._started = started
        self._needs = started.needs
        #: The model has the prompt in its cache. That is of no use after a handover.
        self._is_cached = True
        self._approved_models: set[str] = set()
        self._asked: e.DecisionOpened | None = None

    @property
    def is_chosen(self) -> bool:
        """Whether the owner picked or approved the model, knowing where it runs."""
        is_picked = self._started.model_picked and not self._started.picked_local
        return is_picked or self.model in self._approved_models

    def route_request(self, owner: Account, labels: Labels) -> RouteRequest:
        return RouteRequest(
            owner,
            labels.data_class,
            self._needs,
            picked=self._started.model if self._started.model_picked else None,
            picked_local=self._started.picked_local,
            cached_on=self.model if self._is_cached else None,
            escalated=self.escalation is not None,
            approved=self._approved_models,
            declined=self.declined,
        )

    def apply(self, body: e.Body) -> None:
        match body:
            case e.ModelRouted():
                self.model = body.model
            case e.Escalated():
                self.escalation = body.reason
            case e.ModelReplied() | e.AsideReplied():
                self.waits_for_daily_cap, self._is_cached = False, True
            case e.HandedOver():
                self._needs, self._is_cached = body.needs, False
            case e.DecisionOpened(call=""):
                self._asked = body
            case e.DecisionSettled() if self._asked and body.id == self._asked.id:
                self._settle(self._asked, approved=body.verdict == "approve")
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)

    def _settle(self, asked: e.DecisionOpened, *, approved: bool) -> None:
        if not approved:
            self.declined = True
        elif asked.tool == CLOUD:
            self._approved_models.add(asked.arguments["model"])
        elif "dollars" in asked.arguments:
            self.task_dollars = asked.arguments["dollars"]
        else:
            self.waits_for_daily_cap = True
