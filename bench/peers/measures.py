"""The measures. Each is taken from every product in the same way."""

import asyncio
import statistics
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import aiohttp

from bench.peers.model import Order
from bench.peers.product import Chat, Failure, Product

SHORT = Order(20, rate=200)
STREAM = Order(200, rate=50)
FLOOD = Order(5000)
TALK = Order(50, more=" We talked about the garden and the roof at some length." * 4)
FAILURES = (Failure, aiohttp.ClientError, TimeoutError)

_STARTS, _IDLE_SECONDS = 3, 5
_CHATS, _TURNS = 10, 5
_STREAMS = 50
_LONG_TURNS = 1000
#: For what a product does after it has answered.
_REST_SECONDS = 0.1


@dataclass(frozen=True)
class Figure:
    value: float
    #: Of the requests that were made for it.
    failed: int = 0


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    #: The most that Freehold's figure may be, as a share of the peer's.
    target: float
    take: Callable[[Product], Awaitable[Figure]]
    needs_chats: bool = False
    #: It is held against the better of the peers, and not against Open WebUI.
    against_best: bool = False


async def seen(product: Product) -> dict[str, int]:
    """The latest request's `messages`, and the `most_streams` at once since the last look."""
    async with aiohttp.request("GET", f"{product.model}/seen") as response:
        return await response.json()


def p95(values: list[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


async def warm_up(product: Product) -> None:
    chat = Chat()
    for _ in range(10):
        await product.complete(SHORT)
        if product.has_chats:
            await product.turn(chat, SHORT)


async def _size(product: Product) -> Figure:
    return Figure(await asyncio.to_thread(product.size))


async def _start(product: Product) -> Figure:
    seconds = []
    for _ in range(_STARTS):
        product.stop()
        seconds.append(await product.start())
    return Figure(statistics.median(seconds))


async def _memory(product: Product) -> Figure:
    await asyncio.sleep(_IDLE_SECONDS)
    return Figure(product.memory())


async def _median_wait(requests: list[Callable[[], Awaitable[float]]]) -> Figure:
    waits = []
    for request in requests:
        waits.append(await request())
        await asyncio.sleep(_REST_SECONDS)
    return Figure(statistics.median(waits) * 1000)


async def _chat_first(product: Product) -> Figure:
    chats = [Chat() for _ in range(_CHATS)]
    return await _median_wait([partial(product.turn, chat, SHORT) for chat in chats] * _TURNS)


async def _api_first(product: Product) -> Figure:
    return await _median_wait([partial(product.complete, SHORT)] * _CHATS * _TURNS)


async def _many(product: Product, *, spread: float, turns: int) -> Figure:
    waits, errors = [], []

    async def person(number: int) -> None:
        await asyncio.sleep(spread * number / _STREAMS)
        chat = Chat()
        for _ in range(turns):
            try:
                waits.append(await product.turn(chat, STREAM))
            except FAILURES as error:
                errors.append(error)

    await asyncio.gather(*map(person, range(_STREAMS)))
    if errors:
        print(f"{product.name} failed {len(errors)} times: {errors[0]!r}", file=sys.stderr)
    return Figure(p95(waits) * 1000, len(errors))


async def _cpu_of(product: Product, request: Callable[[], Awaitable[float]], times: int) -> float:
    """The mean, after one that is not counted."""
    spent = []
    for _ in range(times + 1):
        await request()
        await asyncio.sleep(_REST_SECONDS)
        spent.append(product.cpu())
    return (spent[-1] - spent[0]) / times


async def _chat_chunk(product: Product) -> Figure:
    seconds = await _cpu_of(product, lambda: product.turn(Chat(), FLOOD), 4)
    return Figure(seconds / FLOOD.chunks * 1e6)


async def _api_chunk(product: Product) -> Figure:
    seconds = await _cpu_of(product, lambda: product.complete(FLOOD), 4)
    return Figure(seconds / FLOOD.chunks * 1e6)


async def _long_chat(product: Product) -> Figure:
    chat = await product.long_chat(_LONG_TURNS, TALK)
    seconds = await _cpu_of(product, lambda: product.turn(chat, TALK), 10)
    if (sent := (await seen(product))["messages"]) < 2 * _LONG_TURNS:
        raise Failure(f"{product.name} sent the model only {sent} messages.")
    return Figure(seconds * 1000)


#: Taken before anyone has signed in.
AT_REST = {
    "size": Measure("Installed size, without extras", "MiB", 0.25, _size),
    "start": Measure("Start to ready", "s", 0.15, _start),
    "memory": Measure("Idle memory", "MiB", 0.25, _memory),
}
_of_chats = partial(Measure, needs_chats=True)
_of_api = partial(Measure, against_best=True)
AT_WORK = {
    "chat": _of_chats("Saved chat: first token, one stream", "ms", 0.5, _chat_first),
    "api": _of_api("Plain API: first token", "ms", 0.7, _api_first),
    "chat-chunk": _of_chats("Saved chat: CPU per chunk", "µs", 0.2, _chat_chunk),
    "api-chunk": _of_api("Plain API: CPU per chunk", "µs", 0.7, _api_chunk),
    "long": _of_chats("Saved chat: CPU of a turn after 2,000 messages", "ms", 0.05, _long_chat),
    "streams": _of_chats(
        "Saved chat: p95 first token, 50 streams",
        "ms",
        0.05,
        partial(_many, spread=STREAM.chunks / STREAM.rate, turns=2),
    ),
    "burst": _of_chats(
        "Saved chat: p95 first token, 50 sent at once",
        "ms",
        0.05,
        partial(_many, spread=0, turns=1),
    ),
}
_ORDER = ("chat", "streams", "burst", "chat-chunk", "long", "api", "api-chunk", "start", "memory")
#: In the order of the table.
MEASURES = {name: (AT_WORK | AT_REST)[name] for name in (*_ORDER, "size")}
