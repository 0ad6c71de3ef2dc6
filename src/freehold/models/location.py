"""Ask a server that is configured as local whether it really runs a model itself."""

import asyncio
import contextlib
import copy
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import aiohttp

from freehold.errors import ModelError, Unavailable
from freehold.ledger.events import Json
from freehold.models import relays
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.refusals import Failed, TransientError, free
from freehold.settings.images import ImageSettings
from freehold.settings.stores import SearchService
from freehold.settings.values import Location
from freehold.vault import Vault

_TIMEOUT = aiohttp.ClientTimeout(total=10)
#: For how long a working server that is neither Ollama nor LiteLLM is not asked again.
_TRUSTED_SECONDS = 60
#: The request itself would meet these too, so they are left for its sender to explain.
_ADDRESS_ERRORS = (aiohttp.ClientConnectorError, aiohttp.InvalidURL, aiohttp.ClientResponseError)
_NOT_SENT = "when asked where the model runs, so nothing was sent"


class _ServerDown(Exception):
    """The server answered with a status that says that it is down or busy."""

    def __init__(self, status: int) -> None:
        self.status = status


class Locator:
    """Knows where one model of one server runs.

    Ollama and LiteLLM are asked before every request, because a model there can be replaced
    under the same name at any moment. The questions hold nothing but the model's name.
    """

    def __init__(self, url: str, model: str, headers: dict[str, str] | None = None) -> None:
        self.relay = relays.relay_by_tag(model)
        #: False until the server has answered once.
        self.is_known = self.relay is not None
        self.on_change: Callable[[], None] = lambda: None
        self._url, self._root = url, url.removesuffix("/v1")
        self._model, self._headers = model, headers or {}
        self._asking: asyncio.Task[Exception | None] | None = None
        #: The server is of a kind that says where its models run.
        self._reports_location = self._is_litellm = False
        self._has_worked = False
        self._asked_at = 0.0
        #: Ollama's latest entry for the model, and what `/api/show` said of that version.
        self._shown: tuple[Json, Json] = {}, {}

    @property
    def location(self) -> Location:
        return "cloud" if self.relay else "local"

    def assume(self, relay: relays.RelayTarget | None) -> None:
        """Take where the model runs from its server's list. A request still asks for itself."""
        self.is_known = True
        self._note(relay)

    async def refresh(self, seconds: float | None) -> None:
        """Bring `relay` up to date, if the server answers in that time."""
        if self.needs_check:
            await asyncio.wait([self._begin_asking()], timeout=seconds)

    @contextlib.asynccontextmanager
    async def requiring_location(self, expected: Location) -> AsyncIterator[None]:
        """Raise before a request is sent, unless the model still runs in the expected location."""
        await self._ask()
        if self.location != expected:
            now = f"now runs at {self.relay.host}" if self.relay else "no longer runs in the cloud"
            raise _unsent(f"{now}, so the request was not sent")
        with self._noting_success():
            yield

    @contextlib.asynccontextmanager
    async def requiring_local(self, table: str, headers: dict[str, str]) -> AsyncIterator[None]:
        """Raise before a request is sent, unless the model is local. `table` names its settings."""
        self._headers = headers
        try:
            await self._ask()
        except Failed as error:
            raise ModelError(f"The {table} server {error}.") from None
        if self.relay:
            raise ModelError(
                f"The {table} model {self._model} runs in the cloud, at {self.relay.host}, so "
                f'nothing was sent. In [{table}], name a local model or set location = "cloud".'
            )
        with self._noting_success():
            yield

    @contextlib.contextmanager
    def _noting_success(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._has_worked = False
            raise
        self._has_worked = True

    @property
    def _cannot_relay(self) -> bool:
        """Whether the server has answered a request, and is neither Ollama nor LiteLLM.

        Missing pages alone prove nothing, because a proxy can answer 404 while Ollama is down.
        """
        return self._has_worked and not self._reports_location

    @property
    def needs_check(self) -> bool:
        if self._cannot_relay and time.monotonic() - self._asked_at < _TRUSTED_SECONDS:
            return False
        return not relays.relay_by_tag(self._model)

    async def _ask(self) -> None:
        if self.needs_check and (error := await asyncio.shield(self._begin_asking())):
            # Several requests can wait for one answer, and each rewords its own error.
            raise copy.copy(error) if isinstance(error, ModelError) else error

    def _begin_asking(self) -> asyncio.Task[Exception | None]:
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._try_to_learn())
        return self._asking

    async def _try_to_learn(self) -> Exception | None:
        """Return what kept the server from answering, if anything did."""
        try:
            async with aiohttp.ClientSession(timeout=_TIMEOUT, headers=self._headers) as http:
                await self._learn(http)
        except _ServerDown as failing:
            return _unsent(f"answered {failing.status} {_NOT_SENT}")
        except Failed as refusal:
            return refusal
        except _ADDRESS_ERRORS as error:
            return error
        except (aiohttp.ClientError, TimeoutError):
            # A server with one thread answers nothing else while it writes a long reply.
            if not self._cannot_relay:
                return _unsent(f"gave no answer {_NOT_SENT}")
        self.is_known, self._asked_at = True, time.monotonic()
        return None

    async def _learn(self, http: aiohttp.ClientSession) -> None:
        kinds = [self._ask_ollama, self._ask_litellm]
        try:
            for ask in reversed(kinds) if self._is_litellm else kinds:
                if await ask(http):
                    self._reports_location, self._is_litellm = True, ask == self._ask_litellm
                    return
        except _ServerDown as error:
            if self._reports_location or not await self._gives_status_for_any_page(
                http, error.status
            ):
                raise
        self._reports_location = False

    async def _ask_ollama(self, http: aiohttp.ClientSession) -> bool:
        """Return whether the server is Ollama."""
        entry = None
        match await self._json(http, f"{self._root}/api/tags"):
            case {"data": _}:  # llama-server imitates this page, and relays nothing.
                return False
            case {"models": list(models)}:
                entry = relays.ollama_entry(models, self._model)
        # Showing a model makes Ollama read its weights' header, so that is done once a version.
        if not (entry and entry.get("digest") and entry == self._shown[0]):
            shown = await self._json(http, f"{self._root}/api/show", {"model": self._model})
            self._shown = entry or {}, shown if isinstance(shown, dict) else {}
        described = {key: value for part in self._shown for key, value in part.items() if value}
        if entry is None and described.keys().isdisjoint(("remote_host", "modelfile", "details")):
            return False
        self._note(relays.ollama_relay(self._model, described))
        return True

    async def _ask_litellm(self, http: aiohttp.ClientSession) -> bool:
        """Return whether the server is LiteLLM."""
        match await self._json(http, f"{self._root}/model/info"):
            case {"data": list(listed)}:
                deployments = [
                    one
                    for one in listed
                    if isinstance(one, dict) and isinstance(one.get("litellm_params"), dict)
                ]
                if deployments:
                    self._note(relays.litellm_relay(self._model, deployments))
                    return True
            case None if await self._denies_page(http, f"{self._root}/model/info"):
                advice = 'Let its key read /model/info, or set location = "cloud"'
                problem = "will not say where the model runs, so nothing was sent"
                raise free(Failed(f"{problem}. {advice}"))
        return False

    async def _denies_page(self, http: aiohttp.ClientSession, url: str) -> bool:
        """Return whether the server has this page, and refuses it to a key that it accepts."""
        return (
            await _status(http, url) in (401, 403)
            and await _status(http, f"{self._root}/no-such-page") == 404
            and await _status(http, f"{self._url}/models") == 200
        )

    async def _gives_status_for_any_page(self, http: aiohttp.ClientSession, status: int) -> bool:
        """Tell a working server that gives this status in place of 404 from one that is down."""
        if await self._json(http, f"{self._url}/models") is None:
            return False
        return await _status(http, f"{self._root}/no-such-page") == status

    async def _json(self, http: aiohttp.ClientSession, url: str, body: Json | None = None) -> Any:
        """Return None for a page that the server lacks. Raise if the server is failing."""
        method = "POST" if body else "GET"
        async with http.request(method, url, json=body, allow_redirects=False) as response:
            if response.status in (408, 429) or (response.status >= 500 and response.status != 501):
                raise _ServerDown(response.status)
            return json_or_none(await response.read()) if response.status == 200 else None

    def _note(self, relay: relays.RelayTarget | None) -> None:
        if relay != self.relay:
            self.relay = relay
            self.on_change()


