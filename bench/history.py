"""Lists and turns over a long history. Run: python -m bench.history

Two servers hold ledgers of different sizes, made of copies of one real chat. One person owns all.
"""

import argparse
import asyncio
import os
import re
import secrets
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path

import orjson

from bench.peers.measures import TALK, warm_up
from bench.peers.model import scripted_model
from bench.peers.product import Chat, accepted
from bench.peers.products import Freehold
from freehold.ledger.chain import Head, Ledger, digest_of
from freehold.store.schema import new_id, now

TURNS, ROUNDS, DAYS = 5, 21, 1000
TABLES = ("chats", "runs", "events", "heads", "passages", "spending")
LISTS = (
    "/api/chats",
    "/api/chats?pinned=true",
    "/api/chats?archived=true",
    "/api/chats?project=0",
    "/api/chats/{chat}",
    "/api/runs",
    "/api/runs?state=done",
    "/api/runs?state=failed",
    "/api/decisions",
    "/api/inbox",
    "/api/tasks",
    "/api/usage/report",
    "/api/usage",
    "/api/chats/search?q=garden",
    "/api/chats/search?q=absent",
)


def multiply(home: Path, events: int) -> None:
    """Copy the home's only chat back through time, with new ids and a chain for each run."""
    ledger = Ledger((home / "ledger.key").read_bytes())
    with closing(sqlite3.connect(home / "freehold.db")) as database, database:
        database.row_factory = sqlite3.Row
        real = {t: [*map(dict, database.execute(f"SELECT * FROM {t}"))] for t in TABLES}
        ids = sorted(row["id"] for table in ("chats", "runs", "spending") for row in real[table])
        written, any_id = orjson.dumps(real).decode(), re.compile("|".join(ids))
        copies, until = events // len(real["events"]), now() - 60_000
        for number in range(copies):
            at = until - (copies - number) * DAYS * 86_400_000 // copies
            fresh = {old: new_id(at=at + n) for n, old in enumerate(ids)}
            rows = orjson.loads(any_id.sub(lambda old, new=fresh: new[old[0]], written))
            _restamp(ledger, rows, at)
            for table, made in rows.items():
                names = ", ".join(f":{name}" for name in made[0])
                database.executemany(f"INSERT INTO {table} VALUES ({names})", made)


def _restamp(ledger: Ledger, rows: dict[str, list[dict]], at: int) -> None:
    links: dict[str, str] = {}
    for event in rows["events"]:
        event |= {"at": at, "salt": (salt := secrets.token_hex(16))}
        event["digest"] = digest_of(salt, event["body"])
        event["hash"] = links[event["run_id"]] = ledger.link(links.get(event["run_id"], ""), event)
    for head in rows["heads"]:
        head["hash"] = links[head["run_id"]]
        head["seal"] = ledger.seal(Head(head["run_id"], head["seq"], head["hash"]))
    for run in rows["runs"]:
        run |= {"created_at": at, "rested_at": at}
    for call in rows["spending"]:
        call["day"] = time.strftime("%Y-%m-%d", time.localtime(at / 1000))


async def compare(servers: dict[int, Freehold], verify: bool) -> None:
    chats = {}
    for events, freehold in servers.items():
        await freehold.start()
        await freehold.sign_in()
        chats[freehold] = await freehold.long_chat(TURNS, TALK)
        freehold.stop()
        multiply(freehold.home, events)
        if verify:
            command = [sys.executable, "-m", "freehold", "ledger", "verify"]
            where = os.environ | {"FREEHOLD_HOME": str(freehold.home)}
            await asyncio.to_thread(subprocess.run, command, env=where, check=True)
    starts = []
    for freehold in servers.values():
        await freehold.start()
        starts.append(freehold.cpu())
        await warm_up(freehold)

    async def get(path: str, freehold: Freehold) -> float:
        began, path = time.perf_counter(), path.format(chat=chats[freehold].id)
        async with freehold.http.get(path, headers=freehold.headers) as response:
            await (await accepted(response)).read()
        return time.perf_counter() - began

    async def cpu_of_a_turn(freehold: Freehold) -> float:
        before = freehold.cpu()
        await freehold.turn(chats[freehold], TALK)
        return freehold.cpu() - before

    def show(title: str, seconds: list[float]) -> None:
        figures = " | ".join(f"{one * 1000:,.1f} ms" for one in seconds)
        print(f"| {title} | {figures} | {seconds[1] / seconds[0]:.2f} |")

    measures: dict[str, Callable[[Freehold], Awaitable[float]]] = {
        "First token of a new chat": lambda freehold: freehold.turn(Chat(), TALK),
        "CPU of a turn": cpu_of_a_turn,
    } | {f"`{path}`": partial(get, path) for path in LISTS}
    print("| Median |", *(f"{n:,} events |" for n in servers), "Ratio |\n|---|---|---|---|")
    for title, measure in measures.items():
        # In alternation, so that both meet the same machine.
        rounds = [[await measure(one) for one in servers.values()] for _ in range(ROUNDS)]
        show(title, [statistics.median(column) for column in zip(*rounds, strict=True)])
    show("CPU of one start", starts)


async def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.history", description=__doc__)
    parser.add_argument("--events", nargs=2, type=int, default=[10_000, 1_000_000])
    parser.add_argument("--verify", action="store_true", help="run freehold ledger verify on both")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as homes, scripted_model() as model:
        async with AsyncExitStack() as stack:
            servers = {
                events: await stack.enter_async_context(Freehold(Path(homes, f"{events}"), model))
                for events in given.events
            }
            await compare(servers, given.verify)


if __name__ == "__main__":
    asyncio.run(main())
