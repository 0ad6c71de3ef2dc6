"""Ask a server what kind it is, and which chat models it has. Nothing here costs money."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
from pydantic import BaseModel

from freehold.errors import Invalid
from freehold.ledger.events import Json
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.table import APIS
from freehold.models.servers.descriptions import Listed, of_ollama, of_openai
from freehold.settings.model_servers import ModelServerSettings, ServerKind, provider_at
from freehold.settings.models import ApiName

MAX_MODELS = 1000
_MAX_BYTES = 16 << 20
#: Showing a model makes Ollama read its weights' header.
_SHOWN_AT_ONCE = 4


class Listing(BaseModel):
    kind: ServerKind
    api: ApiName
    #: The address of its API, which usually ends in `/v1`.
    url: str
    models: list[Listed]


class _Answer(NamedTuple):
    status: int
    content: Any


class Lister:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        table: ModelServerSettings,
        key: str | None,
        seconds: float = 10,
    ) -> None:
        self._http, self._table, self._key, self._seconds = http, table, key, seconds
        self._provider, self._api = provider_at(table.url), table.presumed_api
        self._root = table.url.removesuffix("/v1").removesuffix("/api")
        #: What Ollama has said of each model, by its entry in the list.
        self._shown: dict[str, Listed | None] = {}

    async def ask(self) -> Listing:
        """Raise `Invalid`, with the field that is at fault, unless the server gives its list."""
        if self._key and not self._key.isascii():
            raise Invalid.at("api_key", "A key has only plain letters, digits and signs.")
        try:
            return await self._list()
        except aiohttp.ClientSSLError:
            problem = "has no certificate that can be trusted. If it needs none, begin with http://"
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL):
            problem = "cannot be reached. Check the address, and that the server is running"
        except TimeoutError:
            problem = f"gave no answer within {self._seconds:g} seconds"
        except aiohttp.ClientError:
            problem = "does not answer as a model server does. Check the address and its port"
        raise Invalid.at("url", f"{self._table.url} {problem}.")

    async def _list(self) -> Listing:
        if not self._provider and self._api in ("openai", "ollama"):
            match (await self._ask(f"{self._root}/api/tags")).content:
                case {"data": _}:
                    pass  # llama-server imitates this page.
                case {"models": [*entries]}:
                    return await self._of_ollama(entries)
        answers = []
        for url in self._candidates():
            # Anthropic's list comes in pages of 20 unless more are asked for.
            query = f"?limit={MAX_MODELS}" if self._api == "anthropic" else ""
            answers.append(answer := await self._ask(f"{url}/models{query}"))
            match answer.content:
                case {"data": [*entries]} | [*entries] if answer.status == 200:
                    return await self._of_openai(url, entries)
        raise self._refusal(answers)

    def _candidates(self) -> tuple[str, ...]:
        url = self._table.url
        if self._provider and urlsplit(url).path in ("", "/v1", "/api"):
            return (self._provider.url,)
        return (url,) if url.endswith("/v1") or self._provider else (f"{url}/v1", url)

    async def _of_ollama(self, entries: list[Any]) -> Listing:
        turn = asyncio.Semaphore(_SHOWN_AT_ONCE)
        known, self._shown = self._shown, {}

        async def describe(entry: Json) -> Listed | None:
            if (version := repr(entry)) in known:
                self._shown[version] = known[version]
                return known[version]
            async with turn:
                with suppress(aiohttp.ClientError, TimeoutError):
                    asked = {"model": entry.get("name") or entry.get("model")}
                    status, shown = await self._ask(f"{self._root}/api/show", asked)
                    if status == 200 and isinstance(shown, dict):
                        self._shown[version] = of_ollama(entry, shown)
                        return self._shown[version]
            return of_ollama(entry, {})

        usable = [entry for entry in entries[:MAX_MODELS] if isinstance(entry, dict)]
        models = [*filter(None, await asyncio.gather(*map(describe, usable)))]
        api = self._table.api or "ollama"
        return Listing(kind="ollama", api=api, url=f"{self._root}/v1", models=models)

    async def _of_openai(self, url: str, entries: list[Any]) -> Listing:
        kind: ServerKind = "other"
        # These two lists are public, so they say nothing about the key.
        if self._provider and self._provider.key_check:
            await self._require_key(f"{url}/{self._provider.key_check}")
        elif any(isinstance(one, dict) and one.get("owned_by") == "llamacpp" for one in entries):
            await self._require_key(f"{self._root}/props")
            kind = "llama-server"
        elif self._table.location == "local":
            match (await self._ask(f"{self._root}/api/v0/models")).content:
                case {"data": [{"compatibility_type": _} | {"state": _}, *_] as described}:
                    kind, entries = "lm-studio", described
                case _ if any("organization_owner" in str(one) for one in entries):
                    kind = "lm-studio"
        models = [*filter(None, map(of_openai, entries[:MAX_MODELS]))]
        return Listing(kind=kind, api=self._api, url=url, models=models)

    async def _require_key(self, url: str) -> None:
        if (answer := await self._ask(url)).status in (401, 403):
            raise self._refusal([answer])

    def _refusal(self, answers: list[_Answer]) -> Invalid:
        url = self._table.url
        for status, content in answers:
            # Gemini and xAI answer 400 to a wrong key.
            if status in (401, 403) or (status == 400 and "key" in str(content).lower()):
                if self._key:
                    return Invalid.at(
                        "api_key", "The server refuses this key. Copy it again, whole."
                    )
                return Invalid.at("api_key", "The server asks for a key.")
            if status == 429 or status >= 500:
                return Invalid.at("url", f"{url} is busy or still starting (HTTP {status}).")
            if 300 <= status < 400:
                return Invalid.at("url", f"{url} redirects. Give the address that it leads to.")
        return Invalid.at(
            "url", f"{url} answers, but lists no models. Check the address and its port."
        )

    async def _ask(self, url: str, body: Json | None = None) -> _Answer:
        async with self._http.request(
            "POST" if body else "GET",
            url,
            json=body,
            headers=APIS[self._api].headers(self._key),
            timeout=aiohttp.ClientTimeout(total=self._seconds),
            allow_redirects=False,  # A redirect would take the key to another host.
        ) as response:
            try:
                await response.content.readexactly(_MAX_BYTES)
            except asyncio.IncompleteReadError as whole:
                return _Answer(response.status, json_or_none(whole.partial))
            return _Answer(response.status, None)
