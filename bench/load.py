"""Many streams at once, and memory under lasting load. Run: python -m bench.load streams|soak"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench.peers.measures import FAILURES, TALK, p95, seen, warm_up
from bench.peers.model import Order, scripted_model
from bench.peers.product import Chat
from bench.peers.products import Freehold

LONG = Order(300, rate=20)
SOAKERS, SPANS = 20, 10
#: With a round for each soaker every 2.5 s, the one account keeps under `runs.per_minute`.
ROUND = Order(25, rate=50)


async def streams(freehold: Freehold, count: int) -> int:
    began, idle = time.perf_counter(), freehold.memory()
    turns = asyncio.gather(
        *(freehold.turn(Chat(), LONG) for _ in range(count)), return_exceptions=True
    )
    peak = idle
    while not (await asyncio.wait([turns], timeout=1))[0]:
        peak = max(peak, freehold.memory())
    waits = [wait for wait in turns.result() if isinstance(wait, float)]
    errors = Counter(repr(one) for one in turns.result() if not isinstance(one, float))
    print(
        f"{len(waits)} of {count} streams of {LONG.chunks / LONG.rate:g} s were whole, in "
        f"{time.perf_counter() - began:.1f} s. The model had "
        f"{(await seen(freehold))['most_streams']} open at once.\n"
        f"First token: median {statistics.median(waits):.2f} s, p95 {p95(waits):.2f} s. "
        f"Memory: {idle:.0f} MiB before, {peak:.0f} MiB at most.",
        *(f"\n{times} times: {error}" for error, times in errors.items()),
    )
    return errors.total()


async def soak(freehold: Freehold, minutes: float) -> int:
    counts = Counter[str]()

    async def person() -> None:
        while True:
            chat = Chat()
            for _ in range(5):
                pause = asyncio.create_task(asyncio.sleep(2.5))
                try:
                    await freehold.turn(chat, ROUND)
                    await freehold.turn(chat, TALK)
                    await freehold.complete(ROUND)
                    for path in ("/api/chats", f"/api/chats/{chat.id}"):
                        async with freehold.http.get(path, headers=freehold.headers) as response:
                            response.raise_for_status()
                            await response.read()
                    counts["runs"] += 3
                except FAILURES as error:
                    counts["failures"] += 1
                    print(repr(error))
                await pause

    async with asyncio.TaskGroup() as group:
        people = [group.create_task(person()) for _ in range(SOAKERS)]
        print("| Minute | Runs | Memory |\n|---|---|---|")
        for span in range(1, SPANS + 1):
            await asyncio.sleep(minutes * 60 / SPANS)
            print(
                f"| {minutes * span / SPANS:g} | {counts['runs']:,} | {freehold.memory():.1f} MiB |"
            )
        for task in people:
            task.cancel()
    print(f"{counts['failures']} failures")
    return counts["failures"]


async def main() -> bool:
    parser = argparse.ArgumentParser("python -m bench.load", description=__doc__)
    parser.add_argument("kind", choices=["streams", "soak"])
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--minutes", type=float, default=10)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, scripted_model() as model:
        async with Freehold(Path(folder, "home"), model) as freehold:
            await freehold.start()
            await freehold.sign_in()
            await warm_up(freehold)
            if given.kind == "streams":
                return bool(await streams(freehold, given.streams))
            return bool(await soak(freehold, given.minutes))


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
