"""A run's updates as a reply to a client, and what each API must provide to write one."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, assert_never

from freehold.chats.transcript import WITHDRAWALS
from freehold.errors import ModelError
from freehold.ledger import events as e
from freehold.models.apis.decoding import json_or_none
from freehold.runs.follow import Tokens, Update
from freehold.runs.status import Decision
from freehold.server.failures import Failure

_WAITS_FOR = {
    "approval": "your approval to use {tool}",
    "question": "your answer to this question: {question}",
    "unknown_outcome": "you to say whether an interrupted call to {tool} happened",
}


@dataclass(frozen=True, slots=True)
class Delta:
    """What a reply has gained."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[e.ProposedCall] = ()


class Reply:
    def __init__(self, run_id: str, name: str, address: str, *, is_agent: bool) -> None:
        self.run_id, self.name, self.is_agent = run_id, name, is_agent
        self.began = time.time()
        self.finish_reason: Literal["stop", "length", "tool_calls"] | None = None
        self.streamed: list[str] = []
        self.answer = ""
        #: The latest request to a model, and the end of a run that failed.
        self.requested: e.ModelRequested | None = None
        self.failed: e.RunEnded | None = None
        self.decision_ids: set[str] = set()
        self.usage: Counter[str] = Counter()
        self._address = address
        self._latest = e.ModelReplied(text="")

    @property
    def whole(self) -> Delta:
        """The finished reply, for a client that did not ask for a stream."""
        calls = () if self.is_agent else self._latest.calls
        return Delta(self.answer, self._latest.reasoning, calls)

    def read(self, update: Update) -> Delta | None:
        """Return the delta that an update adds, if it adds one. Raise if the run failed."""
        if isinstance(update, Tokens):
            self.streamed.append(update.text)
            return Delta(update.text, update.reasoning)
        body = update.body if isinstance(update, e.Event) else None
        if isinstance(body, e.Spent):
            self.usage.update({name: count or 0 for name, count in body.usage.items()})
        match body:
            case e.ModelRequested():
                self.requested = body
            case e.ModelReplied():
                return self._replied(body)
            case e.ReplyCorrected() if self._latest.text.strip():
                # What has been streamed cannot be taken back, so the reader is told.
                why = WITHDRAWALS.get(body.reason, "")
                self.streamed.append(f"\n\n(That reply was withdrawn. {why})")
                return Delta(self.streamed[-1])
            case e.DecisionOpened():
                self.decision_ids.add(body.id)
            case e.ChildAsked():
                self.decision_ids.update(body.decisions)
            case e.RunEnded(state="done"):
                self.answer = body.answer or ""
                has_calls = bool(self.whole.calls)
                self.finish_reason = (
                    "length" if body.truncated else "tool_calls" if has_calls else "stop"
                )
            case e.RunEnded():
                self.failed = body
                raise ModelError(body.error or "The run was stopped.")
            case _ if not isinstance(body, e.KnownEvent | None):
                assert_never(body)
        return None

    def wait(self, pending: list[Decision]) -> Delta:
        """End the reply by saying what the run waits for."""
        self.finish_reason = "stop"
        self.answer = "\n\n".join(
            f"This run is waiting for {_awaited(asked)}\n\n"
            f"Decide here, and it will carry on: {self._address}/decisions/{asked.id}"
            for asked in pending
        )
        self.streamed.append(("\n\n" if any(self.streamed) else "") + self.answer)
        return Delta(self.streamed[-1])

    def unique_id(self, call: e.ProposedCall) -> str:
        """Return an id that no other reply's call has. Some servers always count from zero."""
        # Mistral's template accepts nine letters or digits, and nothing else.
        return hashlib.sha256(f"{self.run_id} {call.id}".encode()).hexdigest()[:9]

    def parsed(self, calls: Iterable[e.ProposedCall]) -> list[tuple[e.ProposedCall, e.Json]]:
        """Return the calls with their arguments as objects, but for one that was cut off."""
        found = []
        for call in calls:
            if isinstance(arguments := json_or_none(call.arguments), dict):
                found.append((call, arguments))
            elif not self._latest.truncated:
                raise ModelError(f"The model called {call.name} with arguments that are not JSON.")
        return found

    def _replied(self, reply: e.ModelReplied) -> Delta | None:
        self._latest = reply
        # Clients compact by this count, so an estimate serves them better than a zero.
        if reply.prompt_tokens is None and self.requested:
            self.usage["prompt_tokens"] += self.requested.estimate
        return Delta(calls=reply.calls) if reply.calls and not self.is_agent else None


class Writer(ABC):
    """Writes one reply in one API's format. All methods but `whole` return a piece of a stream."""

    media_type: ClassVar[str] = "text/event-stream"
    #: The codes of failures that this API reports inside a stream, and never by its status.
    streamed_failures: ClassVar[tuple[str, ...]] = ()

    def __init__(self, reply: Reply) -> None:
        self.reply = reply

    @abstractmethod
    def whole(self, delta: Delta) -> e.Json:
        """Return the body of a reply that is not streamed."""

    @abstractmethod
    def begin(self) -> bytes: ...

    @abstractmethod
    def add(self, delta: Delta) -> bytes: ...

    @abstractmethod
    def keep_alive(self) -> bytes: ...

    @abstractmethod
    def end(self) -> bytes: ...

    @abstractmethod
    def fail(self, failure: Failure) -> bytes: ...

    def overflow_message(self, message: str, window: int | None) -> str:
        """Word an overflow so that this API's clients recognise it, and compact."""
        return message


def _awaited(asked: Decision) -> str:
    form = _WAITS_FOR[asked.kind] if asked.call else "your decision. {reason}"
    return form.format_map(dict(asked))
