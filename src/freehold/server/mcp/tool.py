"""A tool at `/mcp`. Fields are the arguments, and the docstring is what the caller reads."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import BaseModel

from freehold.app import App
from freehold.runs.decisions import Principal


class McpTool(BaseModel, extra="forbid"):
    #: The scope that the caller's key needs.
    scope: ClassVar[str] = "tasks"
    reads: ClassVar[bool] = False

    @abstractmethod
    async def run(self, app: App, person: Principal) -> BaseModel: ...
