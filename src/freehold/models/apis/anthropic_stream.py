"""Turn the events of Anthropic's Messages API into one reply."""

from freehold.ledger.events import Json, ModelReplied
from freehold.models.apis.refusals import BrokeOff, Declined, refusal
from freehold.models.apis.stream import Listener, ReplyParser

_CUT = ("max_tokens", "model_context_window_exceeded")
#: An error that follows a 200 has only its type.
_STATUS = {"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403}


class AnthropicParser(ReplyParser):
    def __init__(self, listener: Listener, model: str) -> None:
        super().__init__(listener)
        self._model = model
        self._counts: Json = {}
        self._thinking: dict[int, Json] = {}
        self._stop_reason: str | None = None

    def finish(self) -> ModelReplied:
        reply = super().finish()
        if self._stop_reason == "refusal":
            declined = Declined("declined to answer this")
            declined.spent = reply
            raise declined
        signed = [b for b in self._thinking.values() if b.get("signature") or b.get("data")]
        return reply.model_copy(update={"signed": {self._model: signed} if signed else {}})

    def _read_chunk(self, chunk: Json) -> None:
        match chunk["type"]:
            case "error":
                status = _STATUS.get(chunk["error"].get("type"), 529)
                raise refusal("failed in mid-reply", chunk["error"], status)
            case "message_start":
                self._counts = chunk["message"]["usage"]
            case "content_block_start":
                self._open(chunk["index"], chunk["content_block"])
            case "content_block_delta":
                self._extend(chunk["index"], chunk["delta"])
            case "message_delta":
                self._stop_reason = chunk["delta"].get("stop_reason") or self._stop_reason
                self._counts |= {name: n for name, n in chunk["usage"].items() if n is not None}
            case "message_stop":
                self._close()

    def _open(self, index: int, block: Json) -> None:
        if block["type"] == "tool_use":
            call = {"index": index, "id": block["id"], "function": {"name": block["name"]}}
            self._read_delta({"tool_calls": [call]})
        elif block["type"] in ("thinking", "redacted_thinking"):
            self._thinking[index] = block
            self.progress += 1

    def _extend(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self._read_delta({"content": delta["text"]})
            case "thinking_delta":
                self._thinking[index]["thinking"] += delta["thinking"]
                self._read_delta({"reasoning": delta["thinking"]})
            case "signature_delta":
                self._thinking[index]["signature"] = delta["signature"]
            case "input_json_delta":
                part = {"index": index, "function": {"arguments": delta["partial_json"]}}
                self._read_delta({"tool_calls": [part]})

    def _close(self) -> None:
        if self._stop_reason is None:
            raise BrokeOff("ended its stream before the reply was complete")
        self._finish = "length" if self._stop_reason in _CUT else "stop"
        counts = self._counts
        written, read = (
            counts.get(f"cache_{how}_input_tokens") or 0 for how in ("creation", "read")
        )
        self._note_usage(
            prompt_tokens=counts["input_tokens"] + written + read,
            cached_tokens=read,
            cache_written_tokens=written,
            output_tokens=counts["output_tokens"],
        )
