"""The things that a server's tool can act on, such as lights or lists, and which are meant."""

import re
from contextlib import suppress
from dataclasses import dataclass

import orjson

from freehold.ledger.events import Json
from freehold.search.terms import query_terms, terms_of
from freehold.tools.tool import Spec
from freehold.worker.guidance import cues

_NAMES_A_THING = re.compile(r"(?:^|_)(?:id|name|entity|device|room|list)s?$|[a-z]Id$")
_CREATES = re.compile(r"__(?:create|new|make)|__add_[a-z]+$")
_EXCEPTION = re.compile(
    r"\b(?:except|but|apart from|other than|leave|keep|außer|sauf|excepto|menos|tranne)\b", re.I
)
_SPARES = re.compile(r"\b(?:except|not|leave|keep)\b", re.IGNORECASE)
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
    # The name that a tool gives to a new thing is not to be looked up.
    required = [n for n in required if n != "name" or not _CREATES.search(spec.name)]
    return [n for n in required if "enum" not in spec.parameters[n] and _NAMES_A_THING.search(n)]


def targets_in(listing: str, parameter: str) -> list[Target]:
    """Return the things in a listing, if it is JSON with a list of objects that have ids."""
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
        if not isinstance(given, str | int):
            return []
        if parameter not in entry and "id" not in parameter.lower():
            return []
        name = next((entry[key] for key in _NAME_KEYS if isinstance(entry.get(key), str)), given)
        targets.append(Target(given, " ".join(str(name).split()), entry))
    return targets


def named_in(message: str, targets: list[Target]) -> list[Target]:
    said = {*terms_of(message[:2000])}
    terms = [{*query_terms(target.name)} for target in targets]
    found = [
        (one, words) for one, words in zip(targets, terms, strict=True) if set() < words <= said
    ]
    # "The kitchen lamp" does not also mean the light that is only called Kitchen.
    return [one for one, words in found if not any(words < others for _, others in found)]


def _holding(message: str, targets: list[Target]) -> list[Target]:
    """Return the one target that holds an item which the message names, if there is just one."""
    said, found = {*terms_of(message[:2000])}, []
    for target in targets:
        lists = [value for value in target.entry.values() if isinstance(value, list)]
        items = [item for items in lists for item in items[:_MAX_TARGETS] if isinstance(item, str)]
        if any(set() < {*query_terms(item)} <= said for item in items):
            found.append(target)
    return found if len(found) == 1 else []


def plainly_meant(message: str, listed: list[Target], parameter: str) -> list[Target] | None:
    """Return the targets that the message's own words settle, or None if they settle nothing."""
    before, *after = _EXCEPTION.split(message[:2000], maxsplit=1)
    if after and (named := named_in(before, listed)):
        return named if _SPARES.search(message[len(before) :]) else named_in(message, listed)
    if after and cues.means_several(before):
        spared = named_in(after[0], listed)
        # If the one to spare is not known, it is safer to change none.
        return [one for one in listed if one not in spared] if spared else []
    if named := named_in(message, listed):
        return named if len(named) == 1 or cues.parts_in(message) > 1 else None
    noun = re.escape(re.sub(r"_?(?:id|name)s?$", "", parameter, flags=re.IGNORECASE))
    everything = rf"\b(?:(?:all|the|my|our) {noun}s|every {noun})(?: (?:on|off|now|please))*\b"
    if noun and re.search(rf"{everything}(?! \w)", message, re.IGNORECASE):
        return listed
    names_another = re.search(rf"\b(?:the|my|our) [\w'-]+ {noun}\b", message, re.IGNORECASE)
    return None if names_another else _holding(message, listed) or None
