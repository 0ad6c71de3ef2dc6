"""Choose the tools that an agent is offered, and build the shared part of its prompt."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.context.layers import Detail
from freehold.labels import DataClass
from freehold.ledger.events import Json, RunStarted
from freehold.services import Services
from freehold.tools.tool import Spec
from freehold.tools.toolbox import RunTools, Toolbox

#: Returns the tools that a feature gives a run whatever its agent, such as a task's `report`.
FeatureTools = Callable[[RunStarted], Sequence[Spec]]

#: The most of a prompt that its tools may take.
_TOOLS_SHARE = 0.5
#: A prompt with less room than this goes without the fuller guidance.
_FULL_GUIDANCE_TOKENS = 10_000
_IN_THE_SANDBOX = ("shell", "check_command", "stop_command", "python", "deck", "render", "browser")


@dataclass(frozen=True)
class Toolsets:
    services: Services
    toolbox: Toolbox
    features: Sequence[FeatureTools]

    def for_agent(
        self,
        agent: Agent,
        owner: Account,
        readable: Collection[DataClass],
        *,
        small: bool,
        started: RunStarted | None = None,
        without: Collection[str] = (),
    ) -> RunTools:
        extra = [spec for feature in self.features for spec in feature(started)] if started else []
        unusable = self._unusable() if small else ()
        return RunTools(self.toolbox, agent, owner, readable, extra, without, small, unusable)

    async def fixed_prompt(
        self, tools: RunTools, threshold: float, *, refresh: bool
    ) -> tuple[str, list[Json]]:
        """Return the instructions and declarations that all who have these tools share."""
        if tools.small:
            declared = tools.declare_for_small_model()
        else:
            declared = await tools.declare(refresh=refresh, most=threshold * _TOOLS_SHARE)
        detail = detail_for(tools, threshold)
        return self.services.layers.for_everyone(tools.agent, tools.usable_names, detail), declared

    def _unusable(self) -> list[str]:
        names = list(_IN_THE_SANDBOX) if self.services.sandbox.problem else []
        if not self.services.research.provider:
            names.append("web_search")
        if not self.services.settings.images.url:
            names.append("image")
        return names


def detail_for(tools: RunTools, threshold: float) -> Detail:
    if tools.small:
        return "short"
    return "full" if threshold >= _FULL_GUIDANCE_TOKENS else "plain"
