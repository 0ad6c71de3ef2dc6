"""A tool server whose tools are Freehold's own code, and so can say what they do."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, ValidationError

from freehold.accounts.people import Account
from freehold.errors import Invalid, describe
from freehold.ledger.events import Effect, Json
from freehold.settings.servers import ServiceSettings
from freehold.tools.servers.calls import Definition, ServerCall
from freehold.tools.servers.server import Server
from freehold.tools.tool import Result, Spec, ToolCall, ToolContext


class Action(BaseModel, extra="forbid"):
    """Fields are the arguments, and the docstring is what the model reads."""

    tool: ClassVar[str]
    effect: ClassVar[Effect] = "outward"
    #: The arguments that say where its effect lands.
    destinations: ClassVar[Sequence[str] | None] = None

    @classmethod
    def definition(cls) -> Definition:
        schema = cls.model_json_schema()
        return Definition(cls.tool, " ".join(schema.pop("description").split()), schema)

    @classmethod
    def parse(cls, arguments: Json) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            raise Invalid(describe(error.errors())) from error


A = TypeVar("A", bound=Action)


class Service(Server, Generic[A]):
    kind = "services"
    settings: ServiceSettings
    actions: Sequence[type[A]]

    @abstractmethod
    async def perform(self, action: A, owner: Account) -> str | Result: ...

    async def list_tools(self, owner: Account) -> list[Definition]:
        return [action.definition() for action in self.actions]

    async def call(self, use: ServerCall, context: ToolContext) -> Result:
        done = await self.perform(self._named[use.tool.name].parse(use.given), context.owner)
        return Result(done) if isinstance(done, str) else done

    async def probe(self, owner: Account) -> None:
        for action in self.actions:
            if action.effect == "read" and not action.definition().schema.get("required"):
                await self.perform(action(), owner)
                return
        await super().probe(owner)

    def effect_of(self, tool: str) -> Effect:
        action = self._named.get(tool.removeprefix(f"{self.name}__"))
        return action.effect if action else "outward"

    def destinations_of(self, tool: str) -> Sequence[str] | None:
        return self.settings.destinations.get(tool, self._named[tool].destinations)

    def spec_of(self, tool: Definition) -> Spec:
        def parse(arguments: Json) -> ToolCall:
            # Nobody should be asked to approve a call that will be refused.
            self._named[tool.name].parse(arguments)
            return ServerCall.parse(self, tool, arguments)

        return replace(super().spec_of(tool), parse=parse, may_fetch=False)

    @cached_property
    def _named(self) -> dict[str, type[A]]:
        return {action.tool: action for action in self.actions}
