"""A run that this process has claimed, as the handlers and the gateway see it."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.audit import activity
from freehold.errors import NotFound
from freehold.labels import DataClass, Labels, up_to
from freehold.ledger.events import Body, HostReached, LabelsRaised, RunStarted
from freehold.library import records
from freehold.media.fees import Payer
from freehold.memory import quotes
from freehold.models.model import Model
from freehold.network.proxy import Proxy
from freehold.runs import branch, family
from freehold.runs.copying import origins_of
from freehold.runs.projects import Project
from freehold.services import Services
from freehold.skills.skills import Skill
from freehold.tools.builtin.escalate import Escalate
from freehold.tools.builtin.stores import Recall, Remember, UseSkill
from freehold.tools.calls import Calls
from freehold.tools.gateway import Gateway
from freehold.tools.provenance import Provenance
from freehold.tools.tool import Delegation, ToolContext
from freehold.tools.toolbox import RunTools
from freehold.worker import subagents
from freehold.worker.affinity import NodeAffinity, RunHolds
from freehold.worker.claim import Claim
from freehold.worker.model_caller import ModelCaller
from freehold.worker.prompt.fitting import Overflows
from freehold.worker.router import Router
from freehold.worker.toolsets import Toolsets

#: The most tokens in one read for a slow model, a small one, and any other.
_SLOW_ROOM, _SMALL_ROOM, _LARGE_ROOM = 1000, 4000, 32_000
#: The tools that a run goes without in each memory mode.
_WITHOUT = {"off": (Recall.name, Remember.name), "read": (Remember.name,), "write": ()}


class ActiveRun:
    def __init__(
        self,
        claim: Claim,
        services: Services,
        gateway: Gateway,
        toolsets: Toolsets,
        affinity: NodeAffinity,
    ) -> None:
        self.claim, self.services, self.gateway, self.toolsets = claim, services, gateway, toolsets
        self.router = Router(claim, services)
        self.caller = ModelCaller(claim, self.router, services)
        self.overflows = Overflows()
        self.holds = RunHolds(claim, affinity)
        self._affinity = affinity

    @property
    def agent(self) -> Agent:
        """The run's agent as it is now, since its file can be changed while the run works."""
        names = [self.started.agent or "", *self.started.lineage]
        for name in names:
            if name not in self.services.agents:
                raise NotFound(f"The agent {name} no longer exists.")
        agent, *above = (self.services.agents[name] for name in names)
        return agent.under(above) if above else agent

    @property
    def started(self) -> RunStarted:
        return self.claim.state.started

    @property
    def calls(self) -> Calls:
        return self.claim.state.calls

    @property
    def root_id(self) -> str | None:
        """The id of the top-level run, if this run is or has a subagent."""
        return self.started.root or (self.claim.state.id if self.calls.children else None)

    async def record(self, *bodies: Body) -> None:
        await self.claim.record(*bodies)

    async def delegate(self, call_id: str, delegation: Delegation) -> None:
        await subagents.delegate(self.claim, self.services, call_id, delegation)

    async def require_this_node(self) -> None:
        """Raise `MoveToNode` if the run's next step must be taken in another process."""
        await self._affinity.require_this_node(self.claim.state)
        if self._affinity.needs_workspace(self.claim.state):
            await self.require_workspace()

    async def require_workspace(self) -> None:
        await self.holds.take()

    async def save_workspace(self) -> None:
        await self.holds.save()

    def using_server(self, name: str | None, owner: Account) -> AbstractAsyncContextManager[None]:
        return self.holds.folder_of_server(name, owner)

    async def provenance(self) -> Provenance:
        return await self.claim.read(branch.provenance_of, self.claim.state.id)

    async def outward_calls_of_family(self) -> set[str]:
        """Return the digests of the outward calls that the run's parent or subagents have made."""
        if not self.root_id:
            return set()
        return await self.claim.read(family.outward, self.root_id, self.claim.state.id)

    def tools(self, owner: Account, readable: Sequence[DataClass]) -> RunTools:
        without = list(_WITHOUT[self.started.memory])
        if self.started.model_picked or not self.services.catalogue.can_escalate(owner):
            without.append(Escalate.name)
        small = self.router.model_of(owner).is_small
        return self.toolsets.for_agent(
            self.agent, owner, readable, small=small, started=self.started, without=without
        )

    async def context(self) -> ToolContext:
        return await self.context_in(await self.claim.project())

    async def context_in(self, project: Project | None) -> ToolContext:
        """Return what a tool may use now, after raising the labels to cover what the run sees."""
        state, started, owner = self.claim.state, self.started, await self.claim.owner()
        model = self.router.model_of(owner)
        readable = model.readable(picked=state.routing.is_chosen)
        await self._raise_labels(project, readable)
        caps = self.services.settings.cloud
        if raised := state.routing.task_dollars:
            caps = caps.model_copy(update={"task_dollars": raised})
        return ToolContext(
            services=self.services,
            run_id=state.id,
            started=started,
            calls=state.calls,
            owner=owner,
            payer=Payer(owner, caps, started.agent or "", state.job),
            labels=state.labels | origins_of(started),
            readable=readable,
            workspace=self.services.workspaces.of(self.holds.workspace_id, owner.name),
            proxy=partial(Proxy, self.services.egress, self._note_host),
            finder=self.tools(owner, readable),
            skills=await self._skills(owner, readable),
            saved_messages=self._saved_messages,
            activity=partial(self.claim.read, activity.summary, started.owner),
            progress=partial(self.claim.live.report, state.id),
            waiting=self.claim.stopwatch.paused,
            room=self._room(model),
            small=model.is_small,
            sees_images=model.sees_images,
        )

    async def _raise_labels(self, project: Project | None, readable: Sequence[DataClass]) -> None:
        """Add the labels of the run's agent, its project, and the runs that share its workspace."""
        labels = self.claim.state.labels | Labels(data_class=self.agent.data_class)
        if self.root_id:
            labels |= (await self.claim.read(family.read, self.root_id)).labels
        if project:
            labels |= project.labels
            for file in project.files_within(readable):
                labels |= Labels.of_stored(records.LIBRARY, file.data_class)
                labels |= Labels.of_untrusted(None if file.mine else "names in the shared library")
        if not self.claim.state.labels.covers(labels):
            await self.record(LabelsRaised(labels=labels))

    async def _skills(self, owner: Account, readable: Sequence[DataClass]) -> dict[str, Skill]:
        if not self.agent.may_call(UseSkill.name):
            return {}
        classes = set(readable) & set(up_to(self.claim.state.labels.data_class))
        cached = await self.claim.read_inline(self.services.skills.without_copying, owner, classes)
        if cached is not None:
            return cached
        return await self.claim.read(self.services.skills.of, owner, classes)

    def _room(self, model: Model) -> int:
        """Return the most tokens that one part of a long read may take."""
        most = _LARGE_ROOM
        if model.is_slow:
            most = _SLOW_ROOM
        elif model.is_small:
            most = _SMALL_ROOM
        if (asked := self.claim.state.asked) and asked.room:
            return min(most, asked.room)
        return min(most, ToolContext.room, model.window // 8 if model.window else most)

    async def _saved_messages(self) -> list[str]:
        """Return the messages of the whole branch, without what has been forgotten since."""
        messages = await self.claim.read(branch.saved_messages, self.claim.state.id)
        memories = self.claim.prompt.memories
        traces = await self.claim.read(quotes.traces_of, memories, self.started.chat)
        return list(await asyncio.to_thread(quotes.scrub, messages, traces))

    async def _note_host(self, host: str, port: int, addresses: list[str]) -> None:
        await self.claim.record_unclaimed(HostReached(host=host, port=port, addresses=addresses))
