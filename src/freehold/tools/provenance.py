"""Where the values in a call came from: the owner, a tool server, or the model."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from freehold.ledger.events import (
    OWNERS_ORIGINS,
    Body,
    CallFinished,
    CallJudged,
    DecisionSettled,
    Json,
    RunStarted,
    RunSteered,
)
from freehold.tools.tool import Spec, ToolCall

#: The events that `Provenance` reads.
TELLING = (RunStarted, RunSteered, DecisionSettled, CallJudged, CallFinished)
#: In `domains`, for a destination that is not one plain address.
NO_DOMAIN = "?"

#: Built-in tools whose results the model cannot have written itself, as it can a file or a command.
_FROM_OUTSIDE = ("fetch", "web_search", "browser", "search")
_MAX_PLACES = 1000
_OPENING, _CLOSING = "([{<\"'“‘«*`$€£#", ")]}>\"'”’»*`.,;:!?%"  # noqa: RUF001
_UNSPACED = "\u2e80"  # From here on are scripts that put no space around a Latin word.
# With a scheme, or a dotted name that has a path, a query or a port after it.
_URL = re.compile(r"[/\\]{2}[^\s/]|\bwww\.|^\s*[\w@:-]+(\.[\w-]+)+([/?#]|:\d)", re.IGNORECASE)
_ONE_ADDRESS = re.compile(r"(?:[^\s\"'`<>()\[\]{}|\\,;]|\(\w*\)|\[[\w:]*\])+")
_NAMES_AN_ADDRESS = re.compile("url|uri|href|link|host|domain|site|endpoint|address|target|server")
_ESCAPED = {r"\/": "/", r"\n": "\n", r"\t": "\t", r"\u0026": "&", "&amp;": "&"}
_HOST = r"[a-z0-9-]+(?:\.[a-z0-9-]+)+"
_MAIL = re.compile(rf"[\w.+'-]+@({_HOST})", re.ASCII)


class Provenance:
    """What a branch has been told, and by whom."""

    def __init__(self, bodies: Iterable[Body]) -> None:
        self.words: list[str] = []
        #: In order: a tool server's name with its result, or None with what the model wrote.
        self._texts: list[tuple[str | None, str]] = []
        #: Addresses that a built-in tool has been to.
        self._visited: set[str] = set()
        judged: dict[str, CallJudged] = {}
        for body in bodies:
            match body:
                case RunStarted(task=True, parent=None):
                    pass  # A task's objective is never the owner's own words, whoever submits it.
                case RunStarted() | RunSteered() if body.text and body.is_owners:
                    self.words.append(body.text)
                case DecisionSettled() if body.origin in OWNERS_ORIGINS:
                    self.words += leaves(body.answer if body.values is None else body.values)
                case CallJudged():
                    judged[body.call] = body
                    # An echo of it is read without its escapes, and so must this be.
                    written = " ".join(leaves(_own_part(body)))
                    self._texts += [(None, _bare(text)) for text in {written, _unescaped(written)}]
                case CallFinished() if call := judged.pop(body.call, None):
                    self._hear(call, body)

    def _hear(self, call: CallJudged, result: CallFinished) -> None:
        if server := (call.facts or {}).get("server") or (call.tool in _FROM_OUTSIDE and call.tool):
            self._texts.append((server, _unescaped(result.text)))
        if call.tool in _FROM_OUTSIDE and result.status == "ok":
            self._visited |= {*leaves(call.arguments.get("url"))}

    def typed(self, value: str) -> bool:
        return any(_stands_in(value, text) for text in self.words)

    def supplied(self, value: str, by: str | None = None) -> bool:
        """A server may echo what it was sent, so what the model wrote first is the model's."""
        bare = _bare(value)
        for server, text in self._texts:
            # A short value, such as an id, turns up in the model's words by chance.
            if server is None and (bare in text if len(bare) > 8 else bare == text):
                return False
            whole = value in text and re.search(rf"(?<![\w@]){re.escape(value)}(?![\w@%=&])", text)
            if server and by in (None, server) and whole:
                return True
        return False

    def _gave(self, address: str) -> bool:
        """Alone. With the words that stood after it, it would carry those to its host."""
        if self.typed(address):
            return len(address.split()) == 1
        return bool(_ONE_ADDRESS.fullmatch(address)) and self.supplied(address)

    def facts(self, spec: Spec, use: ToolCall) -> Json:
        """The part of a proposal that says where its arguments came from, and where they go."""
        typed, composed, addresses = [], [], []
        for name, value in use.arguments.items():
            known = spec.parameters.get(name)
            # The name of an argument that the tool never offered can carry data too.
            values = [*leaves(value, known), *([name] if known is None else [])]
            others = [text for text in values if not self.typed(text)]
            if values and not others:
                typed.append(name)
            if not spec.server:
                if name in use.visits:
                    others = [t for t in values if t not in self._visited and not self._gave(t)]
                    addresses += [name] * bool(others)
                composed += [name] * bool(others and name in use.sends)
                continue
            offered = [*leaves([(known or {}).get(key) for key in ("enum", "default")])]
            others = [text for text in others if text not in offered]
            if not all(self.supplied(text, spec.server) for text in others):
                composed.append(name)
            visited = (
                t for t in values if spec.may_fetch and t not in offered and _is_address(name, t)
            )
            if not all(map(self._gave, visited)):
                addresses.append(name)
        destinations = [*use.destinations]
        places = [[*leaves(use.arguments.get(name))] or [""] for name in destinations]
        return {
            "typed": sorted(typed),
            "composed": sorted(composed),
            "composed_addresses": sorted(addresses),
            "destinations": sorted(destinations),
            "domains": sorted({_domain(text) for texts in places for text in texts}),
        }


def leaves(value: Any, schema: Json | None = None) -> Iterator[str]:
    """The texts and numbers in a value. With its schema, also the keys that the schema lacks."""
    match value:
        case dict():
            for key, inner in value.items():
                known = None if schema is None else schema.get("properties", {}).get(key, {})
                yield from [key] if schema is not None and not known else []
                yield from leaves(inner, known)
        case list():
            for inner in value:
                yield from leaves(inner, schema and schema.get("items", {}))
        case str() if value:
            yield value
        case int() | float() if not isinstance(value, bool):
            yield json.dumps(value)


def _own_part(call: CallJudged) -> Json:
    """An address that the model was given does not become its own by being visited."""
    given = call.tool in _FROM_OUTSIDE and not (call.facts or {}).get("composed_addresses")
    return {name: value for name, value in call.arguments.items() if not (given and name == "url")}


def _is_address(name: str, text: str) -> bool:
    dotted = "." in text and len(text.split()) == 1 and not text.replace(".", "", 1).isdecimal()
    return bool(_URL.search(text) or (dotted and _NAMES_AN_ADDRESS.search(name.lower())))


def _bare(text: str) -> str:
    """Without what a server may tidy in an echo: case, escapes and punctuation."""
    return re.sub(r"[\W_]+", "", unquote(text).casefold())


def _unescaped(text: str) -> str:
    for escaped, plain in _ESCAPED.items():
        text = text.replace(escaped, plain)
    return text


def _stands_in(value: str, text: str) -> bool:
    """As a whole: `bob@example.co` is not in `bob@example.com`, and no more is `b@example.com`."""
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
