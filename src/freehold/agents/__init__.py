"""Agents: roles written in Markdown, with YAML front matter."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pydantic

from freehold import front_matter
from freehold.errors import Invalid, describe
from freehold.labels import DataClass
from freehold.needs import Needs

SUPERVISOR, TRIAGER, INVESTIGATOR = "supervisor", "triager", "investigator"


class Agent(pydantic.BaseModel, frozen=True, extra="forbid", strict=True):
    name: str
    instructions: str
    description: str = ""
    tools: list[str] = []
    #: These built-in tools take no room in the prompt until the agent looks them up.
    more_tools: list[str] = []
    #: The agent may hand its work over to these agents.
    hands_to: list[str] = []
    #: Any chat with the agent has at least this data class.
    data_class: DataClass = "public"
    max_steps: pydantic.PositiveInt = 50
    max_minutes: pydantic.PositiveFloat = 120
    #: These Cedar rules narrow the central ones.
    rules: str = ""
    #: A listed agent is offered wherever an agent can be picked.
    listed: bool = True
    needs: Needs = Needs()
    #: An agent with a JSON Schema for its answer is a specialist.
    output: dict[str, Any] | None = None

    _above: Sequence["Agent"] = pydantic.PrivateAttr(())

    @pydantic.model_validator(mode="after")
    def _a_specialist_has_no_tools(self) -> "Agent":
        if self.output is not None and (
            self.tools or self.more_tools or self.output.get("type") != "object"
        ):
            raise ValueError("output: a specialist has no tools, and its schema is an object's")
        return self

    def under(self, above: Sequence["Agent"]) -> "Agent":
        """Return this agent as a subagent, which may do nothing that those above it may not."""
        agent = self.model_copy()
        agent._above = above
        return agent

    def may_call(self, tool: str) -> bool:
        return all(
            tool in agent.tools
            or tool in agent.more_tools
            or any(fnmatchcase(tool, p) for p in agent.tools)
            for agent in (self, *self._above)
        )

    def may_use(self, server: str) -> bool:
        return all(
            any(fnmatchcase(server, p.partition("__")[0]) for p in agent.tools if "__" in p)
            for agent in (self, *self._above)
        )


def rules_of(agents: Mapping[str, Agent]) -> dict[str, str]:
    return {name: agent.rules for name, agent in agents.items()}


def parse(name: str, text: str, where: str, known_tools: Collection[str] | None) -> Agent:
    """Read an agent. The tools of servers are not checked here, since servers come and go."""
    fields, instructions = front_matter.parse_strictly(text, where)
    if "output" in fields:
        fields["listed"] = False
    try:
        agent = Agent.model_validate(fields | {"name": name, "instructions": instructions})
    except pydantic.ValidationError as error:
        raise Invalid(f"{where}: {describe(error.errors())}.") from error
    if known_tools is None:
        return agent
    if "*" in agent.tools:  # It stands for the built-in tools that the file does not name.
        others = [tool for tool in known_tools if tool not in (*agent.tools, *agent.more_tools)]
        named = [tool for tool in agent.tools if tool != "*"]
        agent = agent.model_copy(update={"tools": named + others})
    built_in = {"tools": [t for t in agent.tools if "__" not in t], "more_tools": agent.more_tools}
    for key, tools in built_in.items():
        if unknown := [tool for tool in tools if tool not in known_tools]:
            choices = ", ".join(known_tools)
            raise Invalid(f"{where}: {key}: there is no {unknown[0]}. The tools are {choices}.")
    return agent
