"""The things that a server's tool can act on, such as lights or lists, and which are meant."""

import re
from contextlib import suppress
from dataclasses import dataclass

import orjson

from freehold.ledger.events import Json
from freehold.search.terms import query_terms, terms_of
from freehold.tools.tool import Spec

_NAMES_A_THING = re.compile(r"(?:^|_)(?:id|name|entity|device|room|list)s?$|[a-z]Id$")
_NAME_KEYS = ("name", "friendly_name", "title", "label")
_MAX_TARGETS = 200


@dataclass(frozen=True)
class Target:
    id: str | int
    name: str
    #: All that the server says of it.
    entry: Json

    def has(self, arguments: Json, parameter: str) -> bool:
        """Return whether it is already as the arguments of a call would make it."""
        wanted = {name: value for name, value in arguments.items() if name != parameter}
        return bool(wanted) and all(self.entry.get(name) == value for name, value in wanted.items())


def id_parameters(spec: Spec) -> list[str]:
    required = spec.declaration["function"]["parameters"]["required"]
    return [n for n in required if "enum" not in spec.parameters[n] and _NAMES_A_THING.search(n)]


def targets_in(listing: str, parameter: str) -> list[Target]:
    """Return nothing unless the listing is JSON, with a list of objects that have ids."""
    entries = None
    with suppress(orjson.JSONDecodeError):
        entries = orjson.loads(listing)
    if isinstance(entries, dict) and len(entries) == 1:
        [entries] = entries.values()
    if not isinstance(entries, list) or len(entries) > _MAX_TARGETS:
        return []
    targets = []
    for entry in entries:
        given = entry.get(parameter, entry.get("id")) if isinstance(entry, dict) else None
        if not isinstance(given, str | int) or not (
            parameter in entry or "id" in parameter.lower()
        ):
            return []
        name = next((entry[key] for key in _NAME_KEYS if isinstance(entry.get(key), str)), given)
        targets.append(Target(given, " ".join(str(name).split()), entry))
    return targets


def named_in(message: str, targets: list[Target]) -> list[Target]:
    """Return those of which the message has the whole name."""
    said = {*terms_of(message[:2000])}
    terms = [{*query_terms(target.name)} for target in targets]
    found = [
        (one, words) for one, words in zip(targets, terms, strict=True) if set() < words <= said
    ]
    # "The kitchen lamp" does not also mean the light that is only called Kitchen.
    return [one for one, words in found if not any(words < others for _, others in found)]


def holding(message: str, targets: list[Target]) -> list[Target]:
    """Return the one target that holds an item which the message names, if there is just one."""
    said, found = {*terms_of(message[:2000])}, []
    for target in targets:
        lists = [value for value in target.entry.values() if isinstance(value, list)]
        items = [item for items in lists for item in items[:_MAX_TARGETS] if isinstance(item, str)]
        if any(set() < {*query_terms(item)} <= said for item in items):
            found.append(target)
    return found if len(found) == 1 else []


def means_all(message: str, parameter: str) -> bool:
    noun = re.escape(re.sub(r"_?(?:id|name)s?$", "", parameter, flags=re.IGNORECASE))
    has_a_limit = re.search(r"\b(?:in|on|at|by) (?:the|my|our)\b|stairs\b", message)
    everything = rf"\b(?:(?:all|the|my|our) {noun}s|every {noun})\b"
    return bool(noun and not has_a_limit and re.search(everything, message, re.IGNORECASE))
