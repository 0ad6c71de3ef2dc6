"""Write tools, calls and results as text, for a model whose chat template cannot.

It uses only system, user and assistant text, so it works under any chat template and any server.
"""

import itertools
import json
from collections.abc import Callable, Iterator

import orjson

from freehold.ledger.events import PLANNED, Json, Wording
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.templates import SYSTEM_OVERRIDE
from freehold.models.apis.text_calls import BLOCK_TAG, FILE_HEADING, RUN_CODE, WRITE_FILE

#: This heading separates the shared part of a system message from the personal part after it.
PERSONAL = "\n\n## About this user\n"
#: The key under which a message keeps a note of Freehold's, which the model reads after it.
NOTE = "freehold_note"
STOP = "<tool_response>"
#: This is in the id of a read that Freehold made before the model was first asked.
FIRST_READ = "first_"

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_INSTRUCTIONS = f"""You can call these tools:
{{tools}}

To call a tool, reply with only this, and wait for the result:
{_OPEN}{{{{"name": "TOOL", "arguments": {{{{"PARAMETER": "VALUE"}}}}}}}}{_CLOSE}"""
_EXAMPLES_NOTE = "The first {count} requests below only show the form. They did not happen."

# Each example has the request, the tool, its arguments, its result, and the answer.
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


# The tags are those on which Hermes, Qwen and SmolLM models were trained to call tools.
_TAGGED_INSTRUCTIONS = """### Tools

You may call functions. Their signatures are within <tools></tools> XML tags:
<tools>
{tools}
</tools>
To call one, return a json object within <tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""
_CODE_INSTRUCTIONS = "To run Python, put a fenced code block within <code></code> tags."
_SMOLLM3_HEADER = "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"


def with_tools_as_text(messages: list[Json], tools: list[Json], wording: Wording) -> list[Json]:
    """Rewrite a conversation. A longer conversation gives a longer rewrite with the same start."""
    if wording == "plain":
        return _with_examples(messages, tools)
    system = ""
    if messages[0]["role"] in ("system", "developer"):
        system, messages = plain_text(messages[0].get("content")), messages[1:]
    shared, heading, personal = system.partition(PERSONAL)
    parts = [shared]
    if functions := [tool["function"] for tool in tools]:
        listed = [json.dumps(f, ensure_ascii=False) for f in functions if f["name"] != RUN_CODE]
        parts.append(_TAGGED_INSTRUCTIONS.format(tools="\n".join(listed)))
        if len(listed) < len(functions):
            parts.append(_CODE_INSTRUCTIONS)
    system = "\n\n".join(filter(None, parts)) + heading + personal
    if wording == "smollm3":
        system = f"{_SMOLLM3_HEADER}{system}{SYSTEM_OVERRIDE}"
    return [{"role": "system", "content": system}, *_in_tagged_wording(messages)]


def start_of_call(name: str) -> str:
    """Return a call in the tagged wordings, up to where its arguments begin."""
    return f'{_OPEN}\n{{"name": {json.dumps(name)}, "arguments":'


def start_of_code(fence: str = "```") -> str:
    return f"{BLOCK_TAG}\n{fence}python\n"


def start_of_file(path: str | None, fence: str = "```") -> str:
    """Return the start of a block that writes a file. With no path, the model must write one."""
    heading = f"{BLOCK_TAG}\n{FILE_HEADING}"
    return f"{heading}{path}\n{fence}\n" if path else heading.rstrip()


def _with_examples(messages: list[Json], tools: list[Json]) -> list[Json]:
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
    for role, text in zip(itertools.cycle(("user", "assistant")), turns):
        rewritten.append({"role": role, "content": text})
    return rewritten + _in_plain_wording(messages)


def plain_text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def with_note_in_text(message: Json) -> Json:
    if NOTE not in message:
        return message
    rest = {key: value for key, value in message.items() if key != NOTE}
    return rest | {"content": _joined(message["content"], message[NOTE])}


def _in_plain_wording(messages: list[Json]) -> list[Json]:
    """Join results to each other. A client's own text after them stays a message of its own."""
    rewritten: list[Json] = []
    for before, message in itertools.pairwise([{"role": ""}, *messages]):
        has_parts = message["role"] == "user" and isinstance(message.get("content"), list)
        joins = before["role"] == "tool" and (message["role"] == "tool" or has_parts)
        _append(rewritten, _as_text(message, _call, ""), joins=joins)
    return rewritten


