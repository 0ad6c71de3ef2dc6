"""Take a small model through a message, one simple choice at a time.

Freehold sorts the message, makes the obvious first calls, and then has the model write each call
that the message needs. Last, the model answers in words. All that the guide knows is in the ledger.
"""

import json
import re
from dataclasses import dataclass

from freehold.ledger.events import Body, Json, MessageSorted, NoteAdded
from freehold.models.endpoint import Endpoint
from freehold.runs.asking import Asker
from freehold.runs.guidance import first_calls, sorting
from freehold.runs.guidance.goals import Goal, goals_of
from freehold.runs.guidance.limits import Limit, Limits
from freehold.runs.guidance.sorting import Kind
from freehold.runs.plan import own_calls
from freehold.runs.state import RunState
from freehold.search.terms import query_terms
from freehold.store.schema import new_id
from freehold.tools.finding import CALL_TOOL, ranked
from freehold.tools.python import Python
from freehold.tools.research import WebSearch
from freehold.tools.tool import Place, Spec
from freehold.tools.toolbox import Kit, simplified

#: Weights with fewer parameters than this sort messages little better than chance.
_FEWEST_PARAMETERS = 1e9
#: With more tools than this, the model picks among the best matches by keyword.
_MAX_LISTED, _MAX_MATCHED, _MAX_UNSORTED = 24, 10, 3
_NEEDS = {
    Kind.CALCULATION: Python.name,
    Kind.EDIT: "write_file",
    Kind.CREATE: "write_file",
    Kind.REMINDER: "remind",
    Kind.REMEMBER: "remember",
}
_CANNOT = "You have no tool for this. Tell the user plainly that you cannot do it."
_CANNOT_ALL = "You have no tool for the rest. Say what you did, and what you cannot do."
_OFFLINE = "You cannot look this up. If it needs news of today, say that you cannot know it."
_UNKNOWN = "If nothing above gives the answer, say that you do not know."
_FAILED = "That did not work. Tell the user plainly that it is not done, and why."
_UNCHANGED = "No file was changed. Make the change that was asked for."


def can_sort(endpoint: Endpoint) -> bool:
    """Sorting needs a server that takes a grammar, and that keeps several prompts cached."""
    traits = endpoint.traits
    is_able = (traits.parameters or _FEWEST_PARAMETERS) >= _FEWEST_PARAMETERS
    return traits.server == "llama" and is_able


def listed_for_picking(others: list[Spec], message: str) -> list[Spec]:
    return others if len(others) <= _MAX_LISTED else ranked(others, message)[:_MAX_MATCHED]


