"""The base of the integrations: tool servers whose tools are Freehold's own code."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

from freehold.accounts.people import Account
from freehold.ledger.events import Effect, Json
from freehold.settings.servers import ServiceSettings
from freehold.tools.servers.definitions import ToolDefinition
from freehold.tools.servers.server import Server, ServerCall
from freehold.tools.tool import Arguments, Result, Spec, ToolCall, ToolContext


class Action(Arguments):
    """One tool of an integration. Fields are the arguments, and the model reads the docstring."""

    tool: ClassVar[str]
    effect: ClassVar[Effect] = "outward"
    #: The arguments that say where its effect lands.
    destinations: ClassVar[Sequence[str] | None] = None

    @classmethod
    def definition(cls) -> ToolDefinition:
        schema = cls.model_json_schema()
        return ToolDefinition(cls.tool, " ".join(schema.pop("description").split()), schema)


A = TypeVar("A", bound=Action)


class Integration(Server, Generic[A]):
    kind = "services"
    settings: ServiceSettings
    actions: Sequence[type[A]]

    @abstractmethod
    async def perform(self, action: A, owner: Account) -> str | Result: ...

    async def list_tools(self, owner: Account) -> list[ToolDefinition]:
        return [action.definition() for action in self.actions]

    async def call(self, call: ServerCall, context: ToolContext) -> Result:
        done = await self.perform(self._named[call.tool.name].parse(call.given), context.owner)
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

    def spec_of(self, tool: ToolDefinition) -> Spec:
        def parse(arguments: Json) -> ToolCall:
            # Nobody should be asked to approve a call that will be refused.
            self._named[tool.name].parse(arguments)
            return ServerCall.parse(self, tool, arguments)

        return replace(super().spec_of(tool), parse=parse, may_fetch=False)

    @cached_property
    def _named(self) -> dict[str, type[A]]:
        return {action.tool: action for action in self.actions}
