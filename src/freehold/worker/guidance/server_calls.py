"""Work out the calls to a tool server that a message asks for, with the chat out of view."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property

import orjson

from freehold.ledger.events import Json
from freehold.tools.tool import Spec
from freehold.worker.guidance import cues, targets
from freehold.worker.guidance.first_calls import FirstCall
from freehold.worker.guidance.goals import MAX_CALLS
from freehold.worker.guidance.questions import extracting, filling
from freehold.worker.guidance.questions.question import ModelQuestion, fits_a_case, one_line
from freehold.worker.guidance.targets import Target


class NoSuchTarget(Exception):
    """The server lists the things that its tool acts on, and the message means none of them."""


@dataclass(frozen=True)
class ServerCalls:
    spec: Spec
    message: str
    #: What the tool's lookup returned: the things that it acts on, or the value that it sets.
    listing: str
    ask: Callable[[ModelQuestion], Awaitable[str]]

    async def propose(self, earlier: str, *, has_context: bool) -> list[FirstCall]:
        """Return the calls, or none if the model must write them with the chat in view.

        `earlier` is the person's previous message. Raise NoSuchTarget if nothing listed is meant.
        """
        needs_a_target = bool(targets.id_parameters(self.spec))
        if (needs_a_target and not self._listed) or not fits_a_case(self.message):
            return []
        meant = await self._meant(earlier) if needs_a_target else []
        if needs_a_target and not meant:
            raise NoSuchTarget
        if has_context:
            return []
        return [(self.spec.alias, arguments) for arguments in await self._arguments_for(meant)]

    @cached_property
    def _parameter(self) -> str:
        """The parameter that takes a target's id. It is empty unless the tool has exactly one."""
        parameters = targets.id_parameters(self.spec)
        return parameters[0] if len(parameters) == 1 else ""

    @cached_property
    def _listed(self) -> list[Target]:
        return targets.targets_in(self.listing, self._parameter) if self._parameter else []

    @property
    def _takes_an_item(self) -> bool:
        """Whether the tool may be called twice for one target. One that only switches is not."""
        required = self.spec.declaration["function"]["parameters"]["required"]
        fields = [self.spec.parameters[name] for name in required if name != self._parameter]
        return any(field.get("type") != "boolean" and "enum" not in field for field in fields)

    async def _meant(self, earlier: str) -> list[Target]:
        message, listed = self.message, self._listed
        if (meant := targets.plainly_meant(message, listed, self._parameter)) is not None:
            return meant
        if earlier and (extracting.points_elsewhere(message) or cues.only_goes_on(message)):
            return listed  # The model will choose, with the chat in view.
        names = [*dict.fromkeys(one.name for one in listed)]
        question = filling.choosing_question(message, earlier, names)
        choice = filling.choice_in(await self.ask(question))
        if choice == filling.ALL:
            return listed
        return [one for one in listed if one.name == choice][:1]

    async def _arguments_for(self, meant: list[Target]) -> list[Json]:
        if not meant:
            return await self._fill(None, 1)
        if len(meant) == 1:
            most = cues.parts_in(self.message) if self._takes_an_item else 1
            return await self._fill(meant[0], most)
        if not targets.named_in(self.message, meant):
            return await self._same_for_all(meant)
        return [arguments for one in meant for arguments in await self._fill(one, 1)]

    async def _same_for_all(self, meant: list[Target]) -> list[Json]:
        """Ask once for the arguments, and leave out the targets that are so already."""
        parameter, answers = self._parameter, await self._fill(meant[0], 1)
        if not answers:
            return []
        changing = [one for one in meant if not one.has(answers[0], parameter)]
        return [answers[0] | {parameter: one.id} for one in changing or meant[:1]]

    async def _fill(self, target: Target | None, most: int) -> list[Json]:
        known = orjson.dumps(target.entry).decode() if target else one_line(self.listing)
        schema = filling.schema_for(self.spec, self._parameter, [target] if target else [])
        most = min(most, MAX_CALLS)
        question = filling.filling_question(self.message, self.spec, known, schema, most)
        return filling.arguments_in(await self.ask(question), self.message)
