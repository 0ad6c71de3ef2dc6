"""An HTTP proxy for one sandbox, which has no other way out, not even for DNS."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from urllib.parse import urlsplit

from freehold.cluster.background import spawn
from freehold.errors import Forbidden, FreeholdError, Invalid
from freehold.network.egress import Egress, connect
from freehold.settings.hosts import HostPattern

#: A hook gets a host, its port, and the addresses to be tried, which are none if it was refused.
#: It may raise to stop the connection.
ConnectionHook = Callable[[str, int, list[str]], Awaitable[None]]

MAX_CONNECTIONS = 128
MAX_HOSTS = 256

_HEAD_SECONDS = 30
_NOT_FORWARDED = (b"host:", b"connection:", b"proxy-", b"keep-alive:")


class Proxy:
    def __init__(
        self,
        egress: Egress,
        on_connect: ConnectionHook,
        only: Sequence[str] = (),
        max_hosts: int | None = MAX_HOSTS,
    ) -> None:
        #: Why connections were refused. Most programs do not show what a proxy says.
        self.refusals: dict[str, None] = {}
        self._egress = egress
        self._on_connect = on_connect
        self._max_hosts = max_hosts
        self._only = [HostPattern.parse(text) for text in only]
        self._asked: set[tuple[str, int]] = set()
        self._recorded: set[tuple[str, int, bool]] = set()
        self._recording = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None

    async def serve(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_server(self._accept, sock=listener)

    def close(self) -> None:
        if self._server:
            self._server.close()
        for task in self._tasks:
            task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._tasks) >= MAX_CONNECTIONS:
            writer.close()
            return
        task = spawn(self._answer(reader, writer), self._tasks)
        task.add_done_callback(lambda _: writer.close())

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _HEAD_SECONDS)
            await self._egress.wait_for_lease()
            try:
                host, port, forwarded = _parse(head)
                remote_reader, remote_writer = await connect(await self._admit(host, port), port)
            except FreeholdError as error:
                if len(self.refusals) < 10:
                    self.refusals[str(error)] = None
                status = "403 Forbidden" if isinstance(error, Forbidden) else "502 Bad Gateway"
                writer.write(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{error}\n".encode())
                return
            with closing(remote_writer):
                if forwarded:
                    remote_writer.write(forwarded)
                else:
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                await asyncio.gather(
                    self._pipe(reader, remote_writer), self._pipe(remote_reader, writer)
                )

    async def _pipe(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        try:
            while chunk := await source.read(1 << 16):
                await self._egress.wait_for_lease()
                sink.write(chunk)
                await sink.drain()
            sink.write_eof()
        except OSError:
            sink.close()

    async def _admit(self, host: str, port: int) -> list[str]:
        if (host, port) not in self._asked and len(self._asked) == self._max_hosts:
            raise Forbidden(f"That is past the limit of {self._max_hosts} hosts for one command.")
        self._asked.add((host, port))
        try:
            if self._only and not any(pattern.matches(host, port) for pattern in self._only):
                raise Forbidden(f"{host} is not among the hosts that this command was allowed.")
            addresses = await self._egress.resolve(host, port)
        except FreeholdError:
            await self._record(host, port, [])
            raise
        await self._record(host, port, addresses)
        return addresses

    async def _record(self, host: str, port: int, addresses: list[str]) -> None:
        async with self._recording:
            if (host, port, bool(addresses)) not in self._recorded:
                await self._on_connect(host, port, addresses)
                self._recorded.add((host, port, bool(addresses)))


def _parse(head: bytes) -> tuple[str, int, bytes | None]:
    """Return the host, the port, and the head to send on, which is None for a tunnel."""
    first, *fields = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
    try:
        method, target, version = first.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = url.hostname or "", url.port or 80
    except ValueError as error:
        raise Invalid("That is not a request for an HTTP proxy.") from error
    if not 0 < len(host) < 256 or not host.isprintable() or url.scheme not in ("", "http"):
        raise Invalid("This proxy takes http:// addresses, and CONNECT for anything else.")
    if method == "CONNECT":
        return host, port, None
    path = url._replace(scheme="", netloc="").geturl() or "/"
    lines = [f"{method} {path} {version}", f"Host: {url.netloc.rpartition('@')[2]}"]
    kept = [field for field in fields if not field.lower().startswith(_NOT_FORWARDED)]
    return host, port, b"\r\n".join([*map(str.encode, lines), *kept, b"Connection: close\r\n\r\n"])
