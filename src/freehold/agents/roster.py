"""The agents in force: the built-in ones, those from the page, and the operator's files."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from freehold.agents import INVESTIGATOR, SUPERVISOR, TRIAGER, Agent, parse
from freehold.errors import Invalid
from freehold.home import read_text
from freehold.settings import Settings

FOLDER = "agents"

_BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.md"))}
_OUT_OF_ORDER = (
    "Say only that this agent has an error, which an admin can mend under Admin, Agents."
)

Origin = Literal["built_in", "page", "file"]


class Source(NamedTuple):
    text: str
    origin: Origin
    #: What an error calls it.
    where: str


def read_files(folder: Path) -> dict[str, Source]:
    """Read the operator's agents. `folder` is the home, or its mirror."""
    paths = sorted(folder.glob(f"{FOLDER}/[!.]*.md"))
    return {path.stem: Source(read_text(path), "file", str(path)) for path in paths}


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def sources_of(files: Mapping[str, Source], settings: Settings) -> dict[str, Source]:
    """Return each agent's text. A file wins, unless the page took it over and it is unchanged."""
    imported = settings.imported_agents
    sources = {n: Source(read_text(p), "built_in", str(p)) for n, p in _BUILT_IN.items()}
    for name, entry in settings.agents.items():
        # A copy that nobody has edited goes when the operator deletes its file.
        if name in files or imported.get(name) != digest_of(entry.text):
            sources[name] = Source(entry.text, "page", f"{name}.md")
    sources |= {n: file for n, file in files.items() if imported.get(n) != digest_of(file.text)}
    return {SUPERVISOR: sources[SUPERVISOR], **sources}


class Roster(Mapping[str, Agent]):
    def __init__(
        self,
        sources: Mapping[str, Source],
        tools: Collection[str] | None,
        check_rules: Callable[[str, str], object],
    ) -> None:
        """Raise for a fault in a file. `tools` has the built-in tools, if they are known here.

        An agent from the page that has a fault can do nothing until it is mended. To leave it out
        could put a built-in one with fewer rules in its place.
        """
        self.sources = sources
        #: The faults of agents from the page.
        self.problems: dict[str, str] = {}
        self._agents: dict[str, Agent] = {}
        for name, source in sources.items():
            try:
                self._agents[name] = parse(name, source.text, source.where, tools)
                check_rules(name, self[name].rules)
                if name in (SUPERVISOR, TRIAGER, INVESTIGATOR):
                    self.require({name: name})
            except Invalid as error:
                self._disable(name, error)
        for name, agent in [*self.items()]:
            for other in agent.hands_to:
                if not self.takes_work(other) or other == TRIAGER:
                    fault = f"{name}.md: hands_to: no agent {other} can take work."
                    self._disable(name, Invalid(fault))

    def __getitem__(self, name: str) -> Agent:
        return self._agents[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._agents)

    def __len__(self) -> int:
        return len(self._agents)

    def is_built_in(self, name: str) -> bool:
        return name in _BUILT_IN

    def takes_work(self, name: str) -> bool:
        return name in self and not self[name].output

    def reserves_name(self, name: str) -> bool:
        """Return whether no model may take this name. Most built-in agents give way to one."""
        return name == SUPERVISOR or (name in self and self.sources[name].origin != "built_in")

    def faults_of(self, named: Mapping[str, str]) -> list[str]:
        """`named` has the agents that the settings rely on, by the key that names each."""
        return [
            f"{key} needs an agent {name} that can take work."
            for key, name in named.items()
            if not self.takes_work(name)
        ]

    def require(self, named: Mapping[str, str]) -> None:
        if faults := self.faults_of(named):
            raise Invalid(faults[0])

    def adopt(self, other: "Roster") -> None:
        """Become the other roster, so that whatever holds this one sees the change."""
        self.sources, self.problems, self._agents = other.sources, other.problems, other._agents

    def _disable(self, name: str, error: Invalid) -> None:
        if self.sources[name].origin != "page":
            raise error
        self.problems[name] = str(error)
        self._agents[name] = Agent(name=name, instructions=_OUT_OF_ORDER, data_class="local-only")
