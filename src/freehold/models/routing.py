"""Which model a request goes to. Only rules decide, from what it needs and what is allowed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from freehold.accounts.people import Account
from freehold.labels import DataClass
from freehold.models.model import Model
from freehold.needs import CHAT, Needs

#: Any model that can chat serves for these capabilities, if no model is set aside for them.
GENERAL = ("long-documents", "code-review", "extraction", "classification", "evaluation")


@dataclass(frozen=True)
class RouteRequest:
    account: Account
    data_class: DataClass
    needs: Needs = field(default_factory=Needs)
    picked: str | None = None
    #: The model that has the chat's prefix in its cache.
    holder: str | None = None
    escalated: bool = False
    #: The cloud models to which the owner has let this run go, and whether they have said no.
    cleared: Collection[str] = ()
    declined: bool = False
    #: The models that have just failed this request.
    failed: Collection[str] = ()
    #: The picked model was a local one when it was picked.
    picked_local: bool = False


@dataclass(frozen=True)
class RoutingConditions:
    models: Sequence[Model]
    default: str
    #: The cloud models that runs escalate to, in order.
    escalate_to: Sequence[str]
    mode: str
    #: The profiles that the mode keeps off.
    barred: Collection[str]
    background: bool


class Route(BaseModel):
    #: With `ask`, the owner must first approve the model.
    outcome: Literal["use", "ask", "defer", "refuse"]
    model: str | None = None
    reason: str
    #: For each model that would have come first, why it was not chosen.
    passed_over: dict[str, str] = {}


def route(wanted: RouteRequest, now: RoutingConditions) -> Route:
    passed, later = dict[str, str](), None
    for model, why in _candidates(wanted, now):
        if obstacle := _obstacle(model, wanted, may_ask=why == _ESCALATED):
            passed[model.name] = obstacle
        elif model.name in now.barred:
            passed[model.name] = f"The host mode {now.mode} does not allow the model {model.name}."
            later = later or Route(outcome="defer", model=model.name, reason=passed[model.name])
        elif wanted.needs.latency == "background" and not now.background:
            reason = f"The host mode {now.mode} does not allow background work."
            return Route(outcome="defer", model=model.name, reason=reason)
        else:
            allowed = model.readable(picked=bool(wanted.picked) or model.name in wanted.cleared)
            outcome: Literal["use", "ask"] = "use" if wanted.data_class in allowed else "ask"
            return Route(outcome=outcome, model=model.name, reason=why, passed_over=passed)
    reason = " ".join(list(passed.values())[:3]) or "No model of yours fits this request."
    return later or Route(outcome="refuse", reason=reason, passed_over=passed)


_ESCALATED = "It is the cloud model for work that the local ones cannot do."


def _candidates(wanted: RouteRequest, now: RoutingConditions) -> list[tuple[Model, str]]:
    """Return the models to try, best first, with the reason for each. Unhealthy ones come last."""
    named = {model.name: model for model in now.models}
    if wanted.picked:
        return [(named[wanted.picked], "You picked it.")]
    # A refusal names only the default and the models that the account has been granted.
    visible = [m for m in now.models if m.is_granted(wanted.account) or m.name == now.default]
    stronger = [named[name] for name in now.escalate_to if named[name] in visible]
    if wanted.needs.location == "cloud":
        cloud = dict.fromkeys(
            [*stronger, *(model for model in visible if model.location == "cloud")]
        )
        return [(model, _ESCALATED) for model in sorted(cloud, key=lambda m: not m.is_healthy)]
    near = [m for m in visible if m.location == "local" or m.name == now.default]
    capability, ranked = wanted.needs.capability, []
    for model in near:
        reasons = {
            f"It is set aside for {capability}.": capability in GENERAL
            and capability in model.offer.capabilities,
            "It has this chat in its cache.": model.name == wanted.holder,
            "It is the default.": model.name == now.default,
            "It is the first that fits.": True,
        }
        rank = [not model.is_healthy, *(not holds for holds in reasons.values())]
        ranked.append((rank, model, next(why for why, holds in reasons.items() if holds)))
    ranked.sort(key=lambda one: one[0])
    escalations = sorted(stronger, key=lambda m: not m.is_healthy) if wanted.escalated else []
    return [*((model, _ESCALATED) for model in escalations), *((m, why) for _, m, why in ranked)]


def _obstacle(model: Model, wanted: RouteRequest, *, may_ask: bool) -> str | None:
    name, needs, able = model.name, wanted.needs, model.offer.capabilities
    if reason := model.refusal_reason(
        wanted.account, wanted.data_class, picked=may_ask or bool(wanted.picked)
    ):
        return reason
    if wanted.picked_local and wanted.data_class not in model.readable(picked=False):
        return (
            f"{name} was a local model when you picked it, and now runs in the cloud. "
            "To go on with it there, choose Automatic, and then pick it again."
        )
    capability = needs.capability or CHAT
    can = capability in able or (CHAT in able and capability in GENERAL)
    window = model.window
    small = needs.context > (window or 0) and model.window_is_settled
    size = f"a window of {window}" if window else "no known window"
    slow = needs.latency != "background" and model.offer.latency == "background"
    obstacles = {
        f"{name} has just failed.": name in wanted.failed,
        f"You chose not to go on with {name}.": wanted.declined and model.location == "cloud",
        f"{name} is not a {needs.location} model.": needs.location not in (None, model.location),
        f"{name} lacks the capability {capability}.": not (
            can or (wanted.picked and capability in (CHAT, *GENERAL))
        ),
        f"{name} has {size}, and {needs.context} tokens are needed.": small,
        f"{name} is only for background work.": slow and not wanted.picked,
    }
    return next((obstacle for obstacle, holds in obstacles.items() if holds), None)
