"""The tools and tool servers that rules name."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from freehold.policy.rules import Rule


@dataclass(frozen=True)
class Mention:
    #: Where a person can find the name, such as a file and a line.
    place: str
    name: str
    kind: Literal["Tool", "Server"] = "Tool"
    #: A call can use the simplified name that models are given. A rule cannot.
    is_a_call: bool = False


def mentions_in(rules: Iterable[Rule]) -> list[Mention]:
    found = (
        Mention(rule.place_of(f'"{name}"'), name, kind)
        for rule in rules
        for kind, name in _entities([rule.tree["resource"], rule.tree["conditions"]])
    )
    return list(dict.fromkeys(found))


def _entities(node: Any) -> Iterator[tuple[Any, str]]:
    match node:
        case {"type": "Tool" | "Server" as kind, "id": str(name)}:
            yield kind, name
        case dict():
            yield from _entities(list(node.values()))
        case list():
            for inner in node:
                yield from _entities(inner)
