"""The agents in force, which an admin can change while Freehold runs."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from freehold.agents import (
    BUILT_IN_FOLDER,
    INVESTIGATOR,
    SUPERVISOR,
    TRIAGER,
    Agent,
    check_handovers,
    load_agents,
    parse,
    paths_of,
)
from freehold.errors import Conflict, Invalid, NotFound
from freehold.home import read_text, write_atomically

NAME = r"[a-z0-9][a-z0-9_-]{0,63}"


class Roster(Mapping[str, Agent]):
    def __init__(
        self, home: Path, tools: Collection[str], servers: Collection[str], named: Mapping[str, str]
    ) -> None:
        """`named` has the agents that the settings rely on, by the key that names each."""
        self._home = home
        self._known = tools, servers
        self._named = {**{n: n for n in (SUPERVISOR, TRIAGER, INVESTIGATOR)}, **named}
        self._agents = self.on_disk()

    def on_disk(self) -> dict[str, Agent]:
        return self._checked(load_agents(self._home, *self._known))

    def __getitem__(self, name: str) -> Agent:
        return self._agents[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._agents)

    def __len__(self) -> int:
        return len(self._agents)

    def is_built_in(self, name: str) -> bool:
        return (BUILT_IN_FOLDER / f"{name}.md").exists()

    def has_own_file(self, name: str) -> bool:
        return self._path(name).exists()

    def reserves_name(self, name: str) -> bool:
        """Return whether no model may take this name. Most built-in agents give way to one."""
        return name == SUPERVISOR or (name in self and self.has_own_file(name))

    def text_of(self, name: str) -> str | None:
        return read_text(path) if (path := paths_of(self._home).get(name)) else None

    def draft(self, name: str, text: str | None, base: str | None) -> dict[str, Agent]:
        """Return the agents as they would be after an edit of the text whose digest is `base`."""
        if name not in self and not re.fullmatch(NAME, name):
            raise Invalid("An agent's name has up to 64 small letters, digits, - and _.")
        if text is None and not self.has_own_file(name):
            raise NotFound("There is no such file. A built-in agent cannot be deleted.")
        if text is not None:
            old = self.text_of(name)
            if base != (old and digest_of(old)):
                raise Conflict(
                    "That agent exists, or has changed since you opened it. Open it again."
                )
        return self.with_file(name, text)

    def with_file(self, name: str, text: str | None) -> dict[str, Agent]:
        if text is None and self.is_built_in(name):
            text = read_text(BUILT_IN_FOLDER / f"{name}.md")
        if text is None:
            return self._checked({n: agent for n, agent in self.items() if n != name})
        return self._checked({**self, name: parse(name, text, f"{name}.md", *self._known)})

    def save(self, name: str, text: str | None) -> None:
        if text is None:
            self._path(name).unlink()
        else:
            self._path(name).parent.mkdir(exist_ok=True)
            write_atomically(self._path(name).resolve(), text.encode())

    def adopt(self, agents: dict[str, Agent]) -> None:
        self._agents = agents

    def _path(self, name: str) -> Path:
        return self._home / "agents" / f"{name}.md"

    def _checked(self, agents: dict[str, Agent]) -> dict[str, Agent]:
        check_handovers(agents)
        for key, name in self._named.items():
            if name not in agents or agents[name].output:
                raise Invalid(f"{key} needs an agent {name} that can take work.")
        return agents


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
