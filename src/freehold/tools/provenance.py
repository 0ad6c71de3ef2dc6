"""Where the values in a call came from: the owner, a tool server, or the model."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, assert_never
from urllib.parse import unquote, urlsplit

from freehold.ledger import events as e
from freehold.tools.tool import Spec, ToolCall

#: The events that `Provenance` reads.
PROVENANCE_EVENTS = (e.RunStarted, e.RunSteered, e.DecisionSettled, e.CallJudged, e.CallFinished)
#: In `domains`, for a destination that is not one plain address.
NO_DOMAIN = "?"

#: Built-in tools whose results the model cannot have written itself, as it can a file or a command.
_FROM_OUTSIDE = ("fetch", "web_search", "browser", "search")
_MAX_PLACES = 1000
_OPENING, _CLOSING = "([{<\"'“‘«*`$€£#", ")]}>\"'”’»*`.,;:!?%"  # noqa: RUF001
_UNSPACED = "\u2e80"  # From here on are scripts that put no space around a Latin word.
# An address has a scheme, or is a dotted name followed by a path, a query or a port.
_URL = re.compile(r"[/\\]{2}[^\s/]|\bwww\.|^\s*[\w@:-]+(\.[\w-]+)+([/?#]|:\d)", re.IGNORECASE)
_ONE_ADDRESS = re.compile(r"(?:[^\s\"'`<>()\[\]{}|\\,;]|\(\w*\)|\[[\w:]*\])+")
_NAMES_AN_ADDRESS = re.compile("url|uri|href|link|host|domain|site|endpoint|address|target|server")
_ESCAPED = {r"\/": "/", r"\n": "\n", r"\t": "\t", r"\u0026": "&", "&amp;": "&"}
_HOST = r"[a-z0-9-]+(?:\.[a-z0-9-]+)+"
_MAIL = re.compile(rf"[\w.+'-]+@({_HOST})", re.ASCII)


class Provenance:
    """The texts of a branch, each with its source: the owner, a tool or the model."""

    def __init__(self, bodies: Iterable[e.Body]) -> None:
        self.words: list[str] = []
        #: In order: a tool server's name with its result, or None with what the model wrote.
        self._texts: list[tuple[str | None, str]] = []
        #: Addresses that a built-in tool has been to.
        self._visited: set[str] = set()
        judged: dict[str, e.CallJudged] = {}
        for body in bodies:
            match body:
                case e.RunStarted(task=True, parent=None):
                    pass  # A task's objective is never the owner's own words, whoever submits it.
                case e.RunStarted() | e.RunSteered() if body.text and body.is_from_owner:
                    self.words.append(body.text)
                case e.DecisionSettled() if body.origin in e.OWNERS_ORIGINS:
                    self.words += leaves(body.answer if body.values is None else body.values)
                case e.CallJudged():
                    judged[body.call] = body
                    # Results are compared without their escapes, so this must be too.
                    written = " ".join(leaves(_own_part(body)))
                    self._texts += [(None, _bare(text)) for text in {written, _unescaped(written)}]
                case e.CallFinished() if call := judged.pop(body.call, None):
                    self._add_result(call, body)
                case _ if not isinstance(body, e.KnownEvent):
                    assert_never(body)

    def _add_result(self, call: e.CallJudged, result: e.CallFinished) -> None:
        server = (call.facts or {}).get("server")
        if server or call.tool in _FROM_OUTSIDE:
            self._texts.append((server or call.tool, _unescaped(result.text)))
        if call.tool in _FROM_OUTSIDE and result.status == "ok":
            self._visited |= {*leaves(call.arguments.get("url"))}

    def typed(self, value: str) -> bool:
        return any(_occurs_whole(value, text) for text in self.words)

    def supplied(self, value: str, by: str | None = None) -> bool:
        """Return whether a tool supplied the value, other than by echoing the model's words."""
        bare = _bare(value)
        for server, text in self._texts:
            # A short value, such as an id, turns up in the model's words by chance.
            if server is None and (bare in text if len(bare) > 8 else bare == text):
                return False
            whole = value in text and re.search(rf"(?<![\w@]){re.escape(value)}(?![\w@%=&])", text)
            if server and by in (None, server) and whole:
                return True
        return False

    def _was_given(self, address: str) -> bool:
        """Return whether the owner or a tool gave this address, with no other words attached."""
        if self.typed(address):
            return len(address.split()) == 1
        return bool(_ONE_ADDRESS.fullmatch(address)) and self.supplied(address)

    def facts(self, spec: Spec, call: ToolCall) -> e.Json:
        """Return the facts for policy on where a call's arguments came from and where they go."""
        typed, composed, addresses = [], [], []
        for name, value in call.arguments.items():
            known = spec.parameters.get(name)
            # The name of an argument that the tool never offered can carry data too.
            values = [*leaves(value, known), *([name] if known is None else [])]
            others = [text for text in values if not self.typed(text)]
            if values and not others:
                typed.append(name)
            if not spec.server:
                if name in call.visits:
                    unvisited = (text for text in values if text not in self._visited)
                    others = [text for text in unvisited if not self._was_given(text)]
                    if others:
                        addresses.append(name)
                if others and name in call.sends:
                    composed.append(name)
                continue
            offered = [*leaves([(known or {}).get(key) for key in ("enum", "default")])]
            others = [text for text in others if text not in offered]
            if not all(self.supplied(text, spec.server) for text in others):
                composed.append(name)
            visited = (text for text in values if text not in offered and _is_address(name, text))
            if spec.may_fetch and not all(map(self._was_given, visited)):
                addresses.append(name)
        destinations = [*call.destinations]
        places = [[*leaves(call.arguments.get(name))] or [""] for name in destinations]
        return {
            "typed": sorted(typed),
            "composed": sorted(composed),
            "composed_addresses": sorted(addresses),
            "destinations": sorted(destinations),
            "domains": sorted({_domain(text) for texts in places for text in texts}),
        }


