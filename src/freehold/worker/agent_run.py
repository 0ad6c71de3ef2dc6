"""A claimed run with an agent, as the loop and the gateway see it."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from freehold.accounts.people import Account
from freehold.agents import SUPERVISOR, Agent
from freehold.audit import activity
from freehold.context.layers import personal
from freehold.context.prompt import tool_names
from freehold.errors import NotFound, TooLarge
from freehold.labels import DataClass, Labels, up_to
from freehold.ledger.events import (
    Body,
    CallDelegated,
    HostReached,
    InstructionsChanged,
    Json,
    LabelsRaised,
    NoteAdded,
    RunStarted,
)
from freehold.library import records
from freehold.media.fees import Payer
from freehold.memory import quotes
from freehold.models import tokens
from freehold.models.model import Model
from freehold.models.routing import Wanted
from freehold.network.proxy import Proxy
from freehold.runs import branch, family
from freehold.runs.copying import origins_of
from freehold.runs.projects import Project
from freehold.skills.skills import summaries, summarised_in
from freehold.tools.builtin.escalate import Escalate
from freehold.tools.builtin.library import copy_in
from freehold.tools.builtin.stores import Recall, Remember, UseSkill
from freehold.tools.calls import Calls
from freehold.tools.provenance import Provenance
from freehold.tools.tool import Brief, Delegation, ToolContext
from freehold.tools.toolbox import RunTools
from freehold.vault import Vault
from freehold.worker.claim import Claim
from freehold.worker.equipment import Equipment, detail_for
from freehold.worker.guidance.guide import Guide
from freehold.worker.model_caller import ModelCaller
from freehold.worker.prompt import recall
from freehold.worker.prompt.picture_texts import read_pictures
from freehold.worker.step import Step

#: The most tokens in one read, on a model that reads slowly, on a small one, and on any other.
_SLOW_ROOM, _SMALL_ROOM, _LARGE_ROOM = 1000, 4000, 32_000
#: A small model is given only the few memories that match best.
_SMALL_PACK_TOKENS = 160
#: Other runs have a supervisor or a schedule to tell them what to do, at a length of their own.
_GUIDED_ORIGINS = ("app", "terminal", "api", "openai", "inbox")
_WITHOUT = {"off": (Recall.name, Remember.name), "read": (Remember.name,), "write": ()}


@dataclass
class AgentRun:
    claim: Claim
    asker: ModelCaller
    equipment: Equipment
    vault: Vault

    @property
    def agent(self) -> Agent:
        """As it is now, since its file can be changed while it works."""
        agents, names = self.equipment.agents, [self.started.agent or "", *self.started.lineage]
        for missing in (name for name in names if name not in agents):
            raise NotFound(f"The agent {missing} no longer exists.")
        agent, *above = (agents[name] for name in names)
        return agent.under(above) if above else agent

    @property
    def started(self) -> RunStarted:
        return self.claim.state.started

    @property
    def calls(self) -> Calls:
        return self.claim.state.calls

    async def require_here(self) -> None:
        await self.equipment.whereabouts.require_here(self.claim.state)

    async def provenance(self) -> Provenance:
        return await self.claim.read(branch.heard, self.claim.state.id)

    async def outward_elsewhere(self) -> set[str]:
        if not self._root:
            return set()
        return await self.claim.read(family.outward, self._root, self.claim.state.id)

    def kit(self, owner: Account, readable: Sequence[DataClass]) -> RunTools:
        has, without = self.equipment, [*_WITHOUT[self.started.memory]]
        if self.started.model_picked or not self.asker.catalogue.has_lane(owner):
            without.append(Escalate.name)
        small, duties = self.asker.model_of(owner).is_small, has.duties(self.started)
        return has.kit(self.agent, owner, readable, small=small, duties=duties, without=without)

    async def delegate(self, call_id: str, delegation: Delegation) -> None:
        event = CallDelegated(
            call=call_id, waits_for=delegation.waits_for, resume=delegation.resume
        )
        if (brief := delegation.start) is None:
            return await self.record(event)
        if (agent := self.equipment.agents.get(brief.agent or self.agent.name)) is None or (
            brief.purpose == "specialist" and not agent.output
        ):
            kind = "specialist" if brief.purpose == "specialist" else "agent"
            fitting = (
                name
                for name, one in self.equipment.agents.items()
                if (one.output if kind == "specialist" else one.listed)
            )
            raise NotFound(f"There is no {kind} {brief.agent}. The {kind}s: {', '.join(fitting)}.")
        child = await self._child(agent, brief)
        return await self.claim.record(
            event.model_copy(update={"child": brief.id, "started": child}),
            check=lambda tx: family.check_room(tx, child, self.equipment.subagents),
        )

    async def _child(self, agent: Agent, brief: Brief) -> RunStarted:
        state, started = self.claim.state, self.started
        same_agent = agent.name == self.agent.name
        needs = started.needs if same_agent else started.needs.passed_to(agent.needs)
        labels = state.labels | Labels(data_class=agent.data_class)
        same = {"owner", "account", "origin", "chat", "project", "schedule", "memory"}
        picked = started.model_picked
        if picked and (agent.needs.capability or agent.needs.location):
            wanted = Wanted(await self.claim.owner(), labels.data_class, needs)
            own = self.asker.catalogue.route(wanted)
            models = self.asker.catalogue.models
            picked = not own.model or not (
                agent.needs.location or needs.capability in models[own.model].offer.capabilities
            )
        return RunStarted(
            **started.model_dump(include=same) | ({"memory": "off"} if agent.output else {}),
            model=state.routing.model,
            model_picked=picked,
            picked_local=picked and started.picked_local,
            needs=needs,
            job=state.job,
            labels=labels,
            terms=started.terms and started.terms.for_a_child,
            agent=agent.name,
            purpose="specialist" if agent.output else brief.purpose,
            text=brief.text,
            borrowed=True,
            clock=self.equipment.layers.clock(await self.claim.owner()),
            delegator=state.id,
            root=started.root or state.id,
            lineage=[*started.lineage, self.agent.name],
        )

    async def record(self, *bodies: Body) -> None:
        await self.claim.record(*bodies)

    async def place(self) -> ToolContext:
        return (await self._survey())[0]

    async def ask_model(self) -> None:
        if self.started.purpose == "subagent":
            (await self.claim.read(family.read, self._root)).check_budget(self.equipment.subagents)
        await self.asker.with_a_model(self._step)

    async def _step(self) -> None:
        """The prompt is made once it has its turn, so that it is as things stand after the wait."""
        while True:
            place, project = await self._survey()
            if not self.asker.may_send(place.owner):
                return None
            threshold = partial(self.asker.threshold, place.owner)
            room = await threshold()  # This also learns the size of a model on another's server.
            kit = self.kit(place.owner, place.readable)
            for name in self.started.needs.tools:
                await kit.require(name)
            afresh = self.claim.prompt.system is None
            told, tools = await self.equipment.fixed_prompt(kit, room, afresh=afresh)
            skills = summaries(place.skills, names_only=kit.small) if kit.has(UseSkill.name) else ""
            more = project, skills, self.started.terms.note if self.started.terms else ""
            told += personal(place.owner, detail_for(kit, room), *more)
            recalls = kit.has(Recall.name)
            cleaned = await recall.without_the_forgotten(self.claim, recalls, told, tools)
            change = cleaned or self._change_of_setup(told, kit, tools)
            if change and (not await self.claim.record_if_current(change) or cleaned):
                continue
            pack_tokens = self.equipment.pack_tokens
            pack_tokens = min(pack_tokens, _SMALL_PACK_TOKENS) if kit.small else pack_tokens
            if not await recall.brief(self.claim, place, recalls, pack_tokens):
                files = partial(self._place_files, place)
                pictures = partial(read_pictures, place, self.claim.prompt, self.vault)
                guide = Guide(self.asker, place, kit) if self._is_guided(kit, room) else None
                return await Step(
                    self.asker,
                    place.workspace,
                    told,
                    tools,
                    files,
                    pictures,
                    threshold,
                    room,
                    guide,
                ).take()

    def _is_guided(self, kit: RunTools, threshold: float) -> bool:
        """A message that hardly fits the window must first be filed, and is then read in parts."""
        started = self.started
        is_everyday = started.agent == SUPERVISOR and started.origin in _GUIDED_ORIGINS
        if not kit.small or not is_everyday or started.task or started.purpose:
            return False
        return tokens.estimate(self.claim.state.said) < threshold / 4

    @property
    def _root(self) -> str | None:
        """Of its family, if it has one."""
        return self.started.root or (self.claim.state.id if self.calls.children else None)

    async def _survey(self) -> tuple[ToolContext, str]:
        """The run's surroundings as they are now, and what the model is told of its project."""
        state, owner, has = self.claim.state, await self.claim.owner(), self.equipment
        started = state.started
        model = self.asker.model_of(owner)
        readable = model.readable(picked=state.routing.is_chosen)
        told, labels = "", state.labels
        if self._root:
            labels |= (await self.claim.read(family.read, self._root)).labels
        if project := await self.claim.project():
            files = [file for file in project.files if file.data_class in readable]
            told, labels = _about(project, files), labels | project.labels
            for file in files:
                labels |= Labels.of_stored(records.LIBRARY, file.data_class)
                labels |= Labels.having_read(None if file.mine else "names in the shared library")
        labels |= Labels(data_class=self.agent.data_class)
        if not state.labels.covers(labels):
            await self.record(LabelsRaised(labels=labels))
        classes = {*readable} & {*up_to(state.labels.data_class)}
        may_load = self.agent.may_call(UseSkill.name)
        skills = (
            await self.claim.read_inline(has.stores.skills.at_hand, owner, classes)
            if may_load
            else {}
        )
        if skills is None:
            skills = await self.claim.read(has.stores.skills.of, owner, classes)
        caps = self.asker.caps
        if raised := state.routing.task_dollars:
            caps = caps.model_copy(update={"task_dollars": raised})
        place = ToolContext(
            run_id=state.id,
            workspace=has.workspaces.of(started.project or started.chat or state.id, owner.name),
            commands=has.commands,
            proxy=partial(Proxy, has.egress, self._note_host),
            finder=self.kit(owner, readable),
            calls=state.calls,
            started=started,
            stores=has.stores,
            abilities=has.abilities,
            skills=skills,
            saved_messages=self._saved_messages,
            activity=partial(self.claim.read, activity.summary, started.owner),
            library=has.library,
            owner=owner,
            payer=Payer(owner, caps, started.agent or "", state.job),
            labels=state.labels | origins_of(started),
            readable=readable,
            progress=partial(self.asker.router.live.report, state.id),
            waiting=self.claim.stopwatch.paused,
            room=self._room(model),
            small=model.is_small,
            sees_images=model.sees_images,
        )
        return place, told

    def _room(self, model: Model) -> int:
        asked = self.claim.state.asked
        most = _SLOW_ROOM if model.is_slow else _SMALL_ROOM if model.is_small else _LARGE_ROOM
        if asked and asked.room:
            return min(most, asked.room)
        return min(most, ToolContext.room, model.window // 8 if model.window else most)

    async def _saved_messages(self) -> list[str]:
        messages = await self.claim.read(branch.saved_messages, self.claim.state.id)
        traces = await self.claim.read(
            quotes.traces_of, self.claim.prompt.memories, self.started.chat
        )
        return list(await asyncio.to_thread(quotes.scrub, messages, traces))

    async def _note_host(self, host: str, port: int, addresses: list[str]) -> None:
        await self.claim.interject(HostReached(host=host, port=port, addresses=addresses))

    async def _place_files(self, place: ToolContext) -> None:
        """Make a working copy of each new attachment, unless the chat already has one."""
        for attached in [*self.claim.prompt.attachments]:
            with suppress(NotFound):  # Deleted since. The model finds that out if it looks.
                file = await place.library.database.read(
                    records.get, self.started.owner, attached.id
                )
                if self.claim.state.labels.data_class == "local-only":
                    await place.commands.take_offline(place.workspace)
                if not place.workspace.has(attached.path):
                    try:
                        await copy_in(place.library, file, place.workspace, attached.path)
                    except TooLarge as error:
                        # The run goes on, so that the model can delete files and then fetch it.
                        self.claim.prompt.attachments.remove(attached)
                        note = f"{attached.path} was not copied from the library ({file.id})."
                        await self.record(NoteAdded(note=f"{note} {error} Tell the user."))

    def _change_of_setup(self, instructions: str, kit: RunTools, tools: list[Json]) -> Body | None:
        """New instructions are appended. New tools wait for a compaction; a lost one cannot."""
        prompt = self.claim.prompt
        if prompt.system is None:
            return prompt.built(instructions, tools, small=kit.small)
        if prompt.small != kit.small:
            return prompt.built(instructions, tools, small=kit.small, reason="model changed")
        if prompt.handed_over:
            return prompt.built(instructions, tools, reason="handed over")
        if kit.withdrew(tool_names(prompt.tools)):
            return prompt.built(instructions, tools, reason="tool withdrawn")
        if (summarised_in(prompt.system) | summarised_in(prompt.instructions)) - summarised_in(
            instructions
        ):
            return prompt.built(instructions, tools, reason="skill withdrawn")
        if _files_in(prompt.system + prompt.instructions) - _files_in(instructions):
            return prompt.built(instructions, tools, reason="file withdrawn")
        if prompt.unread and instructions != prompt.instructions:
            note = f"[Your instructions have changed. They are now:\n{instructions}\n]"
            return InstructionsChanged(instructions=instructions, note=note)
        return None


def _files_in(instructions: str) -> set[str]:
    """Return the ids of the project's files that are named in a system message."""
    return set(re.findall(r"has the library id (\w+)", instructions))


def _about(project: Project, files: list[records.File]) -> str:
    listed = [f"Its file {file.name!r} has the library id {file.id}." for file in files]
    return "\n".join(
        [f"This chat is in the project {project.name}.", project.instructions, *listed]
    )
