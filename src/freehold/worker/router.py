"""Get a claimed run a turn on the right model: fail over, escalate, defer, or ask its owner."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from freehold.errors import Forbidden, Outage, Service
from freehold.ledger.events import (
    Body,
    DecisionOpened,
    Escalated,
    Json,
    ModelRouted,
    RunStarted,
    RunWaiting,
)
from freehold.models.apis.refusals import BrokeOff, Failed, is_an_outage
from freehold.models.billing.spending import CapReached
from freehold.models.catalogue import Catalogue
from freehold.models.model import Model
from freehold.models.routing import Route, Wanted
from freehold.models.scheduler import ModelScheduler, Slot, SlotRevoked, Urgency
from freehold.runs.live import Live
from freehold.runs.routing_state import CLOUD, SPEND
from freehold.store.schema import new_id, now
from freehold.tools.tool import digest_of
from freehold.worker.claim import Claim

Work = Callable[[], Awaitable[None]]

#: A request that a server breaks off so often, while it answers probes, is itself at fault.
MAX_DOUBTFUL_TRIES = 10


@dataclass(frozen=True)
class Router:
    catalogue: Catalogue
    lanes: ModelScheduler
    live: Live
    approval_hours: float

    async def with_a_model(self, claim: Claim, work: Work) -> None:
        """Do the work, or return with it undone and the run perhaps waiting.

        Raise `Outage` if no model could do it, and one of them may come back.
        """
        failures: dict[str, Failed] = {}
        while True:
            state = claim.state
            wanted = state.routing.wanted(await claim.owner(), state.labels)
            route = await self.catalogue.preflight(wanted := replace(wanted, failed=failures))
            if route.outcome == "refuse":
                await self._escalate(claim, wanted, route, failures)
                continue
            if route.outcome != "use":
                if route.outcome == "defer" or not state.started.is_attended:
                    _raise_any_outage(claim, failures)
                return await self._hold_up(claim, route)
            model = self.catalogue.named(route.model or "", wanted.account)
            if model.name != state.routing.model:
                passed = (route.passed_over | {n: str(why) for n, why in failures.items()}).values()
                await claim.record(
                    ModelRouted(model=model.name, reason=" ".join([route.reason, *passed]))
                )
            try:
                return await self._in_turn(claim, model, work)
            except SlotRevoked:
                return await claim.catch_up()
            except CapReached as reached:
                return await self._at_a_cap(claim, model, reached)
            except Failed as failure:
                model.note_health(answered=False)
                failures[model.name] = failure
                if not claim.can_take_back:
                    raise

    def leave(self, claim: Claim) -> None:
        state = claim.state
        others_go_on = state.started.root or (state.state == "waiting" and state.calls.children)
        self.lanes.leave(state.started.root or state.id, 1 if others_go_on else 0)

    async def _in_turn(self, claim: Claim, model: Model, work: Work) -> None:
        run_id, started = claim.state.id, claim.state.started

        async def begin() -> None:
            del self.live.queued[run_id]
            await work()
            model.note_health(answered=True)

        self.live.queued[run_id] = now()
        try:
            turn = Slot(model, started.owner, started.root or run_id, _urgency(started))
            await self.lanes.take(turn, begin)
        except SlotRevoked:
            if not claim.can_take_back:
                raise Forbidden("The host mode changed in the middle of this reply.") from None
            self.live.drafts.pop(run_id, None)
            raise
        finally:
            self.live.queued.pop(run_id, None)

    async def _escalate(
        self, claim: Claim, wanted: Wanted, refusal: Route, failures: dict[str, Failed]
    ) -> None:
        """Raise, unless local models have failed and the cloud lane is open to this run."""
        if not failures:
            raise Forbidden(refusal.reason)
        aside = claim.state.started.purpose in ("title", "lesson")
        lane = self.catalogue.route(replace(wanted, escalated=True))
        # Work that nobody attends must go on by itself, so it waits rather than ask for the cloud.
        is_closed = wanted.escalated or aside or lane.outcome == "refuse"
        if is_closed or (lane.outcome != "use" and not claim.state.started.is_attended):
            _raise_any_outage(claim, failures)
        if is_closed:
            raise Failed(" ".join(map(str, failures.values())))
        await claim.record(Escalated(reason=str(next(iter(failures.values())))))

    async def _hold_up(self, claim: Claim, route: Route) -> None:
        if route.outcome == "defer":
            # Such a client holds its connection open, and has no way to hear of a long wait.
            if claim.state.started.origin == "openai":
                raise Forbidden(route.reason)
            return await self._wait(claim, route.reason, RunWaiting(deferred=route.reason))
        why = claim.state.routing.escalation or "This work needs a cloud model."
        reason = (
            f"{why} To go on, this private chat would be sent to the cloud model {route.model}."
        )
        return await self._ask(claim, CLOUD, {"model": route.model}, reason)

    async def _at_a_cap(self, claim: Claim, model: Model, reached: CapReached) -> None:
        if claim.state.started.agent is None or reached.cap == "hopeless":
            raise reached
        if reached.cap == "task":
            offer = f"Approve to let it spend up to ${reached.raised_to:,.2f}."
            terms = {"model": model.name, "dollars": reached.raised_to}
            return await self._ask(claim, SPEND, terms, f"{reached} {offer}")
        if claim.state.routing.waits_for_room:
            return await self._wait(claim, str(reached), RunWaiting(deferred=str(reached)))
        offer = "Approve to have it wait, and go on once there is room."
        return await self._ask(claim, SPEND, {"model": model.name}, f"{reached} {offer}")

    async def _ask(self, claim: Claim, subject: str, terms: Json, reason: str) -> None:
        if claim.state.started.purpose == "lesson":
            raise Forbidden(reason)
        asked = DecisionOpened(
            id=new_id(),
            kind="approval",
            call="",
            tool=subject,
            arguments=terms,
            digest=digest_of([subject, terms]),
            reason=reason,
            expires_at=now() + int(self.approval_hours * 3_600_000),
        )
        await self._wait(claim, reason, asked, RunWaiting())

    async def _wait(self, claim: Claim, reason: str, *bodies: Body) -> None:
        if claim.state.started.agent is None:  # A title, or a request to a model alone.
            raise Forbidden(reason)
        await claim.record_if_current(*bodies)


def _raise_any_outage(claim: Claim, failures: dict[str, Failed]) -> None:
    state = claim.state
    down = {name: failure for name, failure in failures.items() if is_an_outage(failure)}
    if state.outage and state.outage.doubtful_tries + 1 >= MAX_DOUBTFUL_TRIES:
        # The servers that break this request off are given up. Others may still come back.
        down = {
            name: failure for name, failure in down.items() if not isinstance(failure, BrokeOff)
        }
    is_certain = not any(isinstance(failure, BrokeOff) for failure in down.values())
    if down and state.started.can_wait:
        raise Outage(
            " ".join(map(str, failures.values())),
            *(Service("model", name) for name in down),
            is_certain=is_certain,
            retry_after=min(failure.retry_after for failure in down.values()),
        )


def _urgency(started: RunStarted) -> Urgency:
    if started.purpose == "lesson":
        return Urgency.SPARE
    waited_for = started.needs.latency != "background" and started.purpose != "title"
    return Urgency.INTERACTIVE if waited_for else Urgency.BACKGROUND
