"""The prompt is a fold over a branch's events. An event can add to its end, and nothing else."""

import orjson

from freehold.ledger.events import (
    Body,
    CallFinished,
    Json,
    ModelReplied,
    ModelRequested,
    PromptBuilt,
    ProposedCall,
    RunEnded,
    RunStarted,
    RunSteered,
)

_NO_REPLY = "(Interrupted before replying.)"


class Prompt:
    def __init__(self) -> None:
        self.system: str | None = None
        self.tools: list[Json] = []
        self.history: list[Json] = []
        #: What the person has said that no request has carried yet.
        self.unread: list[str] = []

    @property
    def messages(self) -> list[Json]:
        """The messages of the next request."""
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, *self.history, *self._unread_messages()]

    def built(self, system: str, tools: list[Json]) -> PromptBuilt:
        return PromptBuilt(system=system, tools=tools, messages=self.history, unread=self.unread)

    def apply(self, body: Body) -> None:
        match body:
            case PromptBuilt():
                self.system, self.tools = body.system, body.tools
                self.history, self.unread = list(body.messages), list(body.unread)
            case RunStarted():
                self.history += body.history
                self.unread += [body.text] if body.text else []
            case RunSteered():
                self.unread.append(body.text)
            case ModelRequested():
                self.history += self._unread_messages()
                self.unread = []
            case ModelReplied() if body.text.strip() or body.calls:
                self.history.append(_assistant(body.text, body.calls))
            case CallFinished():
                self.history.append(
                    {"role": "tool", "tool_call_id": body.call, "content": body.text}
                )
            case RunEnded(state="cancelled") if body.partial.strip():
                self.history.append(_assistant(body.partial, []))

    def _unread_messages(self) -> list[Json]:
        if not self.unread:
            return []
        said = {"role": "user", "content": "\n\n".join(self.unread)}
        # Strict templates refuse a user message that follows another, or a tool result.
        if self.history and self.history[-1]["role"] != "assistant":
            return [_assistant(_NO_REPLY, []), said]
        return [said]


def _assistant(text: str, calls: list[ProposedCall]) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": _replayable(call)} for call in calls
        ]
    return message


def _replayable(call: ProposedCall) -> Json:
    # Servers parse the calls in the history, and one broken call would fail every later request.
    try:
        whole = isinstance(orjson.loads(call.arguments), dict)
    except orjson.JSONDecodeError:
        whole = False
    return {"name": call.name or "unnamed", "arguments": call.arguments if whole else "{}"}
