"""Messages between processes, through PostgreSQL's NOTIFY. One may be lost, but not altered."""

import asyncio
import base64
import hashlib
import json
import logging
import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_CHANNEL = "freehold"
#: PostgreSQL takes fewer than 8,000 bytes at a time.
_PIECE = 7900
_NONCE = 12
_MAX_UNSENT = 10_000
_RETRY_SECONDS = 0.5
# Without these, a connection to a database whose machine has vanished would wait for hours.
_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "tcp_user_timeout": 20_000,
}

log = logging.getLogger(__name__)


class Wire:
    """Encrypts messages, since they hold tokens and keystrokes and a database may log them."""

    def __init__(
        self,
        url: sa.URL,
        key: bytes,
        node_id: str,
        receive: Callable[[str, Any], None],
        connected: Callable[[], None],
    ) -> None:
        self._url = url.set(drivername="postgresql").render_as_string(hide_password=False)
        self._cipher = AESGCM(hashlib.sha256(b"wire" + key).digest())
        self._node_id, self._receive, self._connected = node_id, receive, connected
        self._unsent: deque[str] = deque(maxlen=_MAX_UNSENT)
        self._has_unsent = asyncio.Event()

    def send(self, message: Any) -> None:
        self._unsent.append(json.dumps(message))
        self._has_unsent.set()

    async def keep_open(self) -> None:
        while True:
            try:
                async with (
                    await self._connect() as incoming,
                    await self._connect() as outgoing,
                    asyncio.TaskGroup() as both,
                ):
                    await incoming.execute(f"LISTEN {_CHANNEL}")
                    await outgoing.execute("SET synchronous_commit = off")
                    both.create_task(self._listen(incoming))
                    both.create_task(self._send_batches(outgoing))
                    self._connected()
            except* psycopg.Error:
                pass
            except* Exception:
                log.exception("Messages between processes met an internal error; see freehold.log.")
            await asyncio.sleep(_RETRY_SECONDS)

    async def _connect(self) -> psycopg.AsyncConnection[Any]:
        return await psycopg.AsyncConnection.connect(self._url, autocommit=True, **_TIMEOUTS)

    async def _send_batches(self, connection: psycopg.AsyncConnection[Any]) -> None:
        while True:
            self._has_unsent.clear()
            if not self._unsent:
                await self._has_unsent.wait()
            batch, nonce = f"[{','.join(self._unsent)}]".encode(), secrets.token_bytes(_NONCE)
            self._unsent.clear()
            sealed = self._cipher.encrypt(nonce, batch, self._node_id.encode())
            text = base64.b64encode(nonce + sealed).decode()
            pieces = [
                f"{self._node_id} {at} {len(text)} {text[at : at + _PIECE]}"
                for at in range(0, len(text), _PIECE)
            ]
            # One transaction's notifications arrive together, and in order.
            await connection.execute(
                "SELECT pg_notify(%s, piece) FROM unnest(%s::text[]) AS piece", [_CHANNEL, pieces]
            )

    async def _listen(self, connection: psycopg.AsyncConnection[Any]) -> None:
        pieces: list[str] = []
        async for notice in connection.notifies():
            # Any user of the database can write to the channel.
            with suppress(ValueError, InvalidTag):
                sender, at, size, piece = notice.payload.split(" ")
                pieces = pieces if int(at) else []
                pieces.append(piece)
                if sender != self._node_id and int(at) + len(piece) == int(size):
                    raw = base64.b64decode("".join(pieces))
                    batch = self._cipher.decrypt(raw[:_NONCE], raw[_NONCE:], sender.encode())
                    for message in json.loads(batch):
                        self._receive(sender, message)
