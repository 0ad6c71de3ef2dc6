"""What a small model's next reply must be: its first words, and a grammar for the rest."""

import copy
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from freehold.models.apis import grammar, prompted
from freehold.tools.builtin.files import EditFile
from freehold.tools.builtin.python import Python
from freehold.tools.builtin.research import Fetch, WebSearch
from freehold.tools.calls import Finished
from freehold.tools.content.tables import TableLoader
from freehold.tools.registry import BUILT_IN
from freehold.tools.tool import Spec
from freehold.tools.toolbox import EVERYDAY, RunTools, simplified
from freehold.worker.guidance import cues
from freehold.worker.guidance.chat_files import ChatFiles
from freehold.worker.guidance.goals import MAX_CALLS, Goal
from freehold.worker.guidance.kinds import CHANGING, Kind

#: After this many calls for one message, the model may fetch no further page.
_MAX_STEPS = 4
_NEEDS_CODE = re.compile(
    r"\.(?:xlsx|png|jpe?g|pdf|docx|zip)\b|\b(?:chart|plot|graph|excel)\b", re.I
)


@dataclass(frozen=True)
class ReplyConstraint:
    prefill: str = ""
    grammar: str = ""
    #: The reply should be Python to run.
    is_code: bool = False
    #: An earlier try at this step failed, so the model should not write the same again.
    is_retry: bool = False
    #: The reply reports what calls returned, so chance should have little part in it.
    is_factual: bool = False


@dataclass(frozen=True)
class Constraints:
    tools: RunTools
    files: ChatFiles
    #: The tools from outside the fixed prompt that were picked for the message, by name.
    picked: Mapping[str, Spec]

    async def call_for(self, goal: Goal, goals: int) -> ReplyConstraint:
        """Hold the reply to a call that meets the goal, which is one of `goals` in the message."""
        is_retry = bool(goal.calls)
        if goal.kind == Kind.CALCULATION:
            return _code(await self.files.loader(), is_retry)
        if goal.kind == Kind.CREATE:
            return await self._new_file(is_retry)
        if goal.kind == Kind.EDIT:
            return self._edit(is_retry)
        name = goal.tools[0]
        if spec := self.picked.get(name) or (BUILT_IN[name].spec() if name in BUILT_IN else None):
            # Allowed more calls than the message has clauses for, a small model invents some.
            message = self.files.message
            most = MAX_CALLS if cues.means_several(message) else cues.parts_in(message) - goals + 1
            return self.call_to(spec, min(most, MAX_CALLS), is_retry)
        return ReplyConstraint()  # Its server has gone since the tool was picked.

    def call_to(self, spec: Spec, most: int = 1, is_retry: bool = False) -> ReplyConstraint:
        declaration = simplified(spec) if spec.name in EVERYDAY else spec.declaration
        rest = grammar.rest_of_calls(declaration, most)
        return ReplyConstraint(prompted.start_of_call(spec.alias), rest, is_retry=is_retry)

    def answer(self, kinds: Collection[str], calls: Sequence[Finished]) -> ReplyConstraint:
        """Hold the reply to an answer in words, so that the model changes nothing unasked."""
        message = self.files.message
        if {*kinds} <= CHANGING and not cues.has_question(message):
            has_failed = any(call.status != "ok" for call in calls)
            return ReplyConstraint(
                grammar=grammar.sentences(max(len(kinds), len(self.picked)) + has_failed)
            )
        # Left to begin by itself, a small model says that it knows nothing about the user.
        is_personal = {*kinds} == {Kind.PERSONAL} and not calls and cues.is_english(message)
        if is_personal and self.files.prompt.recalled:
            return ReplyConstraint("From what you told me,", grammar.rest_of_answer())
        allowed, may_fetch = [], not calls and Kind.WEB in kinds and "://" in message
        has_links = may_fetch or any(call.tool == WebSearch.name for call in calls)
        if has_links and len(calls) < _MAX_STEPS and self.tools.can_use(Fetch.name):
            allowed = [simplified(Fetch.spec())]
        is_factual = bool(calls) or Kind.QUESTION in kinds
        return ReplyConstraint(grammar=grammar.calls_or_text(allowed), is_factual=is_factual)

    async def _new_file(self, is_retry: bool) -> ReplyConstraint:
        if self.tools.can_use(Python.name):
            loader = await self.files.loader()
            if loader or _NEEDS_CODE.search(self.files.message):
                return _code(loader, is_retry)
        return ReplyConstraint(
            prompted.start_of_file(None), grammar.rest_of_file(), is_retry=is_retry
        )

    def _edit(self, is_retry: bool) -> ReplyConstraint:
        paths = self.files.meant
        if paths and paths[-1].endswith(".xlsx") and self.tools.can_use(Python.name):
            # Saving a workbook from pandas would lose its other sheets, titles and formats.
            start = f"import openpyxl\npath = {json.dumps(paths[-1], ensure_ascii=False)}\n"
            return _python(f"{start}book = openpyxl.load_workbook(path)\n", is_retry)
        declaration = copy.deepcopy(simplified(EditFile.spec()))
        # A small model cannot be trusted to copy a line, but it can choose one.
        choices = {"path": paths, "old": self.files.unique_lines()}
        for name, field in declaration["function"]["parameters"]["properties"].items():
            field["enum"] = choices.get(name, [])
        rest = grammar.rest_of_calls(declaration, MAX_CALLS)
        return ReplyConstraint(prompted.start_of_call(EditFile.name), rest, is_retry=is_retry)


def _code(loader: TableLoader | None, is_retry: bool) -> ReplyConstraint:
    return _python(loader.code if loader else "", is_retry)


def _python(first_lines: str, is_retry: bool) -> ReplyConstraint:
    prefill = prompted.start_of_code() + first_lines
    return ReplyConstraint(prefill, grammar.rest_of_block(), is_code=True, is_retry=is_retry)