@dataclass
class Guide:
    asker: Asker
    place: Place
    kit: Kit

    @property
    def run(self) -> RunState:
        return self.asker.claim.state

    async def prepare(self, endpoint: Endpoint) -> bool:
        """Record what must come before the model's next request. Return whether there was any."""
        if self.run.sorted_as is None:
            events = await self._begin(endpoint)
        elif not self.run.noted and (note := await self._note(endpoint, self.run.sorted_as)):
            events = [NoteAdded(note=note)]
        else:
            return False
        await self.asker.claim.record_if_current(*events)
        return True

    async def limit(self, endpoint: Endpoint) -> Limit:
        """Return what the model's next reply must be."""
        run, prompt = self.run, self.asker.claim.prompt
        if run.sorted_as is None or not run.sorted_as.kinds:
            return Limit()
        picked = await self._picked(run.sorted_as)
        limits = Limits(self.place, self.kit, prompt.files, self._message(), picked)
        goals = goals_of(run.sorted_as, run.calls_since_sorted)
        if goal := next((goal for goal in goals if goal.is_open), None):
            return await limits.call_for(goal)
        if self._must_search(run.sorted_as):
            return limits.call_to(WebSearch.spec())
        return limits.answer(run.calls_since_sorted)

    async def _begin(self, endpoint: Endpoint) -> list[Body]:
        prompt = self.asker.claim.prompt
        message, attached = self._message(), prompt.attachments
        earlier = prompt.request if prompt.unread else ""
        others = await self.kit.others()
        kinds: list[Kind] = []
        # What a second message makes of half-done work is more than sorting can tell.
        is_plain = not self.run.was_redirected and not self._names_a_tool(message)
        if message and is_plain and can_sort(endpoint):
            question = sorting.sorting_question(message, earlier, prompt.files)
            kinds = [Kind(word) for word in await self._ask(endpoint, question) if word in {*Kind}]
        calls = await first_calls.first_calls(self.place, self.kit, message, kinds, attached)
        if not kinds:
            picked = ranked([spec for spec in others if spec.server], message)[:_MAX_UNSORTED]
            sorted_as = MessageSorted(kinds=[], tools=[spec.name for spec in picked])
        else:
            picked = await self._pick(endpoint, message, earlier, kinds, others)
            if picked and not {Kind.ACTION, Kind.STATUS} & {*kinds}:
                kinds.append(Kind.STATUS)
            # What cannot be done here counts as an action for which no tool was found.
            kinds = [
                k if self.kit.can_use(_NEEDS.get(k, "")) or k not in _NEEDS else Kind.ACTION
                for k in kinds
            ]
            sorted_as = MessageSorted(kinds=[*kinds], tools=[spec.name for spec in picked])
            calls += self._lookups(picked, others)
        by_id = {f"first_{new_id()[-8:]}": call for call in calls}
        return [sorted_as, *(own_calls(by_id) if by_id else [])]

    def _message(self) -> str:
        """A message that has no words of its own, such as a retry, goes on with the last one."""
        return self.run.said or self.asker.claim.prompt.request

    def _names_a_tool(self, message: str) -> bool:
        """Whoever names a tool knows what they want, and the model is left to call it."""
        names = re.findall(r"\b[a-z]+_+[a-z_]+\b", message[:20_000])
        names += re.findall(r"\b[Tt]he (\w+) tool\b", message[:20_000])
        return any("__" in name or self.kit.can_use(name) for name in names)

    async def _pick(
        self, endpoint: Endpoint, message: str, earlier: str, kinds: list[Kind], others: list[Spec]
    ) -> list[Spec]:
        listed = listed_for_picking(others, message)
        readers = [spec for spec in listed if self.kit.only_reads(spec)]
        if Kind.ACTION in kinds:
            allowed = listed
        elif Kind.STATUS in kinds:
            # A server whose operator listed no tool as read-only can only be read with approval.
            listing = {spec.server for spec in readers}
            allowed = readers + [s for s in listed if s.server and s.server not in listing]
        elif Kind.CREATE in kinds:
            allowed = []
        else:
            allowed = [spec for spec in readers if spec.server]
            if Kind.PERSONAL not in kinds and not ranked(
                allowed, " ".join(query_terms(message[:2000]))
            ):
                return []
        if not allowed:
            return []
        question = sorting.picking_question(message, earlier, listed, allowed)
        by_alias = {spec.alias: spec for spec in allowed}
        return [by_alias[word] for word in await self._ask(endpoint, question) if word in by_alias]

    def _lookups(self, picked: list[Spec], others: list[Spec]) -> list[first_calls.FirstCall]:
        """Return the reads that need no arguments: those picked, and those that list real ids."""
        readers = [spec for spec in others if spec.server and self.kit.only_reads(spec)]
        wanted = [
            spec
            if spec in readers and first_calls.takes_nothing(spec)
            else first_calls.lookup_for(spec, readers)
            for spec in picked
        ]
        return [(alias, {}) for alias in dict.fromkeys(spec.alias for spec in wanted if spec)]

    async def _ask(self, endpoint: Endpoint, question: sorting.Question) -> list[str]:
        reply = await self.asker.choose(endpoint, question)
        return sorting.words_in(reply)

    async def _picked(self, sorted_as: MessageSorted) -> dict[str, Spec]:
        if not sorted_as.tools:
            return {}
        return {spec.name: spec for spec in await self.kit.others() if spec.name in sorted_as.tools}

    def _must_search(self, sorted_as: MessageSorted) -> bool:
        kinds = [*map(Kind, sorted_as.kinds)]
        untried = not self.run.calls_since_sorted
        return untried and first_calls.wants_the_web(self.kit, self._message(), kinds)

    async def _note(self, endpoint: Endpoint, sorted_as: MessageSorted) -> str:
        """Return the guidance for this one step, if it needs any."""
        calls, picked = self.run.calls_since_sorted, await self._picked(sorted_as)
        if not sorted_as.kinds:
            is_first_step = all(call.planned for call in calls)
            return _offer(endpoint, [*picked.values()]) if picked and is_first_step else ""
        goals = goals_of(sorted_as, calls)
        if goal := next((goal for goal in goals if goal.is_open), None):
            return self._note_for(endpoint, goal, picked)
        if not all(goal.is_met for goal in goals):
            return _FAILED
        kinds = {*sorted_as.kinds}
        if Kind.ACTION in kinds and not picked:
            return _CANNOT_ALL if goals else _CANNOT
        if calls or self._must_search(sorted_as):
            return ""
        if Kind.STATUS in kinds or Kind.PERSONAL in kinds:
            return _UNKNOWN
        return _OFFLINE if Kind.WEB in kinds else ""

    def _note_for(self, endpoint: Endpoint, goal: Goal, picked: dict[str, Spec]) -> str:
        if goal.tries:
            return _UNCHANGED if goal.tries[-1].status == "ok" else ""
        if spec := picked.get(goal.tools[0]):
            return _offer(endpoint, [spec])
        return "" if endpoint.dialect.grammar else f"Use {_NEEDS.get(goal.kind)} for this."


def _offer(endpoint: Endpoint, specs: list[Spec]) -> str:
    """Describe tools that the fixed prompt lacks, and that a server's own parser would refuse."""
    functions: list[Json] = [
        (spec.declaration if spec.server else simplified(spec))["function"] for spec in specs
    ]
    through = "" if endpoint.dialect.prompted else f", through {CALL_TOOL}"
    listed = "\n".join(json.dumps(function, ensure_ascii=False) for function in functions)
    return f"You can call{through}: {listed}"
