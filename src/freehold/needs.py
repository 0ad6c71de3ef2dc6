"""What an agent or a request needs from a model. Routing chooses a model that meets it."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from freehold.errors import Invalid

CHAT = "chat"

Capability = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,63}$")]
# A counted repeat of \w would take tens of milliseconds to compile, at every start.
ToolName = Annotated[str, Field(max_length=200, pattern=r"^[\w.-]+$")]
Latency = Literal["interactive", "background"]
MemoryScope = Literal["personal", "project", "shared"]


class Needs(BaseModel, frozen=True, extra="forbid"):
    capability: Capability | None = None
    #: The smallest acceptable context window, in tokens.
    context: Annotated[int, Field(ge=0, le=1 << 30)] = 0
    latency: Latency | None = None
    location: Literal["local", "cloud"] | None = None
    #: The scopes of memory that the run may recall from. None means all of them.
    memory: Annotated[list[MemoryScope], Field(max_length=3)] | None = None
    #: The tools that the run cannot do without.
    tools: list[ToolName] = Field([], max_length=100)

    def passed_to(self, agent_needs: "Needs") -> "Needs":
        """Return another agent's needs, with this one's limits on location, latency and memory."""
        location = "local" if self.location == "local" else None
        return agent_needs | Needs(latency=self.latency, memory=self.memory, location=location)

    def __or__(self, request: "Needs") -> "Needs":
        """Combine an agent's needs with a request's. Neither can relax what the other asks."""
        scopes = [{*one.memory} for one in (self, request) if one.memory is not None]
        locations = (self.location, request.location)
        if self.capability and request.capability not in (None, self.capability):
            raise Invalid(f"needs.capability: this agent already needs {self.capability}.")
        is_background = self.latency == "background"
        return Needs(
            capability=self.capability or request.capability,
            context=max(self.context, request.context),
            latency="background" if is_background else request.latency or self.latency,
            location="local" if "local" in locations else self.location or request.location,
            memory=sorted(set.intersection(*scopes)) if scopes else None,
            tools=sorted({*self.tools, *request.tools})[:100],
        )
