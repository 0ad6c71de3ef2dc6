"""What a small model's next reply must be: its first words, and a grammar for the rest."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from freehold.errors import FreeholdError
from freehold.models import grammar, prompted
from freehold.runs.guidance.goals import Goal
from freehold.runs.guidance.sorting import Kind
from freehold.tools.builtin import BUILT_IN
from freehold.tools.calls import Finished
from freehold.tools.files import EditFile
from freehold.tools.python import Python
from freehold.tools.research import Fetch, WebSearch
from freehold.tools.tables import table_loader
from freehold.tools.tool import Place, Spec
from freehold.tools.toolbox import EVERYDAY, Kit, simplified

#: The most calls to one tool in a reply, and the most further steps that a met goal may take.
_MAX_CALLS, _MAX_STEPS = 6, 4
#: A file up to this size is edited by writing it out again, which a small model does best.
_REWRITTEN_BYTES = 1500
_NEEDS_CODE = re.compile(
    r"\.(?:xlsx|png|jpe?g|pdf|docx|zip)\b|\b(?:chart|plot|graph|excel)\b", re.I
)


@dataclass(frozen=True)
class Limit:
    prefill: str = ""
    grammar: str = ""
    #: The reply should be Python to run.
    is_code: bool = False
    #: An earlier try at this step failed, so the model should not write the same again.
    is_retry: bool = False


@dataclass(frozen=True)
class Limits:
    place: Place
    kit: Kit
    #: The chat's files, oldest first.
    files: Sequence[str]
    message: str
    #: The tools from outside the fixed prompt that were picked for the message, by name.
    picked: Mapping[str, Spec]

    async def call_for(self, goal: Goal) -> Limit:
        is_retry = bool(goal.tries)
        if goal.kind == Kind.CALCULATION:
            return await self._code(is_retry)
        if goal.kind == Kind.CREATE:
            return await self._new_file(is_retry)
        if goal.kind == Kind.EDIT:
            return await self._edit(is_retry)
        name = goal.tools[0]
        if spec := self.picked.get(name) or (BUILT_IN[name].spec() if name in BUILT_IN else None):
            return self.call_to(spec, is_retry)
        return Limit()  # Its server has gone since the tool was picked.

    def call_to(self, spec: Spec, is_retry: bool = False) -> Limit:
        declaration = simplified(spec) if spec.name in EVERYDAY else spec.declaration
        rest = grammar.rest_of_calls(declaration, _MAX_CALLS)
        return Limit(prompted.start_of_call(spec.alias), rest, is_retry=is_retry)

    def answer(self, calls: Sequence[Finished]) -> Limit:
        """Once the calls are made, the model answers. It may change nothing that was not asked."""
        allowed = []
        if len(calls) < _MAX_STEPS and any(call.tool == WebSearch.name for call in calls):
            allowed = [simplified(Fetch.spec())]
        return Limit(grammar=grammar.calls_or_text(allowed))

    async def _code(self, is_retry: bool) -> Limit:
        start, loader = prompted.start_of_code(), await self._loader()
        prefill = f"{start}import pandas as pd\n{loader}\n" if loader else start
        return Limit(prefill, grammar.rest_of_block(), is_code=True, is_retry=is_retry)

    async def _new_file(self, is_retry: bool) -> Limit:
        if self.kit.can_use(Python.name) and (
            _NEEDS_CODE.search(self.message) or await self._loader()
        ):
            return await self._code(is_retry)
        return Limit(prompted.start_of_file(None), grammar.rest_of_file([]), is_retry=is_retry)

    async def _edit(self, is_retry: bool) -> Limit:
        named = self._named_files()
        if all(map(self._can_be_rewritten, named)):
            if len(named) == 1:
                prefill, rest = prompted.start_of_file(named[0]), grammar.rest_of_block()
            else:
                prefill, rest = prompted.start_of_file(None), grammar.rest_of_file(named)
            return Limit(prefill, rest, is_retry=is_retry)
        if self.kit.can_use(Python.name) and await self._loader():
            return await self._code(is_retry)
        return self.call_to(EditFile.spec(), is_retry)

    def _named_files(self) -> Sequence[str]:
        """Return the files that the message names, or else all of the chat's."""
        message = self.message.lower()
        return [p for p in self.files if p.rpartition("/")[2].lower() in message] or self.files

    async def _loader(self) -> str | None:
        for path in reversed(self._named_files()):
            with suppress(FreeholdError):
                if loader := await table_loader(self.place, path):
                    return loader
        return None

    def _can_be_rewritten(self, path: str) -> bool:
        """The model must have seen all of it, and a fence inside it would end the block early."""
        with (
            suppress(FreeholdError, UnicodeDecodeError),
            self.place.workspace.reading(path) as file,
        ):
            content = file.read(_REWRITTEN_BYTES + 1)
            return len(content) <= _REWRITTEN_BYTES and "```" not in content.decode()
        return False
