"""What a run could not read of its files, for the person who reads its answer."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from freehold.ledger.events import CallFinished, CallJudged, Event, NotRead, PicturesRead


def describe_omissions(events: Sequence[Event]) -> list[str]:
    """Return a sentence for each file. An omission is named once, however often it recurred."""
    by_file: dict[str, list[str]] = {}
    for one in dict.fromkeys(_mentions(events)):
        by_file.setdefault(one.name, []).append(one.what)
    return [f"Not read in {name}: {'; '.join(whats)}" for name, whats in by_file.items()]


def _mentions(events: Sequence[Event]) -> Iterator[NotRead]:
    calls: dict[tuple[str, str], CallJudged] = {}
    for event in events:
        match body := event.body:
            case CallJudged():
                calls[event.run_id, body.call] = body
            case CallFinished() if body.omissions:
                call = calls[event.run_id, body.call]
                yield from (_mention(call, what) for what in body.omissions)
            case PicturesRead():
                yield from body.not_read


def _mention(call: CallJudged, what: str) -> NotRead:
    """Name an omission's file. A call that reads several starts each omission with a path."""
    for path in call.arguments.get("files") or ():
        if what.startswith(start := f"{path}: "):
            return NotRead(name=PurePosixPath(path).name, what=what.removeprefix(start))
    if path := call.arguments.get("path"):
        return NotRead(name=PurePosixPath(str(path)).name, what=what)
    return NotRead(name=str(call.arguments.get("url") or f"what {call.tool} read"), what=what)