def leaves(value: Any, schema: e.Json | None = None) -> Iterator[str]:
    """Yield the texts and numbers in a value. With a schema, also yield the keys that it lacks."""
    match value:
        case dict():
            for key, inner in value.items():
                known = None if schema is None else schema.get("properties", {}).get(key, {})
                if schema is not None and not known:
                    yield key
                yield from leaves(inner, known)
        case list():
            for inner in value:
                yield from leaves(inner, schema and schema.get("items", {}))
        case str() if value:
            yield value
        case int() | float() if not isinstance(value, bool):
            yield json.dumps(value)


def _own_part(call: e.CallJudged) -> e.Json:
    """Return the arguments that the model wrote itself, which omits an address it was given."""
    given = call.tool in _FROM_OUTSIDE and not (call.facts or {}).get("composed_addresses")
    return {name: value for name, value in call.arguments.items() if not (given and name == "url")}


def _is_address(name: str, text: str) -> bool:
    dotted = "." in text and len(text.split()) == 1 and not text.replace(".", "", 1).isdecimal()
    return bool(_URL.search(text) or (dotted and _NAMES_AN_ADDRESS.search(name.lower())))


def _bare(text: str) -> str:
    """Return the text without what a server may change in an echo: case, escapes, punctuation."""
    return re.sub(r"[\W_]+", "", unquote(text).casefold())


def _unescaped(text: str) -> str:
    for escaped, plain in _ESCAPED.items():
        text = text.replace(escaped, plain)
    return text


def _occurs_whole(value: str, text: str) -> bool:
    """Return whether the value occurs whole. `bob@example.co` is not in `bob@example.com`."""
    # A list of addresses may have no spaces.
    gaps: Sequence[str] = ',;"' if "@" in value else '"'
    at = -1
    for _ in range(_MAX_PLACES):
        if (at := text.find(value, at + 1)) < 0:
            return False
        end = at + len(value)
        before, after = text[max(0, at - 8) : at][::-1], text[end : end + 8]
        if _is_gap(before, _OPENING, gaps, value[0]) and _is_gap(after, _CLOSING, gaps, value[-1]):
            return True
    return False


def _is_gap(beside: str, punctuation: str, gaps: Sequence[str], edge: str) -> bool:
    for character in beside:
        if character.isspace() or character in gaps or character >= _UNSPACED > edge:
            return True
        if character not in punctuation:
            return False
    return True


def _domain(text: str) -> str:
    if mail := _MAIL.fullmatch(text := text.lower()):
        return mail[1]
    with suppress(ValueError):
        url = urlsplit(text if "//" in text else f"//{text}")
        if text.isprintable() and (host := re.fullmatch(rf"({_HOST})(:\d+)?", url.netloc)):
            return host[1] if " " not in text and "@" not in text else NO_DOMAIN
    return NO_DOMAIN
