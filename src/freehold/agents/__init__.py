"""Agents: roles kept as Markdown files with YAML front matter."""

from collections.abc import Collection
from pathlib import Path

import frontmatter
import yaml
from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from freehold.errors import FreeholdError, describe
from freehold.home import read_text

SUPERVISOR = "supervisor"


class Agent(BaseModel, frozen=True, extra="forbid", strict=True):
    name: str
    instructions: str
    description: str = ""
    tools: list[str] = []
    max_steps: PositiveInt = 50
    max_minutes: PositiveFloat = 120


def load_agents(home: Path, known_tools: Collection[str]) -> dict[str, Agent]:
    """The built-in agents, then the operator's, which replace those of the same name."""
    paths = [*Path(__file__).parent.glob("*.md"), *sorted(home.glob("agents/[!.]*.md"))]
    return {path.stem: _load(path, known_tools) for path in paths}


def _load(path: Path, known_tools: Collection[str]) -> Agent:
    try:
        fields, instructions = frontmatter.parse(read_text(path))
        if instructions.startswith("---"):
            raise FreeholdError(f"{path}: the front matter has no closing --- line.")
        agent = Agent.model_validate(fields | {"name": path.stem, "instructions": instructions})
    except ValidationError as error:
        raise FreeholdError(f"{path}: {describe(error.errors())}.") from error
    except (yaml.YAMLError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise FreeholdError(f"{path}: the front matter is not valid YAML: {reason}") from error
    if missing := [name for name in agent.tools if name not in known_tools]:
        raise FreeholdError(
            f"{path}: tools: there is no {missing[0]}. The tools are {', '.join(known_tools)}."
        )
    return agent
