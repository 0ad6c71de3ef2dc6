"""Find which turns of an export a chat already has.

Runs do not record Open WebUI's ids, so a turn is known by its words, its place and its time.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.chats.open_webui import markup
from freehold.chats.open_webui.images import LOST
from freehold.chats.open_webui.steps import MISSING
from freehold.chats.open_webui.turns import EMPTY, Turn
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.runs import branch

_NOTE = re.compile(rf"{re.escape(MISSING)}.*?\](?=\s|$)|{re.escape(EMPTY)}|{re.escape(LOST)}")

Words = tuple[str, str, bool]


@dataclass(frozen=True)
class ImportedRun:
    id: str
    parent: str | None
    at: int
    words: Words


def imported_runs(tx: sa.Connection, chat_id: str) -> Iterator[ImportedRun]:
    """Yield the chat's runs that came from an export, oldest first."""
    run_ids = branch.runs_in_chat(tx, chat_id)
    events = chain.stream(tx, run_ids, (e.RunStarted, e.ModelReplied, e.RunEnded))
    for run_id, (first, *rest) in itertools.groupby(events, lambda event: event.run_id):
        if isinstance(started := first.body, e.RunStarted) and started.origin == "import":
            words = _words(started.text or "", (event.body for event in rest))
            yield ImportedRun(run_id, started.parent, first.at, words)


def match(turns: Sequence[Turn], stored: Iterable[ImportedRun]) -> dict[Turn, str]:
    """Return the run of each turn that has one. No run stands for two turns."""
    unclaimed = defaultdict[Words, list[ImportedRun]](list)
    for run in stored:
        unclaimed[run.words].append(run)
    found: dict[Turn, str] = {}
    if not unclaimed:
        return found
    # The second pass finds turns whose parent has since been edited or deleted in Open WebUI.
    for by_time in (False, True):
        for turn in (turn for turn in turns if turn not in found):
            alike = unclaimed[_words(turn.question, turn.answer)]
            parent = found.get(turn.parent, "") if turn.parent else None
            fitting = [run for run in alike if run.parent == parent]
            fitting.sort(key=lambda run: run.at != turn.at)
            if by_time:
                fitting += [run for run in alike if run.at == turn.at]
            if fitting:
                alike.remove(fitting[0])
                found[turn] = fitting[0].id
    return found


def _words(question: str, answer: Iterable[e.Body]) -> Words:
    """Return what was asked, what was answered, and whether there was a reply at all.

    Images and markup are left out: a stored run has links in place of images, or it was imported
    with the markup still in its text.
    """
    replies, was_answered = [], True
    for body in answer:
        if isinstance(body, e.ModelReplied):
            replies += [_bare(part) for part in markup.split(body.text) if isinstance(part, str)]
        elif isinstance(body, e.RunEnded):
            was_answered = body.state != "cancelled"
    return _bare(question), "".join(replies), was_answered


def _bare(text: str) -> str:
    return "".join(_NOTE.sub("", markup.replace_images(text, lambda *_: "")).split())
