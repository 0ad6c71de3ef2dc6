"""Agents: roles kept as Markdown files with YAML front matter."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pydantic

from freehold import front_matter
from freehold.errors import Invalid, describe
from freehold.home import read_text
from freehold.labels import DataClass
from freehold.needs import Needs

SUPERVISOR, TRIAGER, INVESTIGATOR = "supervisor", "triager", "investigator"
BUILT_IN_FOLDER = Path(__file__).parent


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


def paths_of(home: Path) -> dict[str, Path]:
    """Return each agent's file. The operator's files replace built-in ones of the same name."""
    paths = [*sorted(BUILT_IN_FOLDER.glob("*.md")), *sorted(home.glob("agents/[!.]*.md"))]
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem != SUPERVISOR)}


def load_agents(
    home: Path, known_tools: Collection[str], servers: Collection[str] = ()
) -> dict[str, Agent]:
    agents = {
        name: parse(name, read_text(path), str(path), known_tools, servers)
        for name, path in paths_of(home).items()
    }
    check_handovers(agents)
    return agents


def rules_of(agents: Mapping[str, Agent]) -> dict[str, str]:
    return {name: agent.rules for name, agent in agents.items()}


def check_handovers(agents: Mapping[str, Agent]) -> None:
    for agent in agents.values():
        for name in agent.hands_to:
            if name not in agents or agents[name].output or name == TRIAGER:
                raise Invalid(f"{agent.name}.md: hands_to: no agent {name} can take work.")


def parse(
    name: str, text: str, where: str, known_tools: Collection[str], servers: Collection[str]
) -> Agent:
    fields, instructions = front_matter.parse_strictly(text, where)
    if "output" in fields:
        fields["listed"] = False
    try:
        agent = Agent.model_validate(fields | {"name": name, "instructions": instructions})
    except pydantic.ValidationError as error:
        raise Invalid(f"{where}: {describe(error.errors())}.") from error
    if "*" in agent.tools:  # It stands for the built-in tools that the file does not name.
        others = [tool for tool in known_tools if tool not in (*agent.tools, *agent.more_tools)]
        named = [tool for tool in agent.tools if tool != "*"]
        agent = agent.model_copy(update={"tools": named + others})
    known = [*known_tools, *(f"{server}__*" for server in (*servers, "*"))]
    for key, among in (("tools", known), ("more_tools", known_tools)):
        for tool in getattr(agent, key):
            if (f"{tool.partition('__')[0]}__*" if "__" in tool else tool) not in among:
                raise Invalid(
                    f"{where}: {key}: there is no {tool}. The tools are {', '.join(among)}."
                )
    return agent
