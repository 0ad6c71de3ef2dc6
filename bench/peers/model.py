"""A scripted model in a process of its own. It does little, to leave the cores free.

The last message says what to reply: see `Order`. `GET /seen` tells what the model has been sent.
"""

import asyncio
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice

import orjson

NAME = "scripted"
#: They differ, since LiteLLM ends a stream that repeats one chunk.
WORDS = ("the ", "roof ", "leaks ", "and ", "rain ", "fills ", "every ", "pot ")

_ORDER = re.compile(rb"Say (\d+) words, (\d+) a second")


@dataclass(frozen=True)
class Order:
    chunks: int
    #: With 0, as fast as the reader takes them.
    rate: int = 0
    more: str = ""

    @property
    def text(self) -> str:
        return f"Say {self.chunks} words, {self.rate} a second.{self.more}"

    @property
    def answer(self) -> str:
        return "".join(islice(cycle(WORDS), self.chunks))


@contextmanager
def scripted_model() -> Iterator[str]:
    """Yield its address."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


def _piece(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _chunk(delta: dict[str, str], finish: str | None = None, **more: object) -> bytes:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": NAME}
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return _piece(b"data: %b\n\n" % orjson.dumps(head | {"choices": choices} | more))


def _whole(status: bytes, content: object) -> bytes:
    body = orjson.dumps(content)
    head = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % (status, len(body)) + body


class _Server:
    def __init__(self) -> None:
        self.streams = self.most_streams = self.messages = 0
        self._words = [_chunk({"content": word}) for word in WORDS]

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
                body = await reader.readexactly(int(length[1])) if length else b""
                if (path := head.split()[1]) == b"/v1/chat/completions":
                    await self._reply(body, writer)
                elif path == b"/v1/models":
                    writer.write(_whole(b"200 OK", {"data": [{"id": NAME, "object": "model"}]}))
                elif path == b"/seen":
                    seen = {"messages": self.messages, "most_streams": self.most_streams}
                    writer.write(_whole(b"200 OK", seen))
                    self.most_streams = self.streams
                else:
                    writer.write(_whole(b"404 Not Found", {}))
        writer.close()

    async def _reply(self, body: bytes, writer: asyncio.StreamWriter) -> None:
        messages = orjson.loads(body)["messages"]
        ordered = _ORDER.search(orjson.dumps(messages[-1]))
        chunks, rate = map(int, ordered.groups()) if ordered else (4, 0)
        self.messages = len(messages)
        self.streams += 1
        self.most_streams = max(self.streams, self.most_streams)
        try:
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                b"Transfer-Encoding: chunked\r\n\r\n" + _chunk({"role": "assistant", "content": ""})
            )
            loop = asyncio.get_running_loop()
            began = loop.time()
            for sent, word in enumerate(islice(cycle(self._words), chunks), 1):
                writer.write(word)
                await writer.drain()
                if rate:
                    await asyncio.sleep(began + sent / rate - loop.time())
            usage = {"prompt_tokens": len(body) // 4, "completion_tokens": chunks}
            usage["total_tokens"] = sum(usage.values())
            writer.write(
                _chunk({}, "stop", usage=usage) + _piece(b"data: [DONE]\n\n") + _piece(b"")
            )
        finally:
            self.streams -= 1


async def _serve(listener: socket.socket) -> None:
    server = await asyncio.start_server(_Server().converse, sock=listener, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
