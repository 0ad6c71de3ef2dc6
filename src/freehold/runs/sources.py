"""Which of the addresses in an answer were really read."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from pydantic import BaseModel

from freehold.ledger.events import CallFinished, CallJudged, Event, ModelReplied, PageFetched

_ADDRESS = re.compile(r"https?://(?:[^\s<>()\[\]\"`]|\([^\s()]*\))+")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


class Source(BaseModel):
    url: str
    title: str
    #: If not, the answer names it, and nothing in the run opened it.
    read: bool


def sources_of(events: Sequence[Event], answer: str) -> list[Source]:
    """For a run that searched the web or read it. `events` may include earlier runs of its chat."""
    read, opened, asked, researched = dict[str, Source](), set[str](), dict[str, str](), False
    for event in events:
        own = event.run_id == events[-1].run_id
        match body := event.body:
            case ModelReplied():  # Where a tool server searches, it is its tool that is judged.
                researched |= own and any(call.name == "web_search" for call in body.calls)
            case CallJudged(tool="fetch" | "browser"):
                researched |= own
                asked[body.call] = str(body.arguments.get("url") or "")
            case CallFinished() if (url := asked.pop(body.call, "")) and body.status == "ok":
                opened.add(_key(url))
            case PageFetched():
                opened.add(_key(body.url))
                if own:
                    read[body.url] = Source(url=body.url, title=body.title, read=True)
    named = (url.rstrip(".,;:!?*_'") for url in _ADDRESS.findall(_CODE.sub("", answer)))
    unread = dict.fromkeys(url for url in named if researched and _key(url) not in opened)
    return [*read.values(), *(Source(url=url, title="", read=False) for url in unread)]


def _key(url: str) -> str:
    return unquote(url.partition("#")[0].split("://", 1)[-1]).rstrip("/").lower()
