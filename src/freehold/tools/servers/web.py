"""HTTP to a tool server: with the caller's credentials, and with a bound on what comes back."""

import re
import ssl
from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import dataclass
from functools import cache

import httpx2

from freehold.errors import Invalid, TooLarge

MAX_REPLY_BYTES = 16 << 20
#: After one of these errors, the request has certainly not been sent.
UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
#: What a proxy answers when it lost track of a request that it passed on.
LOST_BY_A_PROXY = (502, 504)
#: What a server answers while it is busy or starting.
BUSY = (429, 503)
OVERSIZED = f"its reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB"

_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)

#: The headers and the query parameters that authenticate a request.
Credentials = tuple[dict[str, str], dict[str, str]]


def is_permanent(unsent: BaseException | None) -> bool:
    """Return whether a connection failed for a bad certificate, which waiting cannot mend."""
    while unsent and not isinstance(unsent, ssl.SSLCertVerificationError):
        unsent = unsent.__cause__ or unsent.__context__
    return unsent is not None


def check_header(name: str, value: str) -> None:
    if not (value.isascii() and value.isprintable()):
        raise Invalid(f"The header {name} can hold only one line of ASCII.")


def replace_lone_surrogates(json: bytes) -> bytes:
    """Replace lone surrogates. JavaScript makes them by cutting emoji, and parsers refuse them."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], json)


def new_client(transport: "Bounded", headers: dict[str, str] | None = None) -> httpx2.AsyncClient:
    """Return a client for one person, since it keeps cookies. The gateway limits the time."""
    return httpx2.AsyncClient(
        transport=transport,
        headers={"User-Agent": "Freehold"} | (headers or {}),
        timeout=httpx2.Timeout(None, connect=10),
        trust_env=False,
    )


class Bounded(httpx2.AsyncHTTPTransport):
    def __init__(self, on_excess: Callable[[TooLarge], object] = lambda _: None) -> None:
        super().__init__(verify=_ssl_context())
        self._on_excess = on_excess

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # A compressed reply could be any size once it is unpacked.
        request.headers["Accept-Encoding"] = "identity"
        response = await super().handle_async_request(request)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        compressed = response.headers.get("content-encoding", "identity") != "identity"
        chunks = self._limited(response.stream, compressed)
        if re.search("json|event-stream", response.headers.get("content-type", "")):
            chunks = _with_surrogates_replaced(chunks)
        response.stream = _FilteredStream(response.stream, chunks)
        return response

    async def _limited(self, body: AsyncIterable[bytes], compressed: bool) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in body:
            size += len(chunk)
            if size > MAX_REPLY_BYTES or compressed:
                error = TooLarge("it compressed its reply unasked" if compressed else OVERSIZED)
                self._on_excess(error)
                raise error
            yield chunk


@dataclass
class _FilteredStream(httpx2.AsyncByteStream):
    source: httpx2.AsyncByteStream
    chunks: AsyncIterator[bytes]

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.chunks

    async def aclose(self) -> None:
        await self.source.aclose()


async def _with_surrogates_replaced(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    pending = bytearray()
    async for chunk in chunks:
        # No escape spans two lines.
        if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
            yield replace_lone_surrogates(bytes(pending) + chunk[:end])
            pending.clear()
        pending += chunk[end:]
    yield replace_lone_surrogates(bytes(pending))


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
