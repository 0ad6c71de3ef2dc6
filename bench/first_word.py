"""Time the first word of a new chat, beside the bare model's. docs/small-models.md has the method.

Run: python -m bench.first_word SmolLM3-Q4_K_M.gguf
"""

import argparse
import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from bench.jobs.baseline import open_engine
from freehold.cli.qualify.attempt import IDLE_AT_FIRST
from freehold.cli.qualify.scratch import until_idle
from freehold.models.local.artifacts import SMOLLM3, Choice
from tests.support.installation import Installation, User

MESSAGES = [
    "Hello!",
    "How long should I boil an egg?",
    "My neighbour's hedge is growing over the fence. What is a polite way to bring that up?",
]


async def bare_seconds(weights: Path, *, cached: bool) -> list[float]:
    """The model's own template writes a header. With `cached`, the engine has read that before."""
    options, seconds = argparse.Namespace(weights=weights, artifact="smollm3", sampling=None), []
    async with open_engine(options) as engine:
        for message in ["Warm up.", *MESSAGES]:
            asked = {"messages": [{"role": "user", "content": message}], "max_tokens": 1}
            began = time.perf_counter()
            await engine.ask(
                "/v1/chat/completions", engine.options | asked | {"cache_prompt": cached}
            )
            seconds.append(time.perf_counter() - began)
    return seconds[1:]


def first_word(freehold: Installation, person: User, message: str) -> float:
    asyncio.run(until_idle(psutil.Process(freehold.process.pid), IDLE_AT_FIRST))
    chat, began = person.chat(), time.perf_counter()
    run_id = person.say(message, chat)
    next(name for name, data, _ in person.events(run_id) if name == "token" and data["text"])
    seconds = time.perf_counter() - began
    person.post(f"/api/runs/{run_id}/cancel")
    return seconds


def row(case: str, seconds: list[float], bare: list[float]) -> None:
    cells = [f"{own:.1f} s ({own / other:.1f})" for own, other in zip(seconds, bare, strict=True)]
    print(f"| {case} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=lambda text: Path(text).absolute())
    weights = parser.parse_args().weights
    bare = asyncio.run(bare_seconds(weights, cached=False))
    row("Bare model", bare, bare)
    row("Bare model, header cached", asyncio.run(bare_seconds(weights, cached=True)), bare)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Installation(Path(folder, "home"))) as freehold,
    ):
        Choice(name=SMOLLM3.name).save(freehold.home)
        SMOLLM3.path(freehold.home).symlink_to(weights)
        began = time.perf_counter()
        freehold.start(fresh=True)
        asyncio.run(until_idle(psutil.Process(freehold.process.pid), IDLE_AT_FIRST))
        busy = time.perf_counter() - began - IDLE_AT_FIRST
        first, second = freehold.user(admin=True, kind="terminal"), freehold.user(kind="terminal")
        for case, person in (("A new home", first), ("A second person", second)):
            row(case, [first_word(freehold, person, message) for message in MESSAGES], bare)
        freehold.stop()
        freehold.start(fresh=True)
        row("After a restart", [first_word(freehold, first, one) for one in MESSAGES], bare)
        print(f"The new home was busy for its first {busy:.0f} s.")


if __name__ == "__main__":
    main()
