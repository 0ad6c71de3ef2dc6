"""The embedded engine: choose a profile, download it, start it, and start it again if it dies."""

import asyncio
import hashlib
import logging
import os
import secrets
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import aiohttp
import orjson
import psutil

from freehold.errors import ModelError
from freehold.models.budget import Budget
from freehold.models.child import Child
from freehold.models.download import HubRefused, Progress, download
from freehold.models.endpoint import Endpoint
from freehold.models.prefixes.slot import CachedSlot
from freehold.models.profiles import TINY, Choice, Profile, profile_named, usable_memory
from freehold.models.weights import Weights
from freehold.settings import EMBEDDED, EngineSettings, ModelSettings

log = logging.getLogger(__name__)

# Threads that spin while they wait decode several times slower on a busy machine.
_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE"}


class Engine:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        home: Path,
        settings: EngineSettings,
        slot: CachedSlot | None,
    ) -> None:
        self.choice = Choice.load(home) or Choice.for_memory(usable_memory())
        self.progress: Progress | None = None
        self.failure: str | None = None
        self._http = http
        self._home = home
        self._settings = settings
        self._slot = slot
        self._child: Child | None = None
        self._starting: asyncio.Task[Endpoint | None] | None = None

    @property
    def profile(self) -> Profile:
        return profile_named(self.choice.profile)

    @property
    def is_starting(self) -> bool:
        return self._starting is not None and not self._starting.done()

    @property
    def is_loading(self) -> bool:
        return self.is_starting and self.profile.path(self._home).exists()

    def start(self) -> asyncio.Task[Endpoint | None]:
        """Begin to start, unless the engine is running or on its way."""
        alive = self._child is not None and self._child.process.returncode is None
        if self._starting is None or not (alive or self.is_starting):
            self._starting = asyncio.create_task(self._start())
        return self._starting

    async def connect(self) -> Endpoint:
        # Stopping one run must not stop a download that others wait for.
        if endpoint := await asyncio.shield(self.start()):
            return await endpoint.connect()
        raise ModelError(self.failure)

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
            with suppress(asyncio.CancelledError):
                await self._starting
        await self._stop_child()

    async def _start(self) -> Endpoint | None:
        self.failure = None
        try:
            await self._obtain()
            if self.choice.notice:
                log.warning(self.choice.notice)
            return await self._launch()
        except (ModelError, OSError, aiohttp.ClientError) as error:
            self.failure = f"The embedded model is not available. {error}"
            log.error(self.failure)
            await self._stop_child()
            return None

    async def _obtain(self) -> None:
        chosen = Choice.load(self._home)
        try:
            await self._download(self.profile)
        except HubRefused as refusal:
            if chosen or self.profile is TINY:
                raise
            log.warning("Falling back to the tiny model, because %s.", refusal)
            await self._download(TINY)
            self.choice = Choice(profile=TINY.name, reason=str(refusal))
        if not Choice.load(self._home):
            self.choice.save(self._home)

    async def _download(self, profile: Profile) -> None:
        if not profile.path(self._home).exists():
            log.info(profile.announcement)
        try:
            await download(self._home, profile, self._note)
        finally:
            self.progress = None

    def _note(self, progress: Progress) -> None:
        self.progress = progress

    async def _launch(self) -> Endpoint:
        path = self.profile.path(self._home)
        weights = await asyncio.to_thread(Weights.of, path)
        endpoint = await self._spawn(weights)
        if weights.template is None:
            weights.template = (await endpoint.probe.ask("/props") or {}).get("chat_template", "")
            weights.save(path)
            if weights.steady_template:
                endpoint = await self._spawn(weights)
        return await endpoint.connect()

    async def _spawn(self, weights: Weights) -> Endpoint:
        await self._stop_child()
        key, errors = secrets.token_urlsafe(32), self._home / "models" / "engine.log"
        context = self._settings.context or self.profile.context
        # All that decides what the bytes of a saved prefix mean. The hash covers the quantisation
        # and the weights' own template.
        representation = {
            "sha256": weights.sha256,
            "template": weights.steady_template,
            "cache": "GGML_TYPE_F16",
            # On a CPU it is slow for a short turn late in a chat, which is the usual case.
            "flash_attention": "LLAMA_FLASH_ATTN_TYPE_DISABLED",
            "speculation": "COMMON_SPECULATIVE_TYPE_NONE",
            "context": context,
            "engine": version("xllamacpp"),
        }
        orders = representation | {
            "weights": str(self.profile.path(self._home)),
            "links": f"{self._slot.links}/" if self._slot else "",
            "temperature": self.profile.temperature,
            "threads": self._settings.threads or _cores(),
            "key": key,
        }
        self._child = await Child.start(
            "freehold.models.engine_process", orders, _ENVIRONMENT, errors
        )
        async for report in self._child.reports():
            settings = ModelSettings(
                url=f"{report['address']}/v1",
                model=self.profile.title,
                max_output=Budget.of(context).output,
            )
            endpoint = Endpoint(self._http, EMBEDDED, settings, key)
            if self._slot:
                namespace = hashlib.sha256(orjson.dumps(representation)).hexdigest()[:24]
                self._slot.attach(endpoint.probe, namespace)
                endpoint.slot = self._slot
            return endpoint
        raise ModelError(
            f"The engine could not load {orders['weights']}; the cause is in {errors}. "
            "If the file is damaged, delete it and it will be downloaded again."
        )

    async def _stop_child(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.stop()


def _cores() -> int:
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(1024)
    return min(len(allowed), max(2, psutil.cpu_count(logical=False) or 0))
