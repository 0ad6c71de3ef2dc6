"""A speech server with OpenAI's API."""

import asyncio
from typing import Any

import aiohttp

from freehold.errors import Forbidden, ModelError
from freehold.labels import DataClass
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

    def require_fit(self, data_class: DataClass) -> None:
        if data_class not in self._settings.readable:
            remedy = f' An admin can allow it with {self._key}.data_class = "private".'
            raise Forbidden(
                f"The {self._name} server is in the cloud, and may not be sent {data_class} data."
                + remedy * (data_class == "private")
            )

    async def post(self, path: str, data_class: DataClass, **body: Any) -> bytes:
        """Once, and to no other address."""
        self.require_fit(data_class)
        headers, server = {}, f"The {self._name} server"
        if secret := self._settings.api_key:
            key = await asyncio.to_thread(self._vault.reveal, secret, f"{self._key}.api_key")
            headers["Authorization"] = f"Bearer {key}"
        url, content = f"{self._settings.url}{path}", bytearray()
        try:
            async with (
                self._turn(),
                self._guard(headers),
                aiohttp.ClientSession(timeout=_TIMEOUT) as http,
                http.post(url, headers=headers, allow_redirects=False, **body) as reply,
            ):
                if reply.status != 200:
                    suspect = self._key + ".api_key" * (reply.status in (401, 403))
                    raise ModelError(f"{server} answered HTTP {reply.status}. Check {suspect}.")
                async for part in reply.content.iter_any():
                    content += part
                    if len(content) > _MAX_REPLY_BYTES:
                        raise ModelError(f"{server} sent more than {_MAX_REPLY_BYTES >> 20} MiB.")
        except aiohttp.ClientConnectorError as error:
            raise ModelError(f"{server} cannot be reached at {self._settings.url}.") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ModelError(f"{server} did not finish its answer.") from error
        return bytes(content)
