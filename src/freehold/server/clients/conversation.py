"""Build messages and tools in the form of Chat Completions, from what the other APIs send."""

from freehold.errors import Invalid
from freehold.ledger.events import Json
from freehold.models.apis.request import REASONING


class Conversation:
    """It has at most one system message, and no role twice in a row, as strict templates need."""

    def __init__(self) -> None:
        self.messages: list[Json] = []

    def add_instructions(self, parts: list[Json]) -> None:
        # Moving later instructions to the start would make the model read everything again.
        is_at_start = not self.messages or self.messages[-1]["role"] == "system"
        self._add("system" if is_at_start else "user", parts)

    def add_user(self, parts: list[Json]) -> None:
        self._add("user", parts)

    def add_answer(self, text: str) -> None:
        self._reply()["content"] += text

    def add_reasoning(self, text: str) -> None:
        if text:
            reply = self._reply()
            reply[REASONING] = reply.get(REASONING, "") + text

    def add_call(self, call_id: str, name: str, arguments: str) -> None:
        function = {"name": name, "arguments": arguments}
        call = {"id": call_id, "type": "function", "function": function}
        self._reply().setdefault("tool_calls", []).append(call)

    def add_result(self, call_id: str, parts: list[Json]) -> None:
        """Add a tool's result. It can hold only text, so its images and files follow it."""
        text = _content([part for part in parts if part["type"] == "text"])
        attached = [part for part in parts if part["type"] != "text"]
        result = {"role": "tool", "tool_call_id": call_id, "content": text}
        if attached and not text:
            result["content"] = "(The result is attached to the next message.)"
        # Nothing may stand between a reply's calls and their results.
        follows_user = len(self.messages) > 1 and self.messages[-1]["role"] == "user"
        self.messages.insert(len(self.messages) - int(follows_user), result)
        self.add_user(attached)

    def finish(self) -> list[Json]:
        if not self.messages:
            raise Invalid("The conversation is empty. Send at least one message with content.")
        return [
            message | {"content": _content(message["content"])}
            if isinstance(message["content"], list)
            else message
            for message in self.messages
        ]

    def _add(self, role: str, parts: list[Json]) -> None:
        parts = [part for part in parts if part["type"] != "text" or part["text"]]
        if self.messages and self.messages[-1]["role"] == role:
            self.messages[-1]["content"] += parts
        elif parts:
            self.messages.append({"role": role, "content": parts})

    def _reply(self) -> Json:
        if not self.messages or self.messages[-1]["role"] != "assistant":
            self.messages.append({"role": "assistant", "content": ""})
        return self.messages[-1]


def _content(parts: list[Json]) -> str | list[Json]:
    if all(part["type"] == "text" for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return parts


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def image_part(address: str) -> Json:
    return {"type": "image_url", "image_url": {"url": address}}


def file_part(name: str, address: str) -> Json:
    """Return a part that `attachments.py` replaces with the file's text."""
    return {"type": "file", "file": {"filename": name, "file_data": address}}


def function_tool(name: str, description: str, parameters: Json | None) -> Json:
    described = {"description": description} if description else {}
    schema = parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": name, **described, "parameters": schema}}


def only_tools(tools: list[Json], names: list[str]) -> list[Json]:
    """Return the tools that a request's `tool_choice` names. Few servers can be told a name."""
    by_name = {tool["function"]["name"]: tool for tool in tools}
    if missing := [name for name in names if name not in by_name]:
        raise Invalid(f"tool_choice: {missing[0]} is not one of the request's function tools.")
    return [by_name[name] for name in names]


def schema_format(schema: Json, name: str = "answer", **more: object) -> Json:
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema, **more}}
