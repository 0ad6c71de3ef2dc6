"""A speech server with OpenAI's API."""

from typing import Any

import aiohttp

from freehold.errors import Forbidden, ModelError
from freehold.labels import DataClass
from freehold.media.fees import Payer, Tariff, unpaid
from freehold.media.gpus import Gpus
from freehold.models.location import ServiceAccess
from freehold.settings.speech import SpeechService
from freehold.vault import Vault

_TIMEOUT = aiohttp.ClientTimeout(600, sock_connect=10)
_MAX_REPLY_BYTES = 32 << 20


class SpeechServer:
    def __init__(self, name: str, settings: SpeechService, vault: Vault, gpus: Gpus) -> None:
        self._name, self._settings = name, settings
        self._key = f"speech.{name}"
        self._gpu = gpus.lock_for(settings.gpu)
        self._access = ServiceAccess(self._key, settings, vault)
        title = f"{settings.model} ({name})"
        self.tariff = Tariff(vault.database, title, settings.dollars_per_unit)

    def require_allowed(self, data_class: DataClass) -> None:
        if data_class not in self._settings.readable:
            remedy = f' An admin can allow it with {self._key}.data_class = "private".'
            raise Forbidden(
                f"The {self._name} server is in the cloud, and may not be sent {data_class} data."
                + (remedy if data_class == "private" else "")
            )

    async def post(
        self, path: str, data_class: DataClass, payer: Payer | None, units: float, **body: Any
    ) -> bytes:
        """Post once, and follow no redirect. `units` is the seconds or characters to charge for."""
        self.require_allowed(data_class)
        async with self._gpu(), self.tariff.charging(payer, units):
            return await self._send(path, body)

    async def _send(self, path: str, body: dict[str, Any]) -> bytes:
        headers, server = await self._access.headers(), f"The {self._name} server"
        url, content = f"{self._settings.url}{path}", bytearray()
        try:
            async with (
                self._access.guard(headers),
                aiohttp.ClientSession(timeout=_TIMEOUT) as http,
                http.post(url, headers=headers, allow_redirects=False, **body) as reply,
            ):
                if reply.status != 200:
                    suspect = f"{self._key}.api_key" if reply.status in (401, 403) else self._key
                    message = f"{server} answered HTTP {reply.status}. Check {suspect}."
                    was_turned_away = reply.status < 500 or reply.status == 503
                    raise unpaid(message) if was_turned_away else ModelError(message)
                async for part in reply.content.iter_any():
                    content += part
                    if len(content) > _MAX_REPLY_BYTES:
                        raise ModelError(f"{server} sent more than {_MAX_REPLY_BYTES >> 20} MiB.")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise unpaid(f"{server} cannot be reached at {self._settings.url}.") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ModelError(f"{server} did not finish its answer.") from error
        return bytes(content)
