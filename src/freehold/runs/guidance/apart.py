"""The calls that a small model first tries to make apart from the chat."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import orjson

from freehold.ledger.events import Json
from freehold.models.prompted import plain_text
from freehold.runs.guidance import cues, extracting, filling, rewriting, targets
from freehold.runs.guidance.chat_files import ChatFiles
from freehold.runs.guidance.first_calls import FirstCall
from freehold.runs.guidance.kinds import Kind
from freehold.runs.guidance.question import Question, fits_a_case, one_line
from freehold.runs.guidance.targets import Target
from freehold.tools.files import WriteFile
from freehold.tools.remind import Remind
from freehold.tools.stores import Remember
from freehold.tools.tool import Spec

_MAX_CALLS = 8


def blank_questions() -> list[Question]:
    """Return each of the questions with no message, so that its examples can be read ahead."""
    return [
        extracting.reminding_question(""),
        extracting.remembering_question(""),
        rewriting.rewriting_question("", {"file": ""}),
    ]


@dataclass(frozen=True)
class Apart:
    files: ChatFiles
    ask: Callable[[Question], Awaitable[str]]

    @property
    def has_context(self) -> bool:
        return bool(self.files.prompt.files or self._last_answer())

    async def calls_for(self, kind: Kind, message: str) -> list[FirstCall]:
        """`message` is the part that asks for it. Return no call if that needs the whole chat."""
        has_files, is_part = bool(self.files.prompt.files), message != self.files.message
        if kind == Kind.EDIT:
            return await self._rewrite()
        if cues.only_goes_on(message):
            return []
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

    async def calls_to(
        self, spec: Spec, message: str, listing: str, earlier: str
    ) -> list[FirstCall] | None:
        """`listing` is what its lookup returned. Return None if the thing meant is not in that."""
        parameters = targets.id_parameters(spec)
        parameter = parameters[0] if len(parameters) == 1 else ""
        listed = targets.targets_in(listing, parameter) if parameter else []
        if (parameters and not listed) or not fits_a_case(message):
            return []
        meant = await self._meant(listed, message, earlier, parameter) if listed else []
        if listed and not meant:
            return None
        if self.has_context:
            return []
        if len(meant) > 1 and not targets.named_in(message, meant):
            # The same is wanted of them all, so it is asked once. Those that are so already stay.
            same = await self._fill(spec, message, parameter, meant[:1], listing, 1)
            calls = [given | {parameter: one.id} for given in same for one in meant]
            changing = [
                c for c, one in zip(calls, meant, strict=False) if not one.has(c, parameter)
            ]
            return [(spec.alias, given) for given in changing or calls[:1]]
        most, calls = cues.parts_in(message) if len(meant) == 1 else 1, []
        for ones in [[one] for one in meant] or [[]]:
            calls += await self._fill(spec, message, parameter, ones, listing, most)
        return [(spec.alias, given) for given in calls]

    async def _meant(
        self, listed: list[Target], message: str, earlier: str, parameter: str
    ) -> list[Target]:
        if (meant := targets.plainly_meant(message, listed, parameter)) is not None:
            return meant
        if earlier and (extracting.points_elsewhere(message) or cues.only_goes_on(message)):
            return listed  # The model will choose, with the chat in view.
        names = [*dict.fromkeys(one.name for one in listed)]
        answer = filling.choice_in(
            await self.ask(filling.choosing_question(message, earlier, names))
        )
        return (
            listed if answer == filling.ALL else [one for one in listed if one.name == answer][:1]
        )

    async def _fill(
        self, spec: Spec, message: str, parameter: str, ones: list[Target], listing: str, most: int
    ) -> list[Json]:
        known = orjson.dumps(ones[0].entry).decode() if ones else one_line(listing)
        schema = filling.schema_for(spec, parameter, ones)
        question = filling.filling_question(message, spec, known, schema, min(most, _MAX_CALLS))
        return filling.arguments_in(await self.ask(question), message)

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
