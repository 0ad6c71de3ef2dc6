"""The obvious first calls, which Freehold proposes itself so that a small model need not."""

import math
import re
from collections.abc import Collection, Sequence

from freehold.ledger.events import Json
from freehold.search.relevance import has_most_words
from freehold.tools.builtin.read_file import ReadFile
from freehold.tools.builtin.research import Fetch, WebSearch
from freehold.tools.builtin.stores import Search
from freehold.tools.finding import ranked
from freehold.tools.tool import Spec, ToolContext
from freehold.tools.toolbox import RunTools
from freehold.worker.guidance import cues
from freehold.worker.guidance.chat_files import ChatFiles
from freehold.worker.guidance.kinds import CHANGING, Kind
from freehold.worker.guidance.targets import id_parameters

FirstCall = tuple[str, Json]

_MAX_FILES, _MAX_PAGES = 3, 2
_QUERY_CHARACTERS = 400
_ADDRESS = re.compile(r"\b(?:https?://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)']")
#: A visit to such an address may use it up, or confirm something.
_ONE_TIME = re.compile(r"[?&](?:token|code|key|otp)=|/(?:confirm|verify|unsubscribe|reset)\b", re.I)
#: How close in meaning a passage must be to be read unasked, if it shares few words.
_CLOSE = 0.4
_SEARCH_SECONDS = 3


async def first_calls(
    tools: RunTools, files: ChatFiles, kinds: Collection[Kind]
) -> list[FirstCall]:
    context, message = files.context, files.message
    query = " ".join(_ADDRESS.sub("", message).split())[:_QUERY_CHARACTERS]
    calls: list[FirstCall] = []
    if tools.can_use(ReadFile.name):
        sizes = {file.path: file.size for file in files.prompt.attachments}
        needs_files = not {*kinds}.isdisjoint((Kind.EDIT, Kind.CALCULATION, Kind.QUESTION))
        paths = dict.fromkeys([*sizes, *files.meant]) if needs_files else sizes
        for path in list(filter(files.is_untouched, paths))[:_MAX_FILES]:
            # The words to find are read twice, so they are given only where they may be needed.
            find = {"find": query} if sizes.get(path, math.inf) > context.room * 2 else {}
            calls.append((ReadFile.name, {"path": path} | find))
    if tools.can_use(Fetch.name) and context.labels.data_class != "local-only":
        calls += [(Fetch.name, {"url": url, "find": query}) for url in _to_visit(message, kinds)]
    if calls or not query:
        return calls
    if tools.can_use(Search.name) and await _documents_bear_on(context, query, kinds):
        return [(Search.name, {"query": query})]
    return []


def _to_visit(message: str, kinds: Collection[Kind]) -> list[str]:
    """Return the addresses to fetch. Those that are only to be kept, or are doubted, are not."""
    is_only_kept = bool(kinds) and {*kinds} <= CHANGING - {Kind.CREATE}
    if is_only_kept or cues.distrusts_its_links(message):
        return []
    addresses = dict.fromkeys(_ADDRESS.findall(message[:20_000]))
    return [url for url in addresses if not _ONE_TIME.search(url)][:_MAX_PAGES]


def lookup_for(picked: Spec, readers: Sequence[Spec]) -> Spec | None:
    """Return the tool that lists the ids that a server's tool takes, or reads the value it sets."""
    schema = picked.declaration["function"]["parameters"]
    names = id_parameters(picked)
    listing = [spec for spec in readers if spec.server == picked.server and takes_nothing(spec)]
    if not listing:
        return None
    if not names:
        # "Two more" can be worked out only from the present value.
        kinds = [picked.parameters[name].get("type") for name in schema["required"]]
        alike = [spec for spec in listing if _subject(spec) == _subject(picked)]
        return alike[0] if alike and ("number" in kinds or "integer" in kinds) else None
    words = " ".join([picked.name.partition("__")[2], *names]).replace("_", " ")
    described = " ".join(picked.parameters[name].get("description", "") for name in names)
    return next(iter(ranked(listing, f"{words} {described}")), listing[0])


def _subject(spec: Spec) -> list[str]:
    """Return the words of a tool's name without its verb."""
    return re.findall(r"[a-z]+", spec.name.partition("__")[2], re.IGNORECASE)[1:]


def takes_nothing(spec: Spec) -> bool:
    return not spec.declaration["function"]["parameters"]["required"]


def wants_the_web(tools: RunTools, message: str, kinds: Collection[Kind]) -> bool:
    return Kind.WEB in kinds and not _ADDRESS.search(message) and tools.can_use(WebSearch.name)


async def _documents_bear_on(context: ToolContext, query: str, kinds: Collection[Kind]) -> bool:
    """Return whether to propose a search. Nothing that is found here reaches the model."""
    if kinds and {*kinds} <= {Kind.REMINDER, Kind.REMEMBER, Kind.ACTION}:
        return False
    found = await context.services.knowledge.search(
        context.reader, query, 1, rerank=False, patience=_SEARCH_SECONDS
    )
    if not found:
        return False
    if Kind.PERSONAL in kinds or found[0].closeness >= _CLOSE:
        return True
    return has_most_words(f"{found[0].title} {found[0].text}", query)
