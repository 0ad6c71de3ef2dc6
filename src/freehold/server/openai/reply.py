"""A run's updates, in the shapes of OpenAI's replies."""

import time
from collections import Counter
from typing import assert_never

from freehold.chats.transcript import WITHDRAWALS
from freehold.errors import ModelError
from freehold.ledger import events as e
from freehold.runs.follow import Tokens, Update
from freehold.runs.status import Decision

_WAITS_FOR = {
    "approval": "your approval to use {tool}",
    "question": "your answer to this question: {question}",
    "unknown_outcome": "you to say whether an interrupted call to {tool} happened",
}


class Reply:
    def __init__(self, run_id: str, name: str, address: str, *, is_agent: bool) -> None:
        self.run_id = run_id
        self.finish_reason: str | None = None
        self.streamed: list[str] = []
        self.answer = ""
        self.failure_code: str | None = None
        self.decision_ids: set[str] = set()
        self._head = {"id": f"chatcmpl-{run_id}", "created": int(time.time()), "model": name}
        self._address = address
        self._is_agent = is_agent
        self._text = self._reasoning = ""
        self._calls: list[e.Json] = []
        self._usage: Counter[str] = Counter()

    def read(self, update: Update) -> e.Json | None:
        """Return the delta that an update adds, if it adds one. Raise if the run failed."""
        if isinstance(update, Tokens):
            self.streamed.append(update.text)
            delta = {"content": update.text, "reasoning_content": update.reasoning}
            return {name: text for name, text in delta.items() if text}
        body = update.body if isinstance(update, e.Event) else None
        if isinstance(body, e.Spent):
            self._usage.update({name: count or 0 for name, count in body.usage.items()})
        match body:
            case e.ModelReplied():
                return self._replied(body)
            case e.ReplyCorrected() if self._text.strip():
                # What has been streamed cannot be taken back, so the reader is told.
                why = WITHDRAWALS.get(body.reason, "")
                self.streamed.append(f"\n\n(That reply was withdrawn. {why})")
                return {"content": self.streamed[-1]}
            case e.DecisionOpened():
                self.decision_ids.add(body.id)
            case e.ChildAsked():
                self.decision_ids.update(body.decisions)
            case e.RunEnded(state="done"):
                self.answer = body.answer or ""
                complete = "tool_calls" if self._calls else "stop"
                self.finish_reason = "length" if body.truncated else complete
            case e.RunEnded():
                self.failure_code = body.code
                raise ModelError(body.error or "The run was stopped.")
            case _ if not isinstance(body, e.KnownEvent | None):
                assert_never(body)
        return None

    def wait(self, pending: list[Decision]) -> e.Json:
        """End the reply by saying what the run waits for."""
        self.finish_reason = "stop"
        self.answer = "\n\n".join(
            f"This run is waiting for {_awaited(asked)}\n\n"
            f"Decide here, and it will carry on: {self._address}/decisions/{asked.id}"
            for asked in pending
        )
        self.streamed.append(("\n\n" if any(self.streamed) else "") + self.answer)
        return {"content": self.streamed[-1]}

    def chunk(self, delta: e.Json, finish_reason: str | None = None) -> e.Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def usage_chunk(self) -> e.Json:
        return self.chunk({}) | {"choices": [], "usage": self._totals()}

    def whole(self) -> e.Json:
        message: e.Json = {"role": "assistant", "content": self.answer}
        if self._reasoning:
            message["reasoning_content"] = self._reasoning
        if self._calls:
            message |= {"content": self.answer or None, "tool_calls": self._calls}
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return self._head | {
            "object": "chat.completion",
            "choices": [choice],
            "usage": self._totals(),
        }

    def _replied(self, reply: e.ModelReplied) -> e.Json | None:
        self._text, self._reasoning = reply.text, reply.reasoning
        if self._is_agent or not reply.calls:
            return None
        self._calls = [
            {"id": call.id, "type": "function", "function": call.model_dump(exclude={"id"})}
            for call in reply.calls
        ]
        return {"tool_calls": [{"index": n} | call for n, call in enumerate(self._calls)]}

    def _totals(self) -> e.Json:
        return {
            "prompt_tokens": self._usage["prompt_tokens"],
            "completion_tokens": self._usage["output_tokens"],
            "total_tokens": self._usage["prompt_tokens"] + self._usage["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": self._usage["cached_tokens"]},
        }


def _awaited(asked: Decision) -> str:
    form = _WAITS_FOR[asked.kind] if asked.call else "your decision. {reason}"
    return form.format_map(dict(asked))
