"""Take a small model through a message, one simple choice at a time.

Freehold sorts the message, makes the obvious first calls, and then has the model write each call
that the message needs. Last, the model answers in words. All that the guide knows is in the ledger.
"""

import re
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from freehold.ledger.events import Body, MessageSorted, ModelReplied, RunImported
from freehold.models.endpoint import Endpoint
from freehold.runs.asking import Asker
from freehold.runs.guidance import cues, first_calls, sorting
from freehold.runs.guidance.apart import Apart
from freehold.runs.guidance.chat_files import ChatFiles
from freehold.runs.guidance.confirming import confirmation
from freehold.runs.guidance.goals import NEEDS, goals_of, next_goal
from freehold.runs.guidance.kinds import CHANGING, Kind
from freehold.runs.guidance.limits import Limit, Limits
from freehold.runs.guidance.notes import Notes
from freehold.runs.guidance.question import Question
from freehold.runs.plan import own_calls
from freehold.runs.state import RunState
from freehold.search.terms import query_terms
from freehold.store.schema import new_id
from freehold.tools.finding import ranked
from freehold.tools.research import WebSearch
from freehold.tools.tool import Place, Spec
from freehold.tools.toolbox import Kit

#: Weights with fewer parameters than this sort messages little better than chance.
_FEWEST_PARAMETERS = 1e9
#: With more tools than this, the model picks among the best matches by keyword.
_MAX_LISTED, _MAX_MATCHED, _MAX_UNSORTED = 24, 10, 3
#: Built-in tools that make a kind of file which a model cannot write out itself.
_MAKERS = ("deck", "image")
_SETTINGS = (".json", ".ini", ".toml", ".yaml", ".yml", ".conf", ".cfg")


def can_sort(endpoint: Endpoint) -> bool:
    """Sorting needs a server that takes a grammar, and that keeps several prompts cached."""
    traits = endpoint.traits
    is_able = (traits.parameters or _FEWEST_PARAMETERS) >= _FEWEST_PARAMETERS
    return traits.server == "llama" and is_able