async def _status(http: aiohttp.ClientSession, url: str) -> int:
    async with http.get(url, allow_redirects=False) as response:
        return response.status


def _unsent(problem: str) -> ModelError:
    return free(TransientError(problem))


class ServiceAccess:
    """The key and the location check of a server for images, speech, embedding or reranking."""

    def __init__(self, table: str, settings: SearchService | ImageSettings, vault: Vault) -> None:
        self._table, self._secret, self._vault = table, settings.api_key, vault
        self._url = settings.url
        url, model, is_local = settings.url, settings.model, settings.location == "local"
        self._locator = Locator(url, model) if url and model and is_local else None

    async def headers(self) -> dict[str, str]:
        if not self._secret:
            return {}
        key = await asyncio.to_thread(self._vault.reveal, self._secret, f"{self._table}.api_key")
        return {"Authorization": f"Bearer {key}"}

    async def reach(self, path: str) -> str:
        """Post an empty request. A server that has the route turns it away, and charges nothing."""
        url, timeout = f"{self._url}{path}", aiohttp.ClientTimeout(15)
        headers = await self.headers()
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout, headers=headers) as http,
                http.post(url, json={}, allow_redirects=False) as reply,
            ):
                status = reply.status
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"Nothing answers at {self._url}.") from error
        if status in (401, 403):
            raise Unavailable(f"The server refused the key, with HTTP {status}.")
        if status in (404, 405) or 300 <= status < 400 or status > 500:
            raise Unavailable(f"{url} answered HTTP {status}. Should the address end in /v1?")
        return f"{url} answers"

    def guard(self, headers: dict[str, str]) -> contextlib.AbstractAsyncContextManager[None]:
        """Enter this around each request. It raises if a model that should be local is not."""
        return (
            self._locator.requiring_local(self._table, headers)
            if self._locator
            else contextlib.nullcontext()
        )
