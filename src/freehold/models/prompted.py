"""Freehold's own tool-call template, for models whose template has none.

It uses only system, user and assistant text, so it works under any chat template and any server.
"""

import json
import re

import orjson

from freehold.ledger.events import Json
from freehold.models.tags import split_at

STOP = "<tool_response>"

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_INSTRUCTIONS = f"""You can call these tools:
{{tools}}

To call a tool, reply with only this, and wait for the result:
{_OPEN}{{{{"name": "TOOL", "arguments": {{{{"PARAMETER": "VALUE"}}}}}}}}{_CLOSE}"""
_EXAMPLES_NOTE = "The first {count} requests below only show the form. They did not happen."

# The request, the tool, its arguments, its result, and the answer.
_EXAMPLES = [
    (
        "Use the shell tool to run echo ok > log.txt",
        "shell",
        {"command": "echo ok > log.txt"},
        "[exit code 0]",
        "I ran it.",
    ),
    (
        "Run the command: uname",
        "shell",
        {"command": "uname"},
        "Linux\n[exit code 0]",
        "It printed: Linux",
    ),
    (
        "What is in the file todo.txt?",
        "read_file",
        {"path": "todo.txt"},
        "buy milk",
        "todo.txt says: buy milk",
    ),
    (
        "Write a file named plan.txt with the text: leave at noon",
        "write_file",
        {"path": "plan.txt", "content": "leave at noon"},
        "Wrote 13 bytes to plan.txt.",
        "I wrote plan.txt.",
    ),
]
# Without this a small model calls a tool for every request.
_PLAIN_EXAMPLE = ("What is the capital of Italy?", "The capital of Italy is Rome.")


def with_tools_as_text(messages: list[Json], tools: list[Json]) -> list[Json]:
    """Rewrite a conversation. A longer conversation gives a longer rewrite with the same start."""
    functions = [tool["function"] for tool in tools]
    system = [_INSTRUCTIONS.format(tools="\n".join(map(_declare, functions)))]
    if messages[0]["role"] in ("system", "developer"):
        system.insert(0, plain_text(messages[0].get("content")))
        messages = messages[1:]
    offered = {function["name"] for function in functions}
    examples = [example for example in _EXAMPLES if example[1] in offered]
    turns = []
    for request, name, arguments, result, answer in examples:
        turns += [request, _call(name, orjson.dumps(arguments).decode()), _result(result), answer]
    if examples:
        turns += _PLAIN_EXAMPLE
        system.append(_EXAMPLES_NOTE.format(count=len(examples) + 1))
    rewritten = [{"role": "system", "content": "\n\n".join(system)}]
    rewritten += [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]
    return rewritten + _as_text(messages)


def plain_text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def _as_text(messages: list[Json]) -> list[Json]:
    rewritten: list[Json] = []
    previous = None
    for message in messages:
        role = message["role"]
        if role == "assistant":
            calls = [call["function"] for call in message.get("tool_calls") or []]
            text = "".join(_call(call["name"], call["arguments"]) for call in calls)
            rest = {key: value for key, value in message.items() if key != "tool_calls"}
            rewritten.append(rest | {"content": plain_text(message.get("content")) + text})
        elif role != "tool":
            rewritten.append(message)
        elif previous == "tool":
            rewritten[-1]["content"] += "\n" + _result(plain_text(message.get("content")))
        else:
            rewritten.append(
                {"role": "user", "content": _result(plain_text(message.get("content")))}
            )
        previous = role
    return rewritten


def _declare(function: Json) -> str:
    parameters = orjson.dumps(function.get("parameters") or {}).decode()
    return f"- {function['name']}: {function.get('description') or ''} {parameters}"


def _call(name: str, arguments: str) -> str:
    return f'{_OPEN}{{"name": {json.dumps(name)}, "arguments": {arguments}}}{_CLOSE}'


def _result(text: str) -> str:
    # A result is shown in the user's role, so it must not be able to end its own frame.
    return f"{STOP}\n{text.replace('</tool_response', '< /tool_response')}\n</tool_response>"


class CallTags:
    """Passes text on until the first call, and keeps the rest to be read as calls."""

    def __init__(self) -> None:
        self._held = ""
        self._calls: list[str] | None = None

    def feed(self, chunk: str) -> str:
        if self._calls is not None:
            self._calls.append(chunk)
            return ""
        text, self._held, found = split_at(self._held + chunk, _OPEN)
        if found:
            self._calls, self._held = [_OPEN, self._held], ""
        return text

    def finish(self) -> tuple[str, list[tuple[str, str]]]:
        """Return the last of the text, and each call's name and arguments."""
        written, calls, position = "".join(self._calls or []), [], 0
        while (start := written.find(_OPEN, position)) >= 0:
            call, position = _read_call(written, start + len(_OPEN))
            calls.append(call)
        return self._held, calls


def _read_call(written: str, start: int) -> tuple[tuple[str, str], int]:
    # Decoding, and not searching for the closing tag, lets an argument contain that tag.
    try:
        call, end = json.JSONDecoder().raw_decode(written, written.index("{", start))
        return (str(call["name"]), orjson.dumps(call["arguments"]).decode()), end
    except (ValueError, KeyError, TypeError, RecursionError):
        broken = written[start:].partition(_CLOSE)[0]
        named = re.search(r'"name"\s*:\s*"([\w-]+)"', broken)
        return (named[1] if named else "", broken), start + len(broken)
