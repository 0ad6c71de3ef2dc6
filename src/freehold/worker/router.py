"""Choose a run's model, wait for a slot on it, and decide what happens when it fails.

Every request to a model is made in this way:

    if model := await router.choose_model():
        async with router.failover(model), router.slot(model) as endpoint:
            ...

`failover` swallows the failures that another try may mend. The worker's loop then comes round
again, and `choose_model` takes them into account.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from freehold.accounts.people import Account
from freehold.errors import Forbidden, Outage, Service
from freehold.ledger.events import Body, DecisionOpened, Escalated, Json, ModelRouted, RunWaiting
from freehold.models.apis import refusals
from freehold.models.billing.spending import CapReached
from freehold.models.endpoint import Endpoint
from freehold.models.model import Model
from freehold.models.routing import Route, RouteRequest
from freehold.models.scheduler import Slot, SlotRevoked, Urgency
from freehold.runs.routing_state import CLOUD, SPEND
from freehold.services import Services
from freehold.store.schema import HOUR_MS, new_id, now
from freehold.tools.tool import digest_of
from freehold.worker.claim import Claim

#: The pauses before each quick retry on the same model.
RETRY_SECONDS = (0.5, 1, 2)
#: A request that a server breaks off so often, while it answers probes, is itself at fault.
MAX_BROKEN_OFF_TRIES = 10


class Router:
    #: The run's account, as it was when the latest slot was given.
    owner: Account

    def __init__(self, claim: Claim, services: Services) -> None:
        self._claim, self._state, self._live = claim, claim.state, claim.live
        self._catalogue, self._scheduler = services.catalogue, services.model_scheduler
        self._approval_hours = services.settings.runs.approval_hours
        #: The models that have failed the present request, and the retries on the latest one.
        self._failures: dict[str, refusals.Failed] = {}
        self._retries = 0

    async def choose_model(self) -> Model | None:
        """Return the model for the next request, or None if the run must wait for one.

        Raise `Outage` if no model can answer, but one of them may come back.
        """
        while True:
            owner = await self._claim.owner()
            wanted = self._state.routing.route_request(owner, self._state.labels)
            away = (model.name for model in self._on_servers_that_are_away())
            wanted = replace(wanted, failed={*self._failures, *away})
            route = await self._catalogue.preflight(wanted)
            if route.outcome != "refuse":
                break
            await self._escalate(wanted, route)
        if route.outcome != "use":
            if route.outcome == "defer" or not self._state.started.is_attended:
                self._raise_any_outage()
            await self._wait_for_route(route)
            return None
        model = self._catalogue.named(route.model or "", wanted.account)
        if model.name != self._state.routing.model:
            failed = {name: str(failure) for name, failure in self._failures.items()}
            reasons = [route.reason, *(route.passed_over | failed).values()]
            await self._claim.record(ModelRouted(model=model.name, reason=" ".join(reasons)))
        return model

    @asynccontextmanager
    async def failover(self, model: Model) -> AsyncIterator[None]:
        """Swallow a failure after which the run can try again, try another model, or wait."""
        try:
            yield
        except refusals.Failed as failure:
            await self._note_failure(model, failure)
            return
        except SlotRevoked:
            if not self._claim.can_retract_reply:
                raise Forbidden("The host mode changed in the middle of this reply.") from None
            self._live.drafts.pop(self._state.id, None)
            await self._claim.catch_up()
        except CapReached as reached:
            await self._wait_at_cap(model, reached)
        else:
            model.note_health(answered=True)
        self._failures, self._retries = {}, 0

    @asynccontextmanager
    async def slot(self, model: Model) -> AsyncIterator[Endpoint]:
        """Wait for the run's turn on the model, load it if need be, and yield its endpoint."""
        run_id, started = self._state.id, self._state.started
        slot = Slot(model, started.owner, started.root or run_id, self._urgency())
        async with AsyncExitStack() as stack:
            self._live.queued[run_id] = now()
            try:
                await stack.enter_async_context(self._scheduler.holding(slot))
            finally:
                del self._live.queued[run_id]
            self.owner = await self._claim.owner()
            self.require_current_route(self.owner)
            with self._claim.stopwatch.paused():
                endpoint = await stack.enter_async_context(self._catalogue.connected(self.admit()))
            yield endpoint

    def model_of(self, owner: Account) -> Model:
        return self._catalogue.named(self._state.routing.model, owner)

    def require_current_route(self, owner: Account) -> None:
        """Give up the slot if the run's data class has risen, or a grant was revoked, meanwhile."""
        if self._state.routing.model not in self._catalogue.models:
            raise SlotRevoked  # It was removed, so the run is routed again.
        data_class, is_chosen = self._state.labels.data_class, self._state.routing.is_chosen
        if self.model_of(owner).refusal_reason(owner, data_class, picked=is_chosen):
            raise SlotRevoked

    def admit(self) -> Model:
        """Return the routed model, or raise if it may not be sent this run."""
        routing = self._state.routing
        return self._catalogue.admit(
            routing.model, self.owner, self._state.labels, picked=routing.is_chosen
        )

    def will_retry(self, failure: Exception) -> bool:
        """Return whether to try the same model again soon. A long outage is waited out instead."""
        if not isinstance(failure, refusals.TransientError) or isinstance(
            failure, refusals.Stalled | refusals.NotReady
        ):
            return False
        if self._retries == len(RETRY_SECONDS) or not self._claim.can_retract_reply:
            return False
        asks_for_pause = failure.retry_after > RETRY_SECONDS[-1]
        if (
            asks_for_pause
            and self._state.started.origin == "openai"
            and not self._state.started.agent
        ):
            return False  # The client is told, and can send its request again.
        is_long = self._state.outage is not None or asks_for_pause
        return not (refusals.is_outage(failure) and is_long and self._state.started.can_wait)

    def leave(self) -> None:
        """Free the slot that is kept between a run's steps, unless its subagents will need it."""
        state = self._state
        others_go_on = state.started.root or (state.state == "waiting" and state.calls.children)
        self._scheduler.leave(state.started.root or state.id, 1 if others_go_on else 0)

    def _urgency(self) -> Urgency:
        started = self._state.started
        if started.purpose == "lesson":
            return Urgency.SPARE
        is_waited_for = started.needs.latency != "background" and started.purpose != "title"
        return Urgency.INTERACTIVE if is_waited_for else Urgency.BACKGROUND

    async def _note_failure(self, model: Model, failure: refusals.Failed) -> None:
        if isinstance(failure, refusals.TransientError) and self.will_retry(failure):
            with self._claim.stopwatch.paused():
                await asyncio.sleep(max(RETRY_SECONDS[self._retries], failure.retry_after))
            self._retries += 1
            return
        self._failures[model.name], self._retries = failure, 0
        for failed in (model, *self._on_servers_that_are_away()):
            failed.note_health(answered=False)
        if not self._claim.can_retract_reply:
            raise failure

    def _on_servers_that_are_away(self) -> list[Model]:
        """Return all the models of each local server that has turned this request away.

        Trying them in turn would leave the chat on whichever was next when the server came back.
        """
        models = self._catalogue.models
        # The subclasses, such as a reply that broke off, may concern only the one model.
        away = [n for n, why in self._failures.items() if type(why) is refusals.TransientError]
        servers = {models[n].server for n in away if n in models and models[n].location == "local"}
        return [one for one in models.values() if one.server and one.server in servers]

    async def _escalate(self, wanted: RouteRequest, refusal: Route) -> None:
        """Send the run to the cloud after its local models have failed. Raise if it may not go."""
        if not self._failures:
            raise Forbidden(refusal.reason)
        started = self._state.started
        cloud = self._catalogue.route(replace(wanted, escalated=True))
        is_housekeeping = started.purpose in ("title", "lesson")
        is_closed = wanted.escalated or is_housekeeping or cloud.outcome == "refuse"
        # Work that nobody attends must go on by itself, so it waits rather than ask for the cloud.
        if is_closed or (cloud.outcome != "use" and not started.is_attended):
            self._raise_any_outage()
        reasons = [str(failure) for failure in self._failures.values()]
        if is_closed:
            # The kind of the latest failure decides what a client of the API is told.
            raise [*self._failures.values()][-1].with_message(" ".join(reasons))
        await self._claim.record(Escalated(reason=reasons[0]))

    def _raise_any_outage(self) -> None:
        """Raise `Outage` if a model that failed is down, and the run can wait for it."""
        down = {
            name: failure for name, failure in self._failures.items() if refusals.is_outage(failure)
        }
        outage = self._state.outage
        if outage and outage.broken_off_tries + 1 >= MAX_BROKEN_OFF_TRIES:
            # The servers that break this request off are given up. Others may still come back.
            down = {
                name: why for name, why in down.items() if not isinstance(why, refusals.BrokeOff)
            }
        if down and self._state.started.can_wait:
            raise Outage(
                " ".join(map(str, self._failures.values())),
                *(Service("model", name) for name in down),
                is_certain=not any(
                    isinstance(failure, refusals.BrokeOff) for failure in down.values()
                ),
                retry_after=min(failure.retry_after for failure in down.values()),
            )

    async def _wait_for_route(self, route: Route) -> None:
        """Defer the run until the host mode changes, or ask whether it may go to the cloud."""
        if route.outcome != "defer":
            why = self._state.routing.escalation or "This work needs a cloud model."
            offer = f"To go on, this private chat would be sent to the cloud model {route.model}."
            await self._ask_owner(CLOUD, {"model": route.model}, f"{why} {offer}")
        elif self._state.started.origin == "openai":
            # Such a client holds its connection open, and has no way to hear of a long wait.
            raise Forbidden(route.reason)
        else:
            await self._wait(route.reason, RunWaiting(deferred=route.reason))

    async def _wait_at_cap(self, model: Model, reached: CapReached) -> None:
        if self._state.started.agent is None or reached.cap == "hopeless":
            raise reached
        if reached.cap == "task":
            offer = f"Approve to let it spend up to ${reached.raised_to:,.2f}."
            terms = {"model": model.name, "dollars": reached.raised_to}
            await self._ask_owner(SPEND, terms, f"{reached} {offer}")
        elif self._state.routing.waits_for_daily_cap:
            await self._wait(str(reached), RunWaiting(deferred=str(reached)))
        else:
            offer = "Approve to have it wait, and go on once there is room."
            await self._ask_owner(SPEND, {"model": model.name}, f"{reached} {offer}")

    async def _ask_owner(self, subject: str, terms: Json, reason: str) -> None:
        if self._state.started.purpose == "lesson":
            raise Forbidden(reason)
        approval = DecisionOpened(
            id=new_id(),
            kind="approval",
            call="",
            tool=subject,
            arguments=terms,
            digest=digest_of([subject, terms]),
            reason=reason,
            expires_at=now() + int(self._approval_hours * HOUR_MS),
        )
        await self._wait(reason, approval, RunWaiting())

    async def _wait(self, reason: str, *bodies: Body) -> None:
        if self._state.started.agent is None:  # A title or a completion cannot wait.
            raise Forbidden(reason)
        await self._claim.record_if_current(*bodies)
