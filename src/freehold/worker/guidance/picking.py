"""Choose the tools from outside the fixed prompt that a sorted message needs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import takewhile

from freehold.search.terms import query_terms
from freehold.tools.finding import ranked
from freehold.tools.tool import Spec
from freehold.tools.toolbox import RunTools
from freehold.worker.guidance import cues, first_calls
from freehold.worker.guidance.kinds import Kind
from freehold.worker.guidance.questions import sorting
from freehold.worker.guidance.questions.question import ModelQuestion

#: Built-in tools that make a kind of file which a model cannot write out itself.
MAKERS = ("deck", "image")

#: With more tools than this, the model picks among the best matches by keyword.
_MAX_LISTED, _MAX_MATCHED = 24, 10


def listed_for_picking(others: list[Spec], message: str) -> list[Spec]:
    of_servers = [spec for spec in others if spec.server]
    if len(of_servers) > _MAX_LISTED:
        of_servers = ranked(of_servers, message)[:_MAX_MATCHED]
    return of_servers + [spec for spec in others if spec.is_suggested_by(message)]


@dataclass(frozen=True)
class Picker:
    tools: RunTools
    #: The tools that the fixed prompt leaves out.
    others: list[Spec]
    ask: Callable[[ModelQuestion], Awaitable[str]]

    @property
    def readers(self) -> list[Spec]:
        return [spec for spec in self.others if spec.server and self.tools.only_reads(spec)]

    async def pick(self, message: str, earlier: str, wants: list[sorting.Want]) -> list[Spec]:
        """Return the tools that a message needs. Each request in it is considered by itself."""
        kinds = [want.kind for want in wants]
        parts = [want.text or cues.part_for(want.kind, kinds, message) for want in wants]
        listed = listed_for_picking(self.others, " ".join(dict.fromkeys([*parts, message])))
        if message in parts:
            return await self._pick(message, earlier, kinds, listed)
        picked = []
        for kind, part in zip(kinds, parts, strict=True):
            picked += await self._pick(part, earlier, [kind], listed)
        return [*{spec.name: spec for spec in picked}.values()]

    async def _pick(
        self, message: str, earlier: str, kinds: list[Kind], listed: list[Spec]
    ) -> list[Spec]:
        readers = [spec for spec in listed if self.tools.only_reads(spec)]
        if Kind.ACTION in kinds:
            allowed = listed
        elif Kind.STATUS in kinds:
            # A server whose operator listed no tool as read-only can only be read with approval.
            listing = {spec.server for spec in readers}
            allowed = readers + [s for s in listed if s.server and s.server not in listing]
        elif Kind.CREATE in kinds:
            allowed = [spec for spec in listed if spec.name in MAKERS]
        elif {*kinds} <= {Kind.REPLY, Kind.PERSONAL}:
            # A question that shares a word with a tool may be about what that tool knows.
            words = " ".join(query_terms(message[:2000]))
            is_personal = Kind.PERSONAL in kinds
            allowed = readers if is_personal and ranked(readers, words) else []
            allowed += [spec for spec in listed if spec.name in MAKERS]
        else:
            allowed = []
        if not allowed:
            return []
        most = max(1, cues.parts_in(message) - len({*kinds} - {Kind.ACTION, Kind.STATUS}))
        question = sorting.picking_question(message, earlier, listed, allowed, most)
        by_alias = {spec.alias: spec for spec in allowed}
        chosen = takewhile(by_alias.__contains__, sorting.words_in(await self.ask(question)))
        return [by_alias[alias] for alias in chosen]

    def lookups(self, picked: list[Spec]) -> list[first_calls.FirstCall]:
        """Return the reads that need no arguments: those picked, and those that list real ids."""
        readers = self.readers
        wanted = [
            spec
            if spec in readers and first_calls.takes_nothing(spec)
            else first_calls.lookup_for(spec, readers)
            for spec in picked
        ]
        return [(alias, {}) for alias in dict.fromkeys(spec.alias for spec in wanted if spec)]
