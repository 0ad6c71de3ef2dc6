"""A speech server with OpenAI's API."""

import asyncio
from typing import Any

import aiohttp
import sqlalchemy as sa

from freehold.errors import Forbidden, ModelError
from freehold.labels import DataClass
from freehold.media.fees import Payer, Tariff, unpaid
from freehold.media.gpus import Gpus
from freehold.models.location import guard_for
from freehold.settings.speech import SpeechService
from freehold.vault import Vault

_TIMEOUT = aiohttp.ClientTimeout(600, sock_connect=10)
_MAX_REPLY_BYTES = 32 << 20


class Remote:
    def __init__(self, name: str, settings: SpeechService, vault: Vault, gpus: Gpus) -> None:
        self._name, self._settings, self._vault = name, settings, vault
        self._key = f"speech.{name}"
        self._turn = gpus.turn_for(settings.gpu, f"{self._key}.gpu")
        self._guard = guard_for(self._key, settings.url, settings.model, settings.location)
        title = f"{settings.model} ({name})"
        self._tariff = Tariff(vault.database, title, settings.dollars_per_unit)

    def require_fit(self, data_class: DataClass) -> None:
        if data_class not in self._settings.readable:
            remedy = f' An admin can allow it with {self._key}.data_class = "private".'
            raise Forbidden(
                f"The {self._name} server is in the cloud, and may not be sent {data_class} data."
                + remedy * (data_class == "private")
            )

    def require_room(self, tx: sa.Connection, payer: Payer, units: float) -> None:
        self._tariff.require_room(tx, payer, units)

    async def post(
        self, path: str, data_class: DataClass, payer: Payer | None, units: float, **body: Any
    ) -> bytes:
        """Send it once, and to no other address. `units` is its seconds or its characters."""
        self.require_fit(data_class)
        async with self._turn(), self._tariff.charging(payer, units):
            return await self._send(path, body)

    async def _send(self, path: str, body: dict[str, Any]) -> bytes:
        headers, server = {}, f"The {self._name} server"
        if secret := self._settings.api_key:
            key = await asyncio.to_thread(self._vault.reveal, secret, f"{self._key}.api_key")
            headers["Authorization"] = f"Bearer {key}"
        url, content = f"{self._settings.url}{path}", bytearray()
        try:
            async with (
                self._guard(headers),
                aiohttp.ClientSession(timeout=_TIMEOUT) as http,
                http.post(url, headers=headers, allow_redirects=False, **body) as reply,
            ):
                if reply.status != 200:
                    suspect = self._key + ".api_key" * (reply.status in (401, 403))
                    said = f"{server} answered HTTP {reply.status}. Check {suspect}."
                    was_turned_away = reply.status < 500 or reply.status == 503
                    raise unpaid(said) if was_turned_away else ModelError(said)
                async for part in reply.content.iter_any():
                    content += part
                    if len(content) > _MAX_REPLY_BYTES:
                        raise ModelError(f"{server} sent more than {_MAX_REPLY_BYTES >> 20} MiB.")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise unpaid(f"{server} cannot be reached at {self._settings.url}.") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ModelError(f"{server} did not finish its answer.") from error
        return bytes(content)
