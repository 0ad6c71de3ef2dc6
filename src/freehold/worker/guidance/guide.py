"""Take a small model through a message, one simple choice at a time.

Freehold sorts the message, which means that the model classifies what it asks for. Freehold makes
the obvious first calls, and has the model write each further call that the message needs. Last, the
model answers in words. All that the guide knows is in the ledger.
"""

import re
from dataclasses import dataclass
from functools import partial

from freehold.ledger.events import Body, MessageSorted, ModelReplied, NoteAdded, RunImported
from freehold.models.apis.prompted import FIRST_READ, plain_text
from freehold.models.endpoint import Endpoint
from freehold.reader.parsers.kinds import suffix_of
from freehold.runs.state import RunState
from freehold.store.schema import new_id
from freehold.tools.builtin.research import WebSearch
from freehold.tools.finding import ranked
from freehold.tools.tool import Spec, ToolContext
from freehold.tools.toolbox import RunTools
from freehold.worker.guidance import cues, first_calls, targets
from freehold.worker.guidance.chat_files import ChatFiles
from freehold.worker.guidance.confirming import confirmation
from freehold.worker.guidance.constraints import Constraints, ReplyConstraint
from freehold.worker.guidance.goals import NEEDS, Goal, goals_of, next_goal
from freehold.worker.guidance.isolated_calls import IsolatedCalls
from freehold.worker.guidance.kinds import CHANGING, Kind
from freehold.worker.guidance.notes import NO_TARGET, Notes
from freehold.worker.guidance.picking import MAKERS, Picker
from freehold.worker.guidance.questions import sorting
from freehold.worker.guidance.server_calls import NoSuchTarget, ServerCalls
from freehold.worker.model_caller import ModelCaller
from freehold.worker.planned_calls import own_calls

_MAX_UNSORTED = 3
_SETTINGS = (".json", ".ini", ".toml", ".yaml", ".yml", ".conf", ".cfg")