def listed_for_picking(others: list[Spec], message: str) -> list[Spec]:
    of_servers = [spec for spec in others if spec.server]
    if len(of_servers) > _MAX_LISTED:
        of_servers = ranked(of_servers, message)[:_MAX_MATCHED]
    return of_servers + [spec for spec in others if cues.calls_for(message, spec.name)]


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
        elif self.run.noted:
            events = []
        else:
            events = await self._go_on(endpoint, self.run.sorted_as)
        if events:
            await self.asker.claim.record_if_current(*events)
        return bool(events)

    async def limit(self, endpoint: Endpoint) -> Limit:
        """Return what the model's next reply must be."""
        run = self.run
        if run.sorted_as is None or not run.sorted_as.kinds:
            return Limit()
        picked = await self._picked(run.sorted_as)
        limits = Limits(self.kit, self._files(), picked)
        goals = goals_of(run.sorted_as, run.calls_since_sorted)
        if goal := next_goal(goals):
            return await limits.call_for(goal, len(goals))
        if self._must_search(run.sorted_as):
            return limits.call_to(WebSearch.spec())
        return limits.answer(run.sorted_as.kinds, run.calls_since_sorted)

    def _files(self) -> ChatFiles:
        return ChatFiles(self.place, self.asker.claim.prompt, self._message())

    async def _go_on(self, endpoint: Endpoint, sorted_as: MessageSorted) -> list[Body]:
        """Return the next calls, the answer, or a note for the model. There may be none."""
        calls, message = self.run.calls_since_sorted, self._message()
        goals = goals_of(sorted_as, calls)
        if (goal := next_goal(goals)) and not goal.calls:
            apart = Apart(self._files(), partial(self.asker.put, endpoint))
            if proposed := await apart.calls_for(goal.kind):
                return _proposed(proposed)
        # A program that asks for a format, or has its own instructions, must get the model's words.
        is_plain = len(goals) == len(sorted_as.kinds) and self.run.started.origin != "openai"
        if is_plain and (answer := confirmation(message, goals)):
            return [RunImported(), ModelReplied(text=answer)]
        picked, has_memories = await self._picked(sorted_as), bool(self.asker.claim.prompt.recalled)
        notes = Notes(self.kit, endpoint.dialect, message, picked, has_memories)
        note = notes.for_step(sorted_as, calls, will_search=self._must_search(sorted_as))
        return [note] if note else []

    async def _begin(self, endpoint: Endpoint) -> list[Body]:
        prompt = self.asker.claim.prompt
        message = self._message()
        earlier = prompt.request if prompt.unread else ""
        if earlier and cues.only_goes_on(message):
            message, earlier = f"{earlier.splitlines()[-1]} {message}", ""
        others = await self.kit.others()
        kinds: list[Kind] = []
        # What a second message makes of half-done work is more than sorting can tell.
        is_plain = not self.run.was_redirected and not self._names_a_tool(message)
        if message and is_plain and can_sort(endpoint):
            question = sorting.sorting_question(message, earlier, prompt.files)
            kinds = [Kind(word) for word in await self._ask(endpoint, question) if word in {*Kind}]
        calls = await first_calls.first_calls(self.kit, self._files(), kinds)
        if not kinds:
            picked = ranked([spec for spec in others if spec.server], message)[:_MAX_UNSORTED]
            sorted_as = MessageSorted(kinds=[], tools=[spec.name for spec in picked])
        else:
            picked = await self._pick(endpoint, message, earlier, kinds, others)
            kinds = self._as_can_be_done(kinds, picked)
            sorted_as = MessageSorted(kinds=[*kinds], tools=[spec.name for spec in picked])
            calls += self._lookups(picked, others)
        return [sorted_as, *_proposed(calls)]

    def _as_can_be_done(self, kinds: list[Kind], picked: list[Spec]) -> list[Kind]:
        """A kind whose tool is missing counts as an action, for which no tool will be found."""
        if any(spec.name in _MAKERS for spec in picked):
            kinds = [kind for kind in kinds if kind != Kind.CREATE]
        if picked and {*kinds}.isdisjoint((Kind.ACTION, Kind.STATUS)):
            kinds = [*kinds, Kind.STATUS if self.kit.only_reads(picked[0]) else Kind.ACTION]
        # With no device to switch, "switch it on" beside a file of settings is about that file.
        if not picked and any(path.endswith(_SETTINGS) for path in self._files().attached):
            kinds = [*dict.fromkeys(Kind.EDIT if kind == Kind.ACTION else kind for kind in kinds)]
        lacking = [kind for kind, tool in NEEDS.items() if not self.kit.can_use(tool)]
        possible = [kind for kind in kinds if kind not in lacking]
        if CHANGING.intersection(lacking, kinds):
            possible.append(Kind.ACTION)
        return possible or [Kind.REPLY]

    def _message(self) -> str:
        """A message that has no words of its own, such as a retry, goes on with the last one."""
        return self.run.said or self.asker.claim.prompt.request

    def _names_a_tool(self, message: str) -> bool:
        """Whoever names a tool knows what they want, and the model is left to call it."""
        names = re.findall(r"\b[a-z]++_[a-z_]++\b", message[:20_000])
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
            allowed = [spec for spec in listed if spec.name in _MAKERS]
        elif {*kinds} <= {Kind.REPLY, Kind.PERSONAL}:
            # A question that shares a word with a tool may be about what that tool knows.
            words = " ".join(query_terms(message[:2000]))
            is_personal = Kind.PERSONAL in kinds
            allowed = readers if is_personal and ranked(readers, words) else []
            allowed += [spec for spec in listed if spec.name in _MAKERS]
        else:
            allowed = []
        if not allowed:
            return []
        most = max(1, cues.parts_in(message) - len({*kinds} - {Kind.ACTION, Kind.STATUS}))
        question = sorting.picking_question(message, earlier, listed, allowed, most)
        by_alias = {spec.alias: spec for spec in allowed}
        chosen = takewhile(by_alias.__contains__, await self._ask(endpoint, question))
        return [by_alias[alias] for alias in chosen]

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

    async def _ask(self, endpoint: Endpoint, question: Question) -> list[str]:
        return sorting.words_in(await self.asker.put(endpoint, question))

    async def _picked(self, sorted_as: MessageSorted) -> dict[str, Spec]:
        if not sorted_as.tools:
            return {}
        return {spec.name: spec for spec in await self.kit.others() if spec.name in sorted_as.tools}

    def _must_search(self, sorted_as: MessageSorted) -> bool:
        kinds = [*map(Kind, sorted_as.kinds)]
        untried = not self.run.calls_since_sorted
        return untried and first_calls.wants_the_web(self.kit, self._message(), kinds)


def _proposed(calls: list[first_calls.FirstCall]) -> list[Body]:
    return own_calls({f"first_{new_id()[-8:]}": call for call in calls}) if calls else []
