"""Agents: roles kept as Markdown files with YAML front matter."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import frontmatter
import yaml
from pydantic import (
    BaseModel,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from freehold.errors import FreeholdError, describe
from freehold.home import read_text
from freehold.needs import Needs

SUPERVISOR = "supervisor"


class Agent(BaseModel, frozen=True, extra="forbid", strict=True):
    name: str
    instructions: str
    description: str = ""
    tools: list[str] = []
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
        if self.output is not None and (self.tools or self.output.get("type") != "object"):
            raise ValueError("output: a specialist has no tools, and its schema is an object's")
        return self

    def under(self, above: Sequence["Agent"]) -> "Agent":
        """As a subagent, which may do nothing that those above it may not."""
        agent = self.model_copy()
        agent._above = above
        return agent

    def may_call(self, tool: str) -> bool:
        return all(any(fnmatchcase(tool, p) for p in a.tools) for a in (self, *self._above))

    def may_use(self, server: str) -> bool:
        return all(
            any(fnmatchcase(server, p.partition("__")[0]) for p in agent.tools if "__" in p)
            for agent in (self, *self._above)
        )


def load_agents(
    home: Path, known_tools: Collection[str], servers: Collection[str] = ()
) -> dict[str, Agent]:
    """The built-in agents, then the operator's, which replace those of the same name."""
    paths = [*Path(__file__).parent.glob("*.md"), *sorted(home.glob("agents/[!.]*.md"))]
    return {path.stem: _load(path, known_tools, servers) for path in paths}


def rules_of(agents: Mapping[str, Agent]) -> dict[str, str]:
    return {name: agent.rules for name, agent in agents.items()}


def _load(path: Path, known_tools: Collection[str], servers: Collection[str]) -> Agent:
    try:
        fields, instructions = frontmatter.parse(read_text(path))
        if instructions.startswith("---"):
            raise FreeholdError(f"{path}: the front matter has no closing --- line.")
        fields |= {"listed": False} if "output" in fields else {}
        agent = Agent.model_validate(fields | {"name": path.stem, "instructions": instructions})
    except ValidationError as error:
        raise FreeholdError(f"{path}: {describe(error.errors())}.") from error
    except (yaml.YAMLError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise FreeholdError(f"{path}: the front matter is not valid YAML: {reason}") from error
    known = [*known_tools, *(f"{server}__*" for server in (*servers, "*"))]
    for name in agent.tools:
        if ("{}__*".format(name.partition("__")[0]) if "__" in name else name) not in known:
            raise FreeholdError(
                f"{path}: tools: there is no {name}. The tools are {', '.join(known)}."
            )
    return agent