def _in_tagged_wording(messages: list[Json]) -> list[Json]:
    """Join a result to the user messages around it. Strict templates refuse two in a row."""
    rewritten: list[Json] = []
    for before, message in itertools.pairwise([{"role": ""}, *_without_first_reads(messages)]):
        roles = {before["role"], message["role"]}
        joins = "tool" in roles and roles <= {"tool", "user"}
        _append(rewritten, _as_text(message, _tagged_call, "\n"), joins=joins)
    return rewritten


def _as_text(message: Json, write_call: Callable[[str, str], str], separator: str) -> Json:
    if message["role"] == "assistant":
        calls = [call["function"] for call in message.get("tool_calls") or []]
        text = separator.join(write_call(call["name"], call["arguments"]) for call in calls)
        rest = {key: value for key, value in message.items() if key != "tool_calls"}
        return rest | {"content": plain_text(message.get("content")) + text}
    if message["role"] == "tool":
        # Freehold's note stands outside the frame, where no result can imitate it.
        parts = [_result(plain_text(message.get("content"))), message.get(NOTE)]
        return {"role": "user", "content": "\n".join(filter(None, parts))}
    return with_note_in_text(message)


def _append(messages: list[Json], message: Json, *, joins: bool) -> None:
    if joins:
        content = _joined(messages[-1]["content"], message["content"])
        messages[-1] = messages[-1] | {"content": content}
    else:
        messages.append(message)


def _without_first_reads(messages: list[Json]) -> Iterator[Json]:
    """Leave out Freehold's own reads, which a slow model takes seconds over. Their results stay."""
    paths: dict[str, str] = {}
    for before, message in itertools.pairwise([{"role": ""}, *messages]):
        calls = message.get("tool_calls") or []
        if before["role"] == "user" and calls and all(_is_first_read(call) for call in calls):
            request = plain_text(before.get("content"))
            for call in calls:
                path = orjson.loads(call["function"]["arguments"]).get("path")
                if path and (len(calls) > 1 or path not in request):
                    paths[call["id"]] = path
        elif path := paths.get(message.get("tool_call_id", "")):
            yield message | {"content": f"{FILE_HEADING}{path}\n{message['content']}"}
        else:
            yield message


def _is_first_read(call: Json) -> bool:
    return str(call.get("id")).startswith(PLANNED + FIRST_READ)


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n{second}"
    parts: list[Json] = []
    for content in (first, second):
        parts += [{"type": "text", "text": content}] if isinstance(content, str) else content
    return parts


def _tagged_call(name: str, arguments: str) -> str:
    match json_or_none(arguments):
        case {"code": str(text)} if name == RUN_CODE:
            fence = _fence_for(text)
            start = start_of_code(fence)
        case {"path": str(path), "content": str(text)} if name == WRITE_FILE and path:
            fence = _fence_for(text)
            start = start_of_file(path, fence)
        case _:
            return f"{start_of_call(name)} {arguments}}}\n{_CLOSE}"
    lines = text.removesuffix("\n")
    return f"{start}{lines}\n{fence}\n</code>"


def _fence_for(text: str) -> str:
    return "````" if "```" in text else "```"


def _declare(function: Json) -> str:
    parameters = orjson.dumps(function.get("parameters") or {}).decode()
    return f"- {function['name']}: {function.get('description') or ''} {parameters}"


def _call(name: str, arguments: str) -> str:
    return f'{_OPEN}{{"name": {json.dumps(name)}, "arguments": {arguments}}}{_CLOSE}'


def _result(text: str) -> str:
    # A result is shown in the user's role, so it must not be able to end its own frame.
    return f"{STOP}\n{text.replace('</tool_response', '< /tool_response')}\n</tool_response>"