@dataclass
class Guide:
    caller: ModelCaller
    context: ToolContext
    tools: RunTools

    @property
    def run(self) -> RunState:
        return self.caller.claim.state

    async def prepare(self, endpoint: Endpoint) -> bool:
        """Record what must come before the model's next request. Return whether there was any."""
        if self.run.sorted_as is None:
            events = await self._begin(endpoint)
        elif self.run.noted:
            events = []
        else:
            events = await self._go_on(endpoint, self.run.sorted_as)
        if events:
            await self.caller.claim.record_if_current(*events)
        return bool(events)

    async def constraint(self, endpoint: Endpoint) -> ReplyConstraint:
        run = self.run
        if run.sorted_as is None or not run.sorted_as.kinds:
            return ReplyConstraint()
        picked = await self._picked(run.sorted_as)
        constraints = Constraints(self.tools, self._files(), picked)
        goals = goals_of(run.sorted_as, run.calls_since_sorted)
        if goal := next_goal(goals):
            return await constraints.call_for(goal, len(goals))
        if self._must_search(run.sorted_as):
            return constraints.call_to(WebSearch.spec())
        return constraints.answer(run.sorted_as.kinds, run.calls_since_sorted)

    async def _picker(self, endpoint: Endpoint) -> Picker:
        ask = partial(self.caller.ask_question, endpoint)
        return Picker(self.tools, await self.tools.others(), ask)

    def _files(self) -> ChatFiles:
        return ChatFiles(self.context, self.caller.claim.prompt, self._message())

    async def _go_on(self, endpoint: Endpoint, sorted_as: MessageSorted) -> list[Body]:
        """Return the next calls, the answer, or a note for the model. There may be none."""
        calls, message = self.run.calls_since_sorted, self._message()
        goals, picked = goals_of(sorted_as, calls), await self._picked(sorted_as)
        kinds, goal = sorted_as.kinds, next_goal(goals)
        asked = next((kind for kind in kinds if kind not in CHANGING), "")
        part = cues.part_for(goal.kind if goal else asked, kinds, message)
        if (
            goal
            and not goal.calls
            and (events := await self._try_in_isolation(endpoint, goal, part))
        ):
            return events
        # A program that asks for a format, or has its own instructions, must get the model's words.
        is_for_a_person = self.run.started.origin != "openai"
        is_an_order = is_for_a_person and {*kinds} == {goal.kind for goal in goals}
        if is_an_order and not goal and not self.run.picked_tool_was_useless:
            names = self._names(await self._picker(endpoint), picked)
            if answer := confirmation(message, goals, names):
                return [RunImported(), ModelReplied(text=answer)]
        has_memories = bool(self.caller.claim.prompt.recalled)
        notes = Notes(
            self.tools,
            endpoint.dialect,
            part,
            picked,
            has_memories,
            self.run.picked_tool_was_useless,
        )
        note = notes.for_step(sorted_as, calls, will_search=self._must_search(sorted_as))
        return [note] if note else []

    async def _try_in_isolation(self, endpoint: Endpoint, goal: Goal, part: str) -> list[Body]:
        picker = await self._picker(endpoint)
        isolated = IsolatedCalls(self._files(), picker.ask)
        if not (spec := next((spec for spec in picker.others if spec.name == goal.tools[0]), None)):
            return _proposed(await isolated.calls_for(goal.kind, part))
        lookup = first_calls.lookup_for(spec, picker.readers)
        found = [c for c in self.run.calls_since_sorted if lookup and c.tool == lookup.name]
        if not found or found[-1].status != "ok":
            return []
        server_calls = ServerCalls(spec, part, found[-1].text, picker.ask)
        try:
            calls = await server_calls.propose(self._earlier(), has_context=isolated.has_context)
        except NoSuchTarget:
            return [NoteAdded(note=NO_TARGET, unpicked=spec.name)]
        return _proposed(calls)

    def _names(self, picker: Picker, picked: dict[str, Spec]) -> dict[str, str]:
        """Return the name of each thing that a tool's lookup has listed, by `parameter=id`."""
        results = {call.tool: call.text for call in self.run.calls_since_sorted}
        names: dict[str, str] = {}
        for spec in picked.values():
            if lookup := first_calls.lookup_for(spec, picker.readers):
                for name in targets.id_parameters(spec):
                    listed = targets.targets_in(results.get(lookup.name, ""), name)
                    names |= {f"{name}={one.id}": one.name for one in listed}
        return names

    def _earlier(self) -> str:
        """Return the last line of the person's message before this one."""
        history = self.caller.claim.prompt.history
        said = [plain_text(entry["content"]) for entry in history if entry["role"] == "user"]
        return said[-2].rpartition("\n")[2] if len(said) > 1 else ""

    async def _begin(self, endpoint: Endpoint) -> list[Body]:
        """Sort a new message, pick its tools, and propose the obvious first calls."""
        prompt = self.caller.claim.prompt
        message = self._message()
        earlier = prompt.request if prompt.unread else ""
        if earlier and cues.only_goes_on(message):
            message, earlier = f"{earlier.splitlines()[-1]} {message}", ""
        picker = await self._picker(endpoint)
        wants: list[sorting.Want] = []
        # What a second message makes of half-done work is more than sorting can tell.
        is_plain = not self.run.was_redirected and not self._names_a_tool(message)
        if message and is_plain and sorting.can_sort(endpoint):
            wants = await sorting.sort(picker.ask, message, earlier, prompt.files)
        kinds = [*dict.fromkeys(want.kind for want in wants)]
        calls = await first_calls.first_calls(self.tools, self._files(), kinds)
        if not kinds:
            of_servers = [spec for spec in picker.others if spec.server]
            picked = ranked(of_servers, message)[:_MAX_UNSORTED]
            sorted_as = MessageSorted(kinds=[], tools=[spec.name for spec in picked])
        else:
            picked = await picker.pick(message, earlier, wants)
            kinds = self._as_can_be_done(kinds, picked)
            sorted_as = MessageSorted(kinds=[*kinds], tools=[spec.name for spec in picked])
            calls += picker.lookups(picked)
        return [sorted_as, *_proposed(calls, FIRST_READ)]

    def _as_can_be_done(self, kinds: list[Kind], picked: list[Spec]) -> list[Kind]:
        """Fit the kinds to the tools and files at hand. One whose tool is missing is an action."""
        if any(spec.name in MAKERS for spec in picked):
            kinds = [kind for kind in kinds if kind != Kind.CREATE]
        if picked and {*kinds}.isdisjoint((Kind.ACTION, Kind.STATUS)):
            kinds = [*kinds, Kind.STATUS if self.tools.only_reads(picked[0]) else Kind.ACTION]
        # With no device to switch, "switch it on" beside a file of settings is about that file.
        attached = self._files().attached
        has_settings = any(path.endswith(_SETTINGS) for path in attached)
        if not picked and has_settings and cues.switches_something(self._message()):
            kinds = [*dict.fromkeys(Kind.EDIT if kind == Kind.ACTION else kind for kind in kinds)]
        # Beside a file, "I need Lev's number" is a question about that file.
        if not picked and attached and cues.asks_for_a_fact(self._message()):
            kinds = [*dict.fromkeys(Kind.QUESTION if k == Kind.ACTION else k for k in kinds)]
        # No edit can be made to a PDF, so a question about one is only a question.
        if Kind.QUESTION in kinds and attached and all(suffix_of(p) == ".pdf" for p in attached):
            kinds = [kind for kind in kinds if kind != Kind.EDIT]
        lacking = [kind for kind, tool in NEEDS.items() if not self.tools.can_use(tool)]
        possible = [kind for kind in kinds if kind not in lacking]
        if CHANGING.intersection(lacking, kinds):
            possible.append(Kind.ACTION)
        return possible or [Kind.REPLY]

    def _message(self) -> str:
        """Return the person's message. A retry has no words of its own, and uses the last one."""
        return self.run.said or self.caller.claim.prompt.request

    def _names_a_tool(self, message: str) -> bool:
        """Return whether the message names a tool. The model is then left to call it."""
        names = re.findall(r"\b[a-z]++_[a-z_]++\b", message[:20_000])
        names += re.findall(r"\b[Tt]he (\w+) tool\b", message[:20_000])
        return any("__" in name or self.tools.can_use(name) for name in names)

    async def _picked(self, sorted_as: MessageSorted) -> dict[str, Spec]:
        if not sorted_as.tools:
            return {}
        return {
            spec.name: spec for spec in await self.tools.others() if spec.name in sorted_as.tools
        }

    def _must_search(self, sorted_as: MessageSorted) -> bool:
        kinds = [*map(Kind, sorted_as.kinds)]
        untried = not self.run.calls_since_sorted
        return untried and first_calls.wants_the_web(self.tools, self._message(), kinds)


def _proposed(calls: list[first_calls.FirstCall], mark: str = "apart_") -> list[Body]:
    return own_calls({f"{mark}{new_id()[-8:]}": call for call in calls}) if calls else []
