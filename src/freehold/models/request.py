"""The exact bytes of a model request, made the same way when sending and when explaining."""

import hashlib
from dataclasses import dataclass

import orjson

from freehold.ledger.events import Json, ModelRequested
from freehold.models.prompted import STOP, with_tools_as_text


@dataclass(frozen=True)
class Request:
    body: bytes
    event: ModelRequested

    @classmethod
    def make(
        cls, model: str, messages: list[Json], tools: list[Json], options: Json, *, prompted: bool
    ) -> "Request":
        prompted = prompted and bool(tools)
        fields = options | {"stream": True, "stream_options": {"include_usage": True}}
        if prompted:
            messages = with_tools_as_text(messages, tools)
            fields = {"stop": [STOP]} | fields
            fields.pop("tool_choice", None)
        elif tools:
            fields["tools"] = tools
        body = orjson.dumps(fields | {"messages": messages})
        digest = hashlib.sha256(body).hexdigest()
        return cls(
            body, ModelRequested(model=model, options=options, prompted=prompted, digest=digest)
        )
