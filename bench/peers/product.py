"""What is done alike for each product: starting it, metering it, and calling OpenAI's API."""

import asyncio
import os
import socket
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import aiohttp
import orjson
import psutil

from bench.peers.model import NAME, Order

_START_SECONDS = 300
_TURN_SECONDS = 180


class Failure(Exception):
    """The product refused a request, or its answer was not the model's."""


@dataclass
class Chat:
    """A saved chat. The first turn creates it."""

    id: str | None = None
    last_message: str | None = None


@dataclass
class Answer:
    """Made as the user sends."""

    sent: float = field(default_factory=time.perf_counter)
    first_token: float = 0
    parts: list[str] = field(default_factory=list)

    def add(self, text: str | None) -> None:
        if text:
            self.first_token = self.first_token or time.perf_counter() - self.sent
            self.parts.append(text)

    def check(self, order: Order) -> float:
        """Return the seconds to the first token."""
        if (text := "".join(self.parts)).strip() != order.answer.strip():
            raise Failure(f"The answer has {len(text)} of {len(order.answer)} characters.")
        return self.first_token


class Product:
    name: ClassVar[str]
    health: ClassVar[str]
    completions: ClassVar[str] = "/v1/chat/completions"
    has_chats: ClassVar[bool] = True

    def __init__(self, home: Path, model: str, folder: Path = Path()) -> None:
        """It keeps its data in `home`, finds the model at `model`, and is installed in `folder`."""
        self.folder, self.home, self.model = folder, home, model
        self.api_headers: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None
        self.output = home.with_name(f"{home.name}.output")
        home.mkdir(exist_ok=True)

    def install(self) -> None:
        raise NotImplementedError

    def launch(self) -> tuple[list[str | Path], dict[str, str]]:
        """Its command but for the address, and the whole of its environment."""
        raise NotImplementedError

    async def sign_in(self) -> None:
        """Make the account that chats."""

    async def turn(self, chat: Chat, order: Order) -> float:
        """Send as its own page does, and return the seconds to the first token."""
        raise NotImplementedError

    async def long_chat(self, turns: int, order: Order) -> Chat:
        chat = Chat()
        for _ in range(turns):
            await self.turn(chat, order)
        return chat

    async def __aenter__(self) -> Self:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.http = aiohttp.ClientSession(
            f"http://127.0.0.1:{self.port}",
            # Under the 5 s after which the peers close an idle connection.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=_TURN_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.close()
        self.stop()

    async def start(self) -> float:
        """Return the seconds until it says that it is healthy."""
        command, environment = self.launch()
        command += ["--host", "127.0.0.1", "--port", str(self.port)]
        began = time.perf_counter()
        with self.output.open("wb") as output:
            self.process = subprocess.Popen(  # noqa: ASYNC220
                command, env=environment, cwd=self.home, stdout=output, stderr=output
            )
        while self.process.poll() is None and time.perf_counter() < began + _START_SECONDS:
            with suppress(aiohttp.ClientError):
                async with self.http.get(self.health) as response:
                    if response.ok:
                        return time.perf_counter() - began
            await asyncio.sleep(0.02)
        raise SystemExit(f"{self.name} did not start:\n{self.output.read_text()[-3000:]}")

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            tree = self._tree()
            self.process.terminate()
            for left in psutil.wait_procs(tree, 30)[1]:
                left.kill()

    def cpu(self) -> float:
        """The seconds that all its processes have used, those that have ended too."""
        # Linux's clock for a process is exact, where `cpu_times` counts in hundredths.
        return sum(
            time.clock_gettime(~process.pid << 3 | 2) + sum(process.cpu_times()[2:4])
            for process in self._tree()
        )

    def memory(self) -> float:
        return sum(process.memory_info().rss for process in self._tree()) / (1 << 20)

    def size(self) -> float:
        """MiB on disk. Bytecode is left out, since it depends on the installer and on use."""
        files = (Path(at, name) for at, _, names in os.walk(self.folder) for name in names)
        return sum(f.lstat().st_blocks for f in files if f.suffix != ".pyc") / 2048

    async def post(self, path: str, body: object, headers: dict[str, str] | None = None) -> Any:
        async with self.http.post(path, json=body, headers=headers) as response:
            return await (await accepted(response)).json()

    async def complete(self, order: Order) -> float:
        """Ask through OpenAI's API, and return the seconds to the first token."""
        answer, messages = Answer(), [{"role": "user", "content": order.text}]
        body = {"model": NAME, "messages": messages, "stream": True}
        async with self.http.post(
            self.completions, json=body, headers=self.api_headers
        ) as response:
            async for _, chunk in events_of(response):
                for choice in chunk.get("choices", ()):
                    answer.add(choice["delta"].get("content"))
        return answer.check(order)

    def _tree(self) -> list[psutil.Process]:
        assert self.process
        first = psutil.Process(self.process.pid)
        return [first, *first.children(recursive=True)]


async def accepted(response: aiohttp.ClientResponse) -> aiohttp.ClientResponse:
    if not response.ok:
        raise Failure(f"{response.url.path}: {response.status} {(await response.text())[:200]}")
    return response


async def events_of(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[bytes, Any]]:
    """The name and the data of each server-sent event."""
    rest = name = b""
    async for data in (await accepted(response)).content.iter_any():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            if line.startswith(b"event: "):
                name = line[7:]
            elif line.startswith(b"data: {"):
                yield name, orjson.loads(line[6:])
