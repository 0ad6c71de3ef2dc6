"""Typed functions that another package offers through an entry point."""

import asyncio
import inspect
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import EntryPoint
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError, validate_call
from pydantic_core import to_json

from freehold.accounts.people import Account
from freehold.errors import Invalid, describe
from freehold.services import Services
from freehold.settings.servers import PackageSettings
from freehold.tools.servers.definitions import ToolDefinition, result_of
from freehold.tools.servers.server import Server, ServerCall
from freehold.tools.tool import Result, ToolContext


class PackageServer(Server):
    kind = "packages"
    settings: PackageSettings

    def __init__(self, entry: EntryPoint, settings: PackageSettings, services: Services) -> None:
        super().__init__(entry.name, settings, services)
        self._entry = entry

    @cached_property
    def _functions(self) -> dict[str, Callable[..., Any]]:
        offered = self._entry.load()
        return {f.__name__: f for f in ([offered] if callable(offered) else offered)}

    async def list_tools(self, owner: Account) -> list[ToolDefinition]:
        return await asyncio.to_thread(lambda: [*map(self._define, self._functions.values())])

    async def call(self, call: ServerCall, context: ToolContext) -> Result:
        tool = call.tool
        function = self._functions[tool.name]
        takes = inspect.signature(function).parameters
        filled = {name: value for name, value in self.settings.arguments.items() if name in takes}
        arguments = call.given | await self.reveal(context.owner, filled)
        try:
            value = await asyncio.to_thread(validate_call(function), **arguments)
            value = await value if inspect.isawaitable(value) else value
            return result_of([value if isinstance(value, str) else to_json(value).decode()])
        except ValidationError as error:
            raise Invalid(f"{tool.name}: {describe(error.errors())}.") from error
        except TimeoutError:
            raise
        except Exception as error:  # noqa: BLE001 (Another package's code can raise anything.)
            return result_of([f"{type(error).__name__}: {error}"], failed=True)

    def _define(self, function: Callable[..., Any]) -> ToolDefinition:
        adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, function))
        schema, hidden = adapter.json_schema(), self.settings.arguments
        schema["properties"] = {n: p for n, p in schema["properties"].items() if n not in hidden}
        schema["required"] = [name for name in schema.get("required", []) if name not in hidden]
        return ToolDefinition(function.__name__, inspect.getdoc(function) or "", schema)
