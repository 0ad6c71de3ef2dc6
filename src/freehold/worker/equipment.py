"""What every agent's run works with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.context.layers import Detail, Layers
from freehold.labels import DataClass
from freehold.ledger.events import Json, RunStarted
from freehold.library.library import Library
from freehold.network.egress import Egress
from freehold.settings import SubagentSettings
from freehold.tools.abilities import Abilities
from freehold.tools.tool import Spec, Stores
from freehold.tools.toolbox import RunTools, Toolbox
from freehold.worker.affinity import NodeAffinity
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspaces

#: The most of a prompt that its tools may take.
_TOOLS_SHARE = 0.5
#: A prompt with less room than this goes without the fuller guidance.
_ROOMY_TOKENS = 10_000
_IN_THE_SANDBOX = ("shell", "check_command", "stop_command", "python", "deck", "render", "browser")


@dataclass(frozen=True)
class Equipment:
    layers: Layers
    toolbox: Toolbox
    egress: Egress
    workspaces: Workspaces
    commands: Commands
    whereabouts: NodeAffinity
    library: Library
    stores: Stores
    abilities: Abilities
    #: For what is recalled with each message.
    pack_tokens: int
    agents: Mapping[str, Agent]
    subagents: SubagentSettings
    #: The tools that a run has for what it is, whatever its agent.
    duties: Callable[[RunStarted], Sequence[Spec]]

    def kit(
        self,
        agent: Agent,
        owner: Account,
        readable: Collection[DataClass],
        *,
        small: bool,
        duties: Sequence[Spec] = (),
        without: Collection[str] = (),
    ) -> RunTools:
        unusable = self._unusable() if small else ()
        return RunTools(self.toolbox, agent, owner, readable, duties, without, small, unusable)

    async def fixed_prompt(
        self, kit: RunTools, threshold: float, *, afresh: bool
    ) -> tuple[str, list[Json]]:
        """Return the instructions and the tools that are the same for all who have this kit."""
        if kit.small:
            tools = kit.declare_few()
        else:
            tools = await kit.declare(afresh=afresh, most=threshold * _TOOLS_SHARE)
        detail = detail_for(kit, threshold)
        return self.layers.for_everyone(kit.agent, kit.usable_names, detail), tools

    def _unusable(self) -> list[str]:
        names = list(_IN_THE_SANDBOX) if self.commands.sandbox.problem else []
        if not self.abilities.research.provider:
            names.append("web_search")
        if not self.abilities.images.settings.url:
            names.append("image")
        return names


def detail_for(kit: RunTools, threshold: float) -> Detail:
    if kit.small:
        return "short"
    return "full" if threshold >= _ROOMY_TOKENS else "plain"
