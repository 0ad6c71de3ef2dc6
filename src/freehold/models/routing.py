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
    cached_on: str | None = None
    escalated: bool = False
    #: The cloud models to which the owner has let this run go, and whether they have said no.
    approved: Collection[str] = ()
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
            allowed = model.readable(picked=bool(wanted.picked) or model.name in wanted.approved)
            outcome: Literal["use", "ask"] = "use" if wanted.data_class in allowed else "ask"
            return Route(outcome=outcome, model=model.name, reason=why, passed_over=passed)
    reason = " ".join(list(passed.values())[:3]) or "No model of yours fits this request."
    if not now.models:
        reason = "There is no model yet. An admin can add one, or start its server."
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
    near.sort(key=lambda m: (not m.is_healthy, [not met for met, _ in _merits(m, wanted, now)]))
    escalations = sorted(stronger, key=lambda m: not m.is_healthy) if wanted.escalated else []
    candidates = [(model, _ESCALATED) for model in escalations]
    for model in near:
        reasons = (reason for met, reason in _merits(model, wanted, now) if met)
        candidates.append((model, next(reasons, "It is the first that fits.")))
    return candidates


def _merits(model: Model, wanted: RouteRequest, now: RoutingConditions) -> list[tuple[bool, str]]:
    """Return each reason to prefer a model, the strongest first, with whether it applies."""
    capability = wanted.needs.capability
    is_set_aside = capability in GENERAL and capability in model.offer.capabilities
    return [
        (is_set_aside, f"It is set aside for {capability}."),
        (model.name == wanted.cached_on, "It has this chat in its cache."),
        (model.name == now.default, "It is the default."),
    ]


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
    if name in wanted.failed:
        return f"{name} has just failed."
    if wanted.declined and model.location == "cloud":
        return f"You chose not to go on with {name}."
    if needs.location not in (None, model.location):
        return f"{name} is not a {needs.location} model."
    capability = needs.capability or CHAT
    serves_anyway = capability in (CHAT, *GENERAL) and (CHAT in able or wanted.picked)
    if capability not in able and not serves_anyway:
        return f"{name} lacks the capability {capability}."
    if needs.context > (model.window or 0) and model.window_is_settled:
        size = f"a window of {model.window}" if model.window else "no known window"
        return f"{name} has {size}, and {needs.context} tokens are needed."
    if model.offer.latency == "background" and needs.latency != "background" and not wanted.picked:
        return f"{name} is only for background work."
    return None
