"""Bring a prompt up to date with the agent's instructions, its tools and what it recalls."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

from freehold.agents import SUPERVISOR
from freehold.context.layers import personal
from freehold.context.prompt import Prompt, tool_names
from freehold.errors import NotFound, TooLarge
from freehold.ledger.events import Body, InstructionsChanged, Json, NoteAdded
from freehold.library import records
from freehold.models.endpoint import Endpoint
from freehold.models.model import Model
from freehold.models.tokens import Budget
from freehold.runs.projects import Project
from freehold.skills.skills import listed_in, summaries
from freehold.tools.builtin.library import copy_in
from freehold.tools.builtin.stores import Recall, UseSkill
from freehold.tools.tool import ToolContext
from freehold.tools.toolbox import RunTools
from freehold.worker.active_run import ActiveRun
from freehold.worker.claim import Claim
from freehold.worker.guidance.primer import is_primed, primer_for, without_primer
from freehold.worker.prompt import recall
from freehold.worker.toolsets import detail_for

#: A small model is given only the few memories that match best.
_SMALL_PACK_TOKENS = 160


@dataclass(frozen=True)
class Setup:
    context: ToolContext
    tools: RunTools
    #: Today's instructions and declarations. The prompt may keep older ones until it is compacted.
    instructions: str
    declarations: list[Json]
    #: The largest prompt that the model was known to take when the tools were chosen.
    threshold: float


async def set_up_prompt(run: ActiveRun) -> Setup:
    """Record every change that the prompt needs. Each may raise the labels, so start over then."""
    claim = run.claim
    while True:
        setup = await _current_setup(run)
        recalls = setup.tools.has(Recall.name)
        cleaned = await recall.without_forgotten_memories(
            claim, recalls, setup.instructions, setup.declarations
        )
        if cleaned:
            await claim.record_if_current(cleaned)
            continue
        change = _change_for(claim.prompt, setup)
        if change and not await claim.record_if_current(change):
            continue
        pack_tokens = run.services.settings.memory.pack_tokens
        if setup.tools.small:
            pack_tokens = min(pack_tokens, _SMALL_PACK_TOKENS)
        if not await recall.add_memories_and_skills(claim, setup.context, recalls, pack_tokens):
            return setup


async def threshold_of(model: Model) -> float:
    """Return the size of the largest prompt that the model takes."""
    if isinstance(model.source, Endpoint):
        await model.source.connect()
    return Budget.of(model.window, model.offer.max_output).threshold if model.window else math.inf


async def copy_attachments(claim: Claim, context: ToolContext) -> None:
    """Make a working copy of each new attachment, unless the chat already has one."""
    services, workspace = context.services, context.workspace
    for attached in list(claim.prompt.attachments):
        with suppress(NotFound):  # It has been deleted. The model finds that out if it looks.
            file = await services.database.read(records.get, context.started.owner, attached.id)
            if claim.state.labels.data_class == "local-only":
                await services.commands.take_offline(workspace)
            try:
                if not workspace.has(attached.path):
                    await copy_in(services.library, file, workspace, attached.path)
            except TooLarge as error:
                # The run goes on, so that the model can delete files and then fetch it.
                claim.prompt.attachments.remove(attached)
                note = f"{attached.path} was not copied from the library ({file.id})."
                await claim.record(NoteAdded(note=f"{note} {error} Tell the user."))


async def _current_setup(run: ActiveRun) -> Setup:
    project = await run.claim.project()
    context = await run.context_in(project)
    run.router.require_current_route(context.owner)
    model = run.router.model_of(context.owner)
    threshold = await threshold_of(model)
    tools = run.tools(context.owner, context.readable)
    for name in run.started.needs.tools:
        await tools.require(name)
    is_first = run.claim.prompt.system is None
    instructions, declarations = await run.toolsets.fixed_prompt(tools, threshold, refresh=is_first)
    if tools.small and run.started.agent == SUPERVISOR and model.endpoint:
        instructions = await primer_for(model.endpoint) + instructions
    instructions += personal(
        context.owner,
        detail_for(tools, threshold),
        _describe(project, context) if project else "",
        summaries(context.skills, names_only=tools.small) if tools.has(UseSkill.name) else "",
        run.started.terms.note if run.started.terms else "",
    )
    return Setup(context, tools, instructions, declarations, threshold)


def _change_for(prompt: Prompt, setup: Setup) -> Body | None:
    """Return the event that brings the prompt's start up to date, if it needs one.

    Rebuilding costs the model's cache, so it is done only when something must leave the prompt.
    New instructions are appended instead, and new tools wait for the next compaction.
    """
    instructions, declarations, small = setup.instructions, setup.declarations, setup.tools.small
    if prompt.system is None:
        return prompt.built(instructions, declarations, small=small)
    if prompt.small != small or is_primed(prompt.system) != is_primed(instructions):
        return prompt.built(instructions, declarations, small=small, reason="model changed")
    if prompt.handed_over:
        return prompt.built(instructions, declarations, reason="handed over")
    if setup.tools.any_withdrawn(tool_names(prompt.tools)):
        return prompt.built(instructions, declarations, reason="tool withdrawn")
    skills = listed_in(prompt.system) | listed_in(prompt.instructions)
    if skills - listed_in(instructions):
        return prompt.built(instructions, declarations, reason="skill withdrawn")
    if _files_in(prompt.system + prompt.instructions) - _files_in(instructions):
        return prompt.built(instructions, declarations, reason="file withdrawn")
    if prompt.unread and instructions != prompt.instructions:
        note = f"[Your instructions have changed. They are now:\n{without_primer(instructions)}\n]"
        return InstructionsChanged(instructions=instructions, note=note)
    return None


def _describe(project: Project, context: ToolContext) -> str:
    lines = [f"This chat is in the project {project.name}.", project.instructions]
    for file in project.files_within(context.readable):
        lines.append(f"Its file {file.name!r} has the library id {file.id}.")
    return "\n".join(lines)


def _files_in(instructions: str) -> set[str]:
    """Return the ids of the project's files that are named in a system message."""
    return set(re.findall(r"has the library id (\w+)", instructions))
