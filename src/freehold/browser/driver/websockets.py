"""A proxy through which Chromium opens every WebSocket, and nothing else.

Playwright intercepts only those of a page's own `WebSocket` class. A worker's would go unchecked.
"""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress

_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"


class WebSocketGate:
    def __init__(self, proxy_port: int) -> None:
        #: Says whether a WebSocket may be opened to this `HOST:PORT`.
        self.may_connect: Callable[[str], bool] = lambda address: False
        self._proxy_port = proxy_port

    async def start(self) -> str:
        """Start listening, and return the flag that tells Chromium of this proxy."""
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        main_port, own_port = self._proxy_port, self._server.sockets[0].getsockname()[1]
        # Chromium prefers the `socks` proxy for WebSockets.
        rules = (("http", main_port), ("https", main_port), ("socks", own_port))
        return "--proxy-server=" + ";".join(f"{k}=http://127.0.0.1:{port}" for k, port in rules)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            head = await reader.readuntil(b"\r\n\r\n")
            method, address, _ = head.decode("latin-1").split(" ", 2)
            if method != "CONNECT" or not self.may_connect(address):
                writer.write(_REFUSAL)
                return
            from_proxy, to_proxy = await asyncio.open_connection("127.0.0.1", self._proxy_port)
            to_proxy.write(head)
            await asyncio.gather(_relay(reader, to_proxy), _relay(from_proxy, writer))


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
