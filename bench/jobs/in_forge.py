"""forge, in a Python of its own. Its calls come back here, and run on the shared tools."""

import argparse
import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from bench.jobs.baseline import SYSTEM, Engine, GaveUp, Say, baseline
from bench.jobs.tools import Tools
from freehold.errors import FreeholdError
from freehold.ledger.events import Json


def harness(options: argparse.Namespace) -> AbstractAsyncContextManager:
    return baseline(options, partial(open_chat, options))


@asynccontextmanager
async def open_chat(
    options: argparse.Namespace, engine: Engine, tools: Tools, note: Callable[[str], None]
) -> AsyncIterator[Say]:
    properties = await engine.ask("/props")
    script, pipe = Path(__file__).with_name("forge_process.py"), asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        options.forge_python, "-P", script, stdin=pipe, stdout=pipe, limit=1 << 24
    )

    def send(**fields: object) -> None:
        child.stdin.write(json.dumps(fields).encode() + b"\n")

    async def receive() -> Json:
        if not (line := await child.stdout.readline()):
            raise FreeholdError("forge ended early. Is forge-guardrails installed in that Python?")
        return json.loads(line)

    async def say(text: str) -> str:
        send(text=text)
        while True:
            match await receive():
                case {"note": line}:
                    note(line)
                case {"tool": name, "arguments": arguments}:
                    worked, result = await tools.call(name, arguments)
                    send(worked=worked, result=result)
                case {"error": error}:
                    raise GaveUp(error)
                case {"answer": answer}:
                    return answer

    try:
        send(
            url=f"{engine.address}/v1",
            key=engine.key,
            weights=str(options.weights),
            options=engine.options,
            # forge's docs prefer the server's own tool calls, wherever the server has them.
            native=properties["chat_template_caps"]["supports_tool_calls"],
            system=SYSTEM,
            tools=tools.declarations,
        )
        await receive()  # It is ready, so its imports are not on the clock.
        yield say
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.communicate()
