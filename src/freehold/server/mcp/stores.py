"""The tools at `/mcp` for knowledge and memory."""

from typing import Annotated

from pydantic import Field

from freehold.app import App
from freehold.knowledge.knowledge import Found
from freehold.memory.packs import Pack
from freehold.memory.records import Fact, Memory, Relation
from freehold.runs.decisions import Principal
from freehold.server.api.library.memories import NewMemory, PackInput, add_memory, get_pack
from freehold.server.mcp.tool import McpTool
from freehold.store.schema import Page


class SearchKnowledge(McpTool):
    """Search the owner's documents, for the best passage of each."""

    scope = "knowledge"
    reads = True

    query: Annotated[str, Field(max_length=4000)]
    limit: Annotated[int, Field(ge=1, le=50)] = 5

    async def run(self, app: App, person: Principal) -> Page[Found]:
        return Page[Found](items=await app.knowledge.search(person.reader, self.query, self.limit))


class Recall(McpTool, PackInput):
    """Get a context pack from the owner's memory: by `query`, by a walk along the relations of an
    `entity`, or both. The owner sees your `purpose`. Passages outrank memories."""

    scope = "memory"
    reads = True

    async def run(self, app: App, person: Principal) -> Pack:
        return await get_pack(self, person, app)


class ProposeMemory(McpTool):
    """Propose a fact, with any relations that it states. It counts once the owner approves it."""

    scope = "memory"

    text: Fact
    relations: Annotated[list[Relation], Field(max_length=20)] = Field([])

    async def run(self, app: App, person: Principal) -> Memory:
        return await add_memory(NewMemory(**dict(self), source="/mcp"), person, app)


TOOLS: dict[str, type[McpTool]] = {
    "search_knowledge": SearchKnowledge,
    "recall": Recall,
    "propose_memory": ProposeMemory,
}
