"""Work out a reminder, a fact, an edit or a calculation, with the chat out of view."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from freehold.models.apis.prompted import plain_text
from freehold.tools.builtin.files import WriteFile
from freehold.tools.builtin.python import Python
from freehold.tools.builtin.remind import Remind
from freehold.tools.builtin.stores import Remember
from freehold.worker.guidance import cues
from freehold.worker.guidance.chat_files import ChatFiles
from freehold.worker.guidance.first_calls import FirstCall
from freehold.worker.guidance.kinds import Kind
from freehold.worker.guidance.questions import calculating, extracting, rewriting, sheets
from freehold.worker.guidance.questions.question import ModelQuestion, fits_a_case


def blank_questions() -> list[ModelQuestion]:
    """Return each of the questions with no message, so that its examples can be read ahead."""
    return [
        calculating.calculating_question("", ""),
        extracting.reminding_question(""),
        extracting.remembering_question(""),
        rewriting.rewriting_question("", {"file": ""}),
    ]


@dataclass(frozen=True)
class IsolatedCalls:
    files: ChatFiles
    ask: Callable[[ModelQuestion], Awaitable[str]]

    @property
    def has_context(self) -> bool:
        return bool(self.files.prompt.files or self._last_answer())

    async def calls_for(self, kind: Kind, message: str) -> list[FirstCall]:
        """Return the calls for one clause of a message, or none if they need the whole chat."""
        has_files, is_part = bool(self.files.prompt.files), message != self.files.message
        if kind == Kind.EDIT:
            return await self._rewrite()
        if cues.only_goes_on(message):
            return []
        if kind == Kind.CALCULATION:
            needs_the_rest = is_part and extracting.points_elsewhere(message)
            return [] if needs_the_rest else await self._calculate(message)
        if kind == Kind.REMINDER and fits_a_case(message) and not has_files:
            answer = await self.ask(extracting.reminding_question(message))
            tool, calls = Remind.name, extracting.reminders_in(answer)
        elif kind == Kind.REMEMBER and fits_a_case(message):
            answer = await self.ask(extracting.remembering_question(message))
            tool, calls = Remember.name, extracting.facts_in(answer)
        else:
            return []
        if (self.has_context or is_part) and not extracting.stand_alone(calls):
            return []
        return [(tool, arguments) for arguments in calls]

    async def _calculate(self, message: str) -> list[FirstCall]:
        """Return the call that answers a first question about one table, or none for any other."""
        if self._last_answer() or len(self.files.meant) != 1 or not fits_a_case(message):
            return []
        loaders = await self.files.loaders()
        tables = [sheets.SheetOption(one, self.files.columns_of(one.table)) for one in loaders]
        if not 0 < len(tables) <= sheets.MAX_SHEETS or not all(table.described for table in tables):
            return []
        chosen: sheets.SheetOption | None = tables[0]
        if len(tables) > 1:
            chosen = sheets.sheet_in(
                await self.ask(sheets.sheet_question(message, tables)), tables, message
            )
        if chosen is None:
            return []
        clock = self.files.context.started.clock
        answer = await self.ask(calculating.calculating_question(message, chosen.described, clock))
        arguments = calculating.code_in(answer, chosen.loader)
        return [(Python.name, arguments)] if arguments else []

    async def _rewrite(self) -> list[FirstCall]:
        if not (texts := self.files.to_rewrite()):
            return []
        question = rewriting.rewriting_question(self.files.message, texts, self._last_answer())
        arguments = rewriting.rewritten(await self.ask(question), texts)
        return [(WriteFile.name, arguments)] if arguments else []

    def _last_answer(self) -> str:
        history = reversed(self.files.prompt.history)
        said = (plain_text(m.get("content")) for m in history if m["role"] == "assistant")
        return next(filter(None, said), "")
