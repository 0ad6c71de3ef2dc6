"""Time the first token and a long stream through each client API. Run: python -m bench.apis

The model is scripted and answers at once. Times are medians, and the APIs take turns.
"""

import json
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.clients import PATHS
from tests.support.installation import Installation, User, table
from tests.support.model import Reply, ScriptedModel

ROUNDS, LONG_ROUNDS, STREAM_TOKENS = 15, 3, 5000
#: The large request has this many calls with their results, which make about 100,000 tokens.
CALLS, TOOLS = 150, 40
RESULT = 'def add(left, right):\n    """Add two numbers."""\n    return left + right\n\n' * 32
PARAMETER = {"type": "string", "description": "The path of the file, from the project's root."}
SCHEMA = {"type": "object", "properties": {f"path{n}": PARAMETER for n in range(6)}}
FIRST = b"FIRST"


def tool_for(api: str, name: str) -> dict:
    named = {"name": name, "description": "Read a file, and return its text. " * 10}
    if api == "messages":
        return named | {"input_schema": SCHEMA}
    function = named | {"parameters": SCHEMA}
    return {"type": "function"} | (function if api == "responses" else {"function": function})


def exchange_for(api: str, call_id: str) -> list[dict]:
    arguments = {"path0": "a.py"}
    function = {
        "name": "tool0",
        "arguments": arguments if api == "ollama" else json.dumps(arguments),
    }
    if api == "responses":
        return [
            {"type": "function_call", "call_id": call_id} | function,
            {"type": "function_call_output", "call_id": call_id, "output": RESULT},
        ]
    if api == "messages":
        use = {"type": "tool_use", "id": call_id, "name": "tool0", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": RESULT}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return [
        {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": RESULT},
    ]


def body_for(api: str, *, is_large: bool) -> bytes:
    messages, body = [{"role": "user", "content": "Go on."}], {"model": "main", "stream": True}
    if is_large:
        messages += [one for n in range(CALLS) for one in exchange_for(api, f"call{n}")]
        body["tools"] = [tool_for(api, f"tool{n}") for n in range(TOOLS)]
    return json.dumps(body | {"input" if api == "responses" else "messages": messages}).encode()


def timed(person: User, server: psutil.Process, url: str, body: bytes) -> tuple[float, ...]:
    """Return the milliseconds to the first token and to the end, and those of the server's CPU."""
    headers, first = {"Content-Type": "application/json"}, None
    used, began = sum(server.cpu_times()[:2]), time.perf_counter()
    with person.stream("POST", url, content=body, headers=headers) as response:
        for piece in response.raise_for_status().iter_raw():
            if first is None and FIRST in piece:
                first = time.perf_counter()
    seconds = first - began, time.perf_counter() - began, sum(server.cpu_times()[:2]) - used
    return tuple(1000 * one for one in seconds)


def main() -> None:
    times = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model))) as freehold,
    ):
        person, server = freehold.start().user(), psutil.Process(freehold.process.pid)
        routes = {"The model alone": ("chat", f"{model.url}/chat/completions")}
        routes |= {f"`{path}`": (api, path) for api, path in PATHS.items()}
        for is_long, rounds in ((False, ROUNDS), (True, LONG_ROUNDS)):
            reply = Reply(FIRST.decode() + " word" * (STREAM_TOKENS if is_long else 3))
            model.otherwise = lambda request, reply=reply: reply
            for is_large in (False, True):
                bodies = {api: body_for(api, is_large=is_large) for api in PATHS}
                for _ in range(rounds):
                    for name, (api, url) in routes.items():
                        times[name, is_long, is_large].append(
                            timed(person, server, url, bodies[api])
                        )
                        model.requests.clear()
    print(f"The large request has {len(bodies['chat']):,} bytes.\n")
    print("| | First token, small | First token, large | Long stream, small | Long stream, large |")
    print("|---|---|---|---|---|")
    for name in routes:
        cells = []
        for is_long, is_large in ((False, False), (False, True), (True, False), (True, True)):
            first, end, cpu = map(
                statistics.median, zip(*times[name, is_long, is_large], strict=True)
            )
            spent = f" ({cpu:.0f})" if name.startswith("`") else ""
            cells.append(f"{end:.0f} ms{spent}" if is_long else f"{first:.1f} ms")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
