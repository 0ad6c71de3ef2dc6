"""Turn a run into speech: its sentences as they are written, and what it waits for."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.media.speech.plain import plain_speech
from freehold.media.speech.sentences import SentenceSplitter, pieces
from freehold.runs import status
from freehold.runs.follow import Heartbeat, Reset, Tokens, follow
from freehold.runs.live import Live
from freehold.store.database import Database

_WAITS = {
    "approval": "An approval is waiting for you on the screen.",
    "question": "A question is waiting for you on the screen.",
    "unknown_outcome": "A step was interrupted. Say on the screen whether it happened.",
}


@dataclass(frozen=True)
class Sentence:
    text: str
    turn: int


@dataclass(frozen=True)
class Waiting:
    decision: str
    #: The decision is a question that was read out, and it can be answered by speaking.
    asks: bool


async def narrate(
    database: Database, live: Live, owner_id: str, run_id: str, after: int
) -> AsyncGenerator[Sentence | Waiting | Heartbeat]:
    """Yield what a listener should hear of a run, leaving out the turns up to `after`."""
    reader, markdown, turn, told = SentenceSplitter(), "", 0, set[str]()
    withdrawn = await database.read(_withdrawn_turns, run_id)
    spoken = False
    async with aclosing(follow(database, live, owner_id, run_id)) as updates:
        async for update in updates:
            said: list[str] = []
            match update:
                case e.Event(body=e.ModelRequested()):
                    spoken = False
                case e.Event(body=e.ReplyCorrected()) if spoken:
                    said = ["I take that back."]
                case Tokens() if (
                    update.turn > after and update.text and update.turn not in withdrawn
                ):
                    spoken = True
                    markdown, turn = markdown + update.text, update.turn
                    said = await asyncio.to_thread(reader.more, markdown, whole=False)
                case e.Event(body=e.ModelReplied() | e.RunEnded()):
                    said = await asyncio.to_thread(reader.more, markdown, whole=True)
                    reader, markdown = SentenceSplitter(), ""
                case Reset():
                    reader, markdown = SentenceSplitter(), ""
                # A subagent's decision makes no event in this run.
                case e.Event(body=e.RunWaiting()) | Heartbeat():
                    yield Heartbeat(None)
                    for decision in (await database.read(status.get_run, owner_id, run_id)).pending:
                        if decision.id not in told:
                            told.add(decision.id)
                            question = [*pieces(plain_speech(_question_in(decision)))]
                            for text in question or [_WAITS[decision.kind]]:
                                yield Sentence(text, turn)
                            yield Waiting(decision.id, bool(question))
            for text in said:
                yield Sentence(text, turn)


def _withdrawn_turns(tx: sa.Connection, run_id: str) -> set[int]:
    events = chain.read_many(tx, [run_id], [e.ModelRequested, e.ReplyCorrected])
    pairs = itertools.pairwise(events)
    return {asked.seq for asked, then in pairs if isinstance(then.body, e.ReplyCorrected)}


def _question_in(decision: status.Decision) -> str:
    if decision.kind != "question" or decision.form or decision.link:
        return ""
    return decision.question or ""
