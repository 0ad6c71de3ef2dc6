"""Agents: roles kept as Markdown files with YAML front matter."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import (
    BaseModel,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from freehold.agents.front_matter import front_matter
from freehold.errors import Invalid, describe
from freehold.home import read_text
from freehold.labels import DataClass
from freehold.needs import Needs

SUPERVISOR, TRIAGER, INVESTIGATOR = "supervisor", "triager", "investigator"
BUILT_IN_FOLDER = Path(__file__).parent


class Agent(BaseModel, frozen=True, extra="forbid", strict=True):
    name: str
    instructions: str
    description: str = ""
    tools: list[str] = []
    #: Built-in tools that it looks up when it needs them, and that take no room until then.
    more_tools: list[str] = []
    #: The agents to which it may hand its work.
    hands_to: list[str] = []
    #: The least class of any chat with it.
    data_class: DataClass = "public"
    max_steps: PositiveInt = 50
    max_minutes: PositiveFloat = 120
    #: Cedar rules that narrow the central ones.
    rules: str = ""
    #: It is offered wherever an agent can be picked.
    listed: bool = True
    needs: Needs = Needs()
    #: With a JSON Schema for its answer, it is a specialist.
    output: dict[str, Any] | None = None

    _above: Sequence["Agent"] = PrivateAttr(())

    @model_validator(mode="after")
    def _a_specialist_has_no_tools(self) -> "Agent":
        if self.output is not None and (
            self.tools or self.more_tools or self.output.get("type") != "object"
        ):
            raise ValueError("output: a specialist has no tools, and its schema is an object's")
        return self

    def under(self, above: Sequence["Agent"]) -> "Agent":
        """As a subagent, which may do nothing that those above it may not."""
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


def paths_of(home: Path) -> dict[str, Path]:
    """The built-in agents, then the operator's, which replace those of the same name."""
    paths = [*sorted(BUILT_IN_FOLDER.glob("*.md")), *sorted(home.glob("agents/[!.]*.md"))]
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem != SUPERVISOR)}


def load_agents(
    home: Path, known_tools: Collection[str], servers: Collection[str] = ()
) -> dict[str, Agent]:
    agents = {
        name: parse(name, read_text(path), str(path), known_tools, servers)
        for name, path in paths_of(home).items()
    }
    check_ties(agents)
    return agents


def rules_of(agents: Mapping[str, Agent]) -> dict[str, str]:
    return {name: agent.rules for name, agent in agents.items()}


def check_ties(agents: Mapping[str, Agent]) -> None:
    for agent in agents.values():
        for name in agent.hands_to:
            if name not in agents or agents[name].output or name == TRIAGER:
                raise Invalid(f"{agent.name}.md: hands_to: no agent {name} can take work.")


def parse(
    name: str, text: str, where: str, known_tools: Collection[str], servers: Collection[str]
) -> Agent:
    fields, instructions = front_matter(text, where)
    fields |= {"listed": False} if "output" in fields else {}
    try:
        agent = Agent.model_validate(fields | {"name": name, "instructions": instructions})
    except ValidationError as error:
        raise Invalid(f"{where}: {describe(error.errors())}.") from error
    if "*" in agent.tools:  # It stands for the built-in tools that the file does not name.
        others = [tool for tool in known_tools if tool not in (*agent.tools, *agent.more_tools)]
        named = [tool for tool in agent.tools if tool != "*"]
        agent = agent.model_copy(update={"tools": named + others})
    known = [*known_tools, *(f"{server}__*" for server in (*servers, "*"))]
    for key, among in (("tools", known), ("more_tools", known_tools)):
        for tool in getattr(agent, key):
            if ("{}__*".format(tool.partition("__")[0]) if "__" in tool else tool) not in among:
                raise Invalid(
                    f"{where}: {key}: there is no {tool}. The tools are {', '.join(among)}."
                )
    return agent
