"""A bare tool loop: ask the model, run its calls, and repeat until it answers in words."""

import argparse
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from bench.jobs.baseline import SYSTEM, Engine, GaveUp, Say, baseline
from bench.jobs.tools import Tools
from freehold.ledger.events import Json

_STEPS = 10
_LONGEST_REPLY = 600
#: For a template that lists no tools. The tags and the list of calls are SmolLM2's format.
_TOOLS_IN_TEXT = """

These tools are available:
<tools>{tools}</tools>

To use tools, reply with only this:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""


def harness(options: argparse.Namespace) -> AbstractAsyncContextManager:
    return baseline(options, open_chat)


@asynccontextmanager
async def open_chat(
    engine: Engine, tools: Tools, note: Callable[[str], None]
) -> AsyncIterator[Say]:
    declared = [{"type": "function", "function": one} for one in tools.declarations]
    if "tools" in (await engine.ask("/props"))["chat_template"]:
        system, body = SYSTEM, engine.options | {"tools": declared}
    else:
        system, body = SYSTEM + _TOOLS_IN_TEXT.format(tools=json.dumps(declared)), engine.options
    messages: list[Json] = [{"role": "system", "content": system}]

    async def say(text: str) -> str:
        messages.append({"role": "user", "content": text})
        for _ in range(_STEPS):
            reply = await engine.ask(
                "/v1/chat/completions", body | {"messages": messages, "max_tokens": _LONGEST_REPLY}
            )
            messages.append(message := reply["choices"][0]["message"])
            said = message["content"] or ""
            note(f"model [{reply['usage']['prompt_tokens']} in]: {said}")
            parsed = [call["function"] for call in message.get("tool_calls", [])]
            if not (calls := parsed or [*calls_in(said)]):
                return re.sub(
                    r"<think>.*?</think>|<tool_call>\[\]</tool_call>", "", said, flags=re.S
                )
            for call in calls:
                arguments = call.get("arguments") or {}
                if isinstance(arguments, str):
                    with suppress(ValueError):
                        arguments = json.loads(arguments)
                worked, result = await tools.call(call["name"], arguments)
                note(f"result of {call['name']}: {result}")
                content = result if worked else f"Error: {result}"
                if not parsed:
                    content = f"<tool_response>\n{content}\n</tool_response>"
                messages.append({"role": "tool" if parsed else "user", "content": content})
        raise GaveUp(f"no answer in {_STEPS} steps")

    yield say


def calls_in(text: str) -> Iterator[Json]:
    """Each JSON object with a name and arguments, whether it is in tags, in a fence or bare."""
    end = 0
    for opening in re.finditer(r'\{\s*"name"', text):
        with suppress(ValueError):
            if opening.start() >= end:
                call, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
                if isinstance(call["name"], str) and ("arguments" in call or len(call) == 1):
                    yield call
