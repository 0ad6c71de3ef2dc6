"""Make a built-in tool from a typed function."""

import asyncio
import inspect
import logging
import re
from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, get_type_hints

from pydantic import Field, create_model
from pydantic_core import to_json

from freehold.errors import FreeholdError, Unanswered
from freehold.labels import Labels
from freehold.ledger.events import Effect, Json
from freehold.tools.servers.schemas import simplify
from freehold.tools.tool import Result, Tool, ToolContext, declare

log = logging.getLogger(__name__)


class _FunctionTool(Tool, frozen=True):
    function: ClassVar[Callable[..., Any]]
    is_online: ClassVar[bool]

    @classmethod
    def declaration(cls) -> Json:
        schema = cls.model_json_schema()
        return declare(cls.name, " ".join(schema["description"].split()), simplify(schema))

    @property
    def location(self) -> str:
        return "cloud" if self.is_online else "local"

    @property
    def destinations(self) -> Collection[str]:
        return self.arguments.keys() if self.is_online else ()

    async def labels(self, context: ToolContext) -> Labels:
        return Labels.of_untrusted(f"the result of {self.name}" if self.is_online else None)

    async def run(self, context: ToolContext) -> Result:
        function = type(self).function
        arguments = {name.removeprefix("arg_"): value for name, value in self}
        if "context" in inspect.signature(function).parameters:
            arguments["context"] = context
        try:
            if inspect.iscoroutinefunction(function):
                value = await function(**arguments)
            else:
                value = await asyncio.to_thread(function, **arguments)
            if isinstance(value, Result):
                return value
            return Result(value if isinstance(value, str) else to_json(value).decode())
        except (FreeholdError, TimeoutError):
            raise
        except Exception as error:
            # The function may have done part of its work, so its outcome is unknown.
            log.exception("The tool %s failed; see freehold.log.", self.name)
            raise Unanswered(f"{self.name} failed with {type(error).__name__}.") from error


def tool(
    *, effect: Effect, grants: Collection[str] = Tool.grants, keywords: Collection[str] = ()
) -> Callable[[Callable[..., Any]], type[Tool]]:
    """Turn a function into a tool with the function's name, docstring and parameters.

    A parameter named `context` is given the `ToolContext`. A function that uses the network must
    have the effect `outward`. `keywords` default to the words of the function's name.
    """

    def define(function: Callable[..., Any]) -> type[Tool]:
        name, hints = function.__name__, get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        if not function.__doc__ or "__" in name or parameters.keys() - hints.keys():
            raise TypeError(f"{name} needs a docstring, typed parameters and no __ in its name.")
        # The prefix lets an argument have the name of one of Tool's attributes, such as `name`.
        fields: dict[str, Any] = {
            f"arg_{key}": (
                Annotated[hints[key], Field(alias=key)],
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for key, parameter in parameters.items()
            if key != "context"
        }
        about: dict[str, Any] = {"__doc__": function.__doc__, "__module__": function.__module__}
        made: type[_FunctionTool] = create_model(name, __base__=_FunctionTool, **about, **fields)
        made.name, made.function, made.grants = name, function, frozenset(grants)
        made.declared_effect, made.is_online = effect, effect == "outward"
        made.cue = rf"\b(?:{'|'.join(map(re.escape, keywords or name.split('_')))})\b"
        return made

    return define
