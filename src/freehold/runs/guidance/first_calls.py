"""The obvious first calls, which Freehold proposes itself so that a small model need not."""

import re
from collections.abc import Collection, Sequence

from freehold.ledger.events import Attachment, Json
from freehold.runs.guidance.sorting import Kind
from freehold.search.terms import query_terms, terms_of
from freehold.tools.files import ReadFile
from freehold.tools.finding import ranked
from freehold.tools.research import Fetch, WebSearch
from freehold.tools.stores import Search
from freehold.tools.tool import Place, Spec
from freehold.tools.toolbox import Kit

FirstCall = tuple[str, Json]

_MAX_FILES, _MAX_PAGES = 3, 2
_QUERY_CHARACTERS = 400
_ADDRESS = re.compile(r"\b(?:https?://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)']")
#: How close in meaning a passage must be to be read unasked, if it shares few words.
_CLOSE = 0.45
_SEARCH_SECONDS = 3


async def first_calls(
    place: Place, kit: Kit, message: str, kinds: Collection[Kind], attached: Sequence[Attachment]
) -> list[FirstCall]:
    query = " ".join(_ADDRESS.sub("", message).split())[:_QUERY_CHARACTERS]
    calls: list[FirstCall] = []
    if kit.can_use(ReadFile.name):
        for file in attached[:_MAX_FILES]:
            # The words to find are read twice, so they are given only where they may be needed.
            find = {"find": query} if file.size > place.room * 2 else {}
            calls.append((ReadFile.name, {"path": file.path} | find))
    # An address in a reminder, or in something to remember, is not there to be visited.
    only_kept = bool(kinds) and {*kinds} <= {Kind.REMINDER, Kind.REMEMBER}
    if kit.can_use(Fetch.name) and not only_kept and place.labels.data_class != "local-only":
        addresses = list(dict.fromkeys(_ADDRESS.findall(message[:20_000])))
        calls += [(Fetch.name, {"url": url, "find": query}) for url in addresses[:_MAX_PAGES]]
    if calls or not query:
        return calls
    if kit.can_use(Search.name) and await _documents_bear_on(place, query, kinds):
        return [(Search.name, {"query": query})]
    return []


def lookup_for(picked: Spec, readers: Sequence[Spec]) -> Spec | None:
    """Return the tool that lists the ids which a server's tool takes, if it seems to have one."""
    schema = picked.declaration["function"]["parameters"]
    names = [
        name
        for name in schema["required"]
        if "enum" not in picked.parameters[name]
        and re.search(r"(?:^|_)(?:id|name|entity|device|room|list)s?$|[a-z]Id$", name)
    ]
    listing = [spec for spec in readers if spec.server == picked.server and takes_nothing(spec)]
    if not names or not listing:
        return None
    words = " ".join([picked.name.partition("__")[2], *names]).replace("_", " ")
    described = " ".join(picked.parameters[name].get("description", "") for name in names)
    return next(iter(ranked(listing, f"{words} {described}")), listing[0])


def takes_nothing(spec: Spec) -> bool:
    return not spec.declaration["function"]["parameters"]["required"]


def wants_the_web(kit: Kit, message: str, kinds: Collection[Kind]) -> bool:
    return Kind.WEB in kinds and not _ADDRESS.search(message) and kit.can_use(WebSearch.name)


async def _documents_bear_on(place: Place, query: str, kinds: Collection[Kind]) -> bool:
    """Nothing that this finds reaches the model. It only decides whether to propose a search."""
    if kinds and {*kinds} <= {Kind.REMINDER, Kind.REMEMBER, Kind.ACTION}:
        return False
    found = await place.stores.knowledge.search(
        place.reader, query, 1, rerank=False, patience=_SEARCH_SECONDS
    )
    if not found:
        return False
    asked = {*query_terms(query)}
    shared = len(asked & {*terms_of(f"{found[0].title} {found[0].text}")})
    if Kind.PERSONAL in kinds:
        return shared > 0 or found[0].closeness >= _CLOSE / 2
    return found[0].closeness >= _CLOSE or shared >= max(2, len(asked) / 2)
