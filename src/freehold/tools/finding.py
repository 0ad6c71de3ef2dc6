"""`find_tools` and `call_tool`, through which a model reaches tools outside its prompt."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from freehold.errors import Invalid, describe
from freehold.labels import Labels
from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.store.text import fold
from freehold.tools.tool import Result, Spec, Tool, ToolContext, declaration_of, declare

CALL_TOOL = "call_tool"

_MATCHES = 6
_SERVERS = " The servers: "


class FindTools(Tool, frozen=True):
    """Look up more tools, by keywords or name. An empty query lists them."""

    name = "find_tools"
    declared_effect = "read"
    grants = frozenset()
    timeout_seconds = 120

    query: str = Field("", max_length=500)

    async def labels(self, context: ToolContext) -> Labels:
        return context.finder.labels_of_search(self.query)

    async def run(self, context: ToolContext) -> Result:
        return Result(await context.finder.search(self.query, context.room))


class _Call(BaseModel, extra="forbid"):
    """Call a tool that find_tools gave you."""

    name: str
    arguments: dict[str, Any]


_CALL_DECLARATION = declaration_of(_Call, CALL_TOOL)


def declarations(built_in: Sequence[str], servers: Sequence[str]) -> list[Json]:
    """Declare both tools. No server's tools are named, so a change in those keeps the prompt."""
    find = FindTools.spec().declaration["function"]
    description = find["description"]
    description += f" There are: {', '.join(built_in)}." if built_in else ""
    description += f"{_SERVERS}{'; '.join(servers)}." if servers else ""
    return [declare(FindTools.name, description, find["parameters"]), _CALL_DECLARATION]


def servers_in(declared: Sequence[Json]) -> set[str]:
    """Return the names of the servers that a prompt's declarations tell the model of."""
    for tool in declared:
        if tool["function"]["name"] == FindTools.name:
            titles = tool["function"]["description"].partition(_SERVERS)[2]
            return {*re.findall(r"(?:^|; )([\w-]+)", titles)}
    return set()


def unwrap(name: str, arguments: Json) -> tuple[str, Json]:
    """Return the tool and the arguments inside a `call_tool`. Policy and people see only those."""
    if name != CALL_TOOL:
        return name, arguments
    try:
        inner = arguments.get("arguments", {})
        # Small models write the inner object as text.
        inner = from_json(inner, allow_inf_nan=False) if isinstance(inner, str) else inner
        call = _Call.model_validate(arguments | {"arguments": inner})
    except ValidationError as error:
        raise Invalid(f"Invalid arguments for {name}: {describe(error.errors())}.") from error
    except ValueError as error:
        raise Invalid(f"Invalid arguments for {name}: arguments: must be an object.") from error
    return call.name, call.arguments


def search(specs: Sequence[Spec], query: str, room: int) -> str:
    """Return the best matches with their schemas, or else as many tool names as fit."""
    found, matches = dict[str, str](), ranked(specs, query)
    for spec in matches[:_MATCHES]:
        line = json.dumps(spec.declaration["function"], ensure_ascii=False)
        if not found or tokens.estimate("\n".join([*found.values(), line])) <= room:
            found[spec.alias] = line
    if others := [spec.alias for spec in matches if spec.alias not in found]:
        named = tokens.head(", ".join(others) + ",", room // 4).rpartition(",")[0]
        more = f"[{len(others)} more match. Look one up by its name or by other words: {named}]"
        return "\n".join([*found.values(), more])
    if found:
        return "\n".join(found.values())
    names = tokens.head(" ".join(spec.alias for spec in specs), room // 2)
    shown = names.split() if len(names.split()) == len(specs) else names.split()[:-1]
    opening = "No tool matches. " if query.strip() else ""
    return f"{opening}{len(shown)} of {len(specs)} tools: {', '.join(shown)}"


def ranked(specs: Sequence[Spec], query: str) -> list[Spec]:
    """Return the tools that have a word of the query, the best match first."""
    wanted = _words(query)
    titles = [_words(spec.name) & wanted for spec in specs]
    texts = [_words(spec.declaration["function"]["description"]) & wanted for spec in specs]
    counts = Counter(
        word for title, text in zip(titles, texts, strict=True) for word in title | text
    )
    # A word that few tools have says more than one that most have, and more still in a name.
    weight = {word: math.log(1 + len(specs) / count) for word, count in counts.items()}
    scores = [
        sum(weight[word] for word in (*title, *title, *text)) + 1000 * (query in (s.name, s.alias))
        for s, title, text in zip(specs, titles, texts, strict=True)
    ]
    order = sorted(range(len(specs)), key=lambda n: (-scores[n], len(specs[n].name)))
    return [specs[n] for n in order if scores[n]]


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    words = re.findall(r"[\u2e80-\U0003ffff]|[^\W_\u2e80-\U0003ffff]+", fold(spaced))
    return {re.sub(r"(?<=...)(ing|ed|es|s|e)$", "", word) for word in words}
