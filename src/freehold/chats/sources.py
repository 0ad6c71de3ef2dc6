"""What an answer rests on: the addresses and passages that were read, and what could not be."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import assert_never
from urllib.parse import unquote

from pydantic import BaseModel

from freehold.ledger import events as e

_ADDRESS = re.compile(r"https?://(?:[^\s<>()\[\]\"`]|\([^\s()]*\))+")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
#: The line above a passage, as `Found.cited` writes it.
_PASSAGE = re.compile(
    r"^\[(?P<title>.*?)\]\((?P<link>/documents/\w+\?at=(?P<start>\d{1,9})-(?P<end>\d{1,9})[&=\w]*)\)"
    r"(?: \((?P<place>(?:page|slide) (?P<page>\d{1,9}))[;)])?.*\n",
    re.MULTILINE,
)


class Source(BaseModel):
    url: str
    title: str
    #: False if the answer names the address, but the run never opened it.
    read: bool
    #: The page or slide of a document's passage. The title names it too.
    page: int | None = None


def sources_of(events: Sequence[e.Event]) -> dict[str, list[Source]]:
    found = _web_pages(events)
    for run_id, passages in _passages(events):
        found[run_id] = [*found.get(run_id, ()), *passages]
    return found


def _passages(events: Sequence[e.Event]) -> Iterator[tuple[str, list[Source]]]:
    """Yield the passages that each answer cites, or if it cites none, those that its run found."""
    shown, of_run, searches = list[Source](), list[Source](), set[str]()
    for event in events:
        match body := event.body:
            case e.CallJudged(tool="search"):
                searches.add(body.call)
            case e.CallFinished() if body.call in searches:
                searches.remove(body.call)
                of_run += _passages_in(body.text)
            case e.ContextPacked() if body.passages:
                shown += _passages_in(body.note)
            case e.RunEnded():
                shown += of_run
                answer = body.answer or ""
                cited = [one for one in shown if one.url.partition("&")[0] in answer]
                # Two passages of one page are one source.
                pages = {(one.url.partition("?")[0], one.page): one for one in cited or of_run}
                if pages and answer:
                    yield event.run_id, [*pages.values()]
                of_run = []
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)


def _passages_in(text: str) -> Iterator[Source]:
    at = 0
    while found := _PASSAGE.search(text, at):
        title = ", ".join(filter(None, [found["title"], found["place"]]))
        page = int(found["page"]) if found["page"] else None
        yield Source(url=found["link"], title=title, read=True, page=page)
        # A document's own text may imitate such a line, so the passage is passed over.
        at = found.end() + max(0, int(found["end"]) - int(found["start"]))


def _web_pages(events: Sequence[e.Event]) -> dict[str, list[Source]]:
    """Return the pages of each run that used the web. Those of earlier runs count as read."""
    found, opened, asked = dict[str, dict[str, Source]](), set[str](), dict[str, str]()
    for event in events:
        match body := event.body:
            # Where a tool server searches, it is its tool that is judged.
            case e.ModelReplied() if any(call.name == "web_search" for call in body.calls):
                found.setdefault(event.run_id, {})
            case e.CallJudged(tool="fetch"):
                found.setdefault(event.run_id, {})
                asked[body.call] = str(body.arguments["url"])
            case e.CallJudged(tool="browser"):
                asked[body.call] = str(body.arguments.get("url", ""))
            case e.CallFinished() if (url := asked.pop(body.call, "")) and body.status == "ok":
                opened.add(_key(url))
            case e.PageFetched():
                opened.add(_key(body.url))
                found[event.run_id][body.url] = Source(url=body.url, title=body.title, read=True)
            case e.RunEnded(answer=str(answer)) if event.run_id in found:
                named = (url.rstrip(".,;:!?*_'") for url in _ADDRESS.findall(_CODE.sub("", answer)))
                for url in (url for url in named if _key(url) not in opened):
                    found[event.run_id][url] = Source(url=url, title="", read=False)
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
    return {run_id: [*sources.values()] for run_id, sources in found.items()}


def _key(url: str) -> str:
    return unquote(url.partition("#")[0].split("://", 1)[-1]).rstrip("/").lower()


def describe_omissions(events: Sequence[e.Event]) -> list[str]:
    """Return a sentence for each file. An omission is named once, however often it recurred."""
    by_file: dict[str, list[str]] = {}
    for one in dict.fromkeys(_mentions(events)):
        by_file.setdefault(one.name, []).append(one.what)
    return [f"Not read in {name}: {'; '.join(whats)}" for name, whats in by_file.items()]


def _mentions(events: Sequence[e.Event]) -> Iterator[e.NotRead]:
    calls: dict[tuple[str, str], e.CallJudged] = {}
    for event in events:
        match body := event.body:
            case e.CallJudged():
                calls[event.run_id, body.call] = body
            case e.CallFinished() if body.omissions:
                call = calls[event.run_id, body.call]
                yield from (_mention(call, what) for what in body.omissions)
            case e.PicturesRead():
                yield from body.not_read
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)


def _mention(call: e.CallJudged, what: str) -> e.NotRead:
    """Name an omission's file. A call that reads several starts each omission with a path."""
    for path in call.arguments.get("files") or ():
        if what.startswith(start := f"{path}: "):
            return e.NotRead(name=PurePosixPath(path).name, what=what.removeprefix(start))
    if path := call.arguments.get("path"):
        return e.NotRead(name=PurePosixPath(str(path)).name, what=what)
    return e.NotRead(name=str(call.arguments.get("url") or f"what {call.tool} read"), what=what)
