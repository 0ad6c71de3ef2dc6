"""Which of the addresses in an answer were really read."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from pydantic import BaseModel

from freehold.ledger.events import (
    CallFinished,
    CallJudged,
    Event,
    ModelReplied,
    PageFetched,
    RunEnded,
)

_ADDRESS = re.compile(r"https?://(?:[^\s<>()\[\]\"`]|\([^\s()]*\))+")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


class Source(BaseModel):
    url: str
    title: str
    #: If not, the answer names it, and nothing in the run opened it.
    read: bool


def sources_of(events: Sequence[Event]) -> dict[str, list[Source]]:
    """For each run that searched the web or read it. What an earlier one opened counts as read."""
    found, opened, asked = dict[str, dict[str, Source]](), set[str](), dict[str, str]()
    for event in events:
        match body := event.body:
            # Where a tool server searches, it is its tool that is judged.
            case ModelReplied() if any(call.name == "web_search" for call in body.calls):
                found.setdefault(event.run_id, {})
            case CallJudged(tool="fetch"):
                found.setdefault(event.run_id, {})
                asked[body.call] = str(body.arguments["url"])
            case CallJudged(tool="browser"):
                asked[body.call] = str(body.arguments.get("url", ""))
            case CallFinished() if (url := asked.pop(body.call, "")) and body.status == "ok":
                opened.add(_key(url))
            case PageFetched():
                opened.add(_key(body.url))
                found[event.run_id][body.url] = Source(url=body.url, title=body.title, read=True)
            case RunEnded(answer=str(answer)) if event.run_id in found:
                named = (url.rstrip(".,;:!?*_'") for url in _ADDRESS.findall(_CODE.sub("", answer)))
                for url in (url for url in named if _key(url) not in opened):
                    found[event.run_id][url] = Source(url=url, title="", read=False)
    return {run_id: [*sources.values()] for run_id, sources in found.items()}


def _key(url: str) -> str:
    return unquote(url.partition("#")[0].split("://", 1)[-1]).rstrip("/").lower()
