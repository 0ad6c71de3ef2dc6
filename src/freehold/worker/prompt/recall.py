"""Add recalled memories and skills to a prompt, and take forgotten memories out of it."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from freehold.errors import Forbidden
from freehold.ledger.events import Body, Json, PromptBuilt, SkillLoaded
from freehold.memory import quotes
from freehold.models import tokens
from freehold.skills.skills import mentioned
from freehold.tools.builtin.stores import pack_request, packed_event, without_saved_memories
from freehold.tools.tool import ToolContext
from freehold.worker.claim import Claim

_PURPOSE = "answering a message"


async def add_memories_and_skills(
    claim: Claim, context: ToolContext, recalls: bool, max_tokens: int
) -> bool:
    """Add what the unread message calls for. Return whether anything was added."""
    prompt, said = claim.prompt, claim.state.awaiting_recall
    claim.state.awaiting_recall = ""
    if not said or not prompt.unread:
        return False
    labels, added, room = context.labels, list[Body](), context.room
    for name in mentioned(context.skills, said):
        skill = context.skills[name]
        text, digest = skill.loaded, skill.digest
        if prompt.skills.get(name) == digest:
            continue
        labels |= skill.labels
        if tokens.estimate(text) > room:
            text = f"The skill {name} is too long to come with the message. Load it with the tool."
        room -= tokens.estimate(text)
        added.append(SkillLoaded(name=name, digest=digest, note=f"[{text}\n]", labels=labels))
    if recalls and max_tokens and not context.started.purpose:
        known = prompt.recalled | prompt.passages
        request = pack_request(context, _PURPOSE, max_tokens, said, unasked=True, but=known)
        request = replace(request, untrusted=labels.untrusted)
        with suppress(Forbidden):
            pack = await context.services.packs.make(request)
            if pack.marked:
                await context.services.packs.record(request, pack, context.chat_id, context.run_id)
                note = f"[{pack.written(briefly=context.small)}\n]"
                added.append(packed_event(pack, note, labels | pack.labels))
    if added:
        await claim.record(*added)
    return bool(added)


async def without_forgotten_memories(
    claim: Claim, recalls: bool, system: str, tools: list[Json]
) -> PromptBuilt | None:
    """Return a new prompt if this one holds a memory that it may no longer have."""
    prompt = claim.prompt
    await claim.load_quotes(recalls=recalls)
    traces = await claim.read_inline(quotes.traces_of, prompt.memories, claim.state.started.chat)
    traces = [trace for trace in traces if trace.id not in prompt.dropped]
    gone = {trace.id for trace in traces} | (set() if recalls else prompt.recalled)
    if not gone:
        return None

    def cleaned(value: Any) -> Any:
        return quotes.scrub(quotes.fill(value, dict.fromkeys(gone, quotes.FORGOTTEN)), traces)

    history = without_saved_memories(prompt.history, {trace.id for trace in traces})
    kept = {"messages": history, "notes": prompt.notes, "request": prompt.request}
    kept["picture_names"] = prompt.picture_names
    # What the person has just said goes as it is. Before it come messages that got no answer.
    just_said = prompt.unread[-1:] if claim.state.said else []
    kept["unread"] = prompt.unread[: len(prompt.unread) - len(just_said)]
    changes = await asyncio.to_thread(cleaned, kept)
    changes["unread"] += just_said
    dropped = sorted(prompt.dropped | {trace.id for trace in traces})
    return prompt.built(
        system,
        tools,
        **changes,
        dropped=dropped,
        reason="start" if prompt.system is None else "memory forgotten",
    )
