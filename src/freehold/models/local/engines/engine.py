"""One profile's process: launch it, say how much memory it takes, and stop it."""

import asyncio
import logging
import secrets
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from freehold.errors import ModelError
from freehold.ledger.events import Json
from freehold.models.apis.probe import Traits
from freehold.models.endpoint import Endpoint
from freehold.models.local.artifacts import Artifact, Choice
from freehold.models.local.engines import llama, sglang
from freehold.models.local.engines.launch import Launched, LaunchPlan, identity_of
from freehold.models.local.prefixes.slots import Slots
from freehold.models.local.prefixes.tiers import Tiers
from freehold.models.local.weights import Weights, files_of
from freehold.models.tokens import Budget
from freehold.models.tuning import SMALL_PARAMETERS, Card
from freehold.settings.models import ModelSettings, ProfileSettings, Tuning

#: Memory is estimated from these until the process has been measured.
_BYTES_A_TOKEN, _OVERHEAD = 32 << 10, 128 << 20
#: Before weights are loaded, their parameters are guessed from their size at about five bits each.
_BYTES_A_PARAMETER = 0.6
#: The flags of llama-server that set sampling, with the names that a request has for them.
_SAMPLING_FLAGS = {
    "temp": "temperature",
    "top-p": "top_p",
    "top-k": "top_k",
    "min-p": "min_p",
    "presence-penalty": "presence_penalty",
}

log = logging.getLogger(__name__)


def memory_for(weights: int, tokens: int) -> int:
    """Estimate the bytes that an engine needs for weights of this size, and this much context."""
    return weights + tokens * _BYTES_A_TOKEN + _OVERHEAD


class Engine:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        home: Path,
        name: str,
        profile: ProfileSettings,
        artifacts: dict[str, Artifact],
        tiers: Tiers | None,
    ) -> None:
        self.name, self.profile = name, profile
        self.draft = artifacts[profile.draft] if profile.draft else None
        #: The built-in weights that an admin chose, for a profile that names none.
        self.built_in: str | None = None
        self.endpoint: Endpoint | None = None
        #: How it was last started, and with which weights.
        self.configuration: Json = {}
        self._launched_with: Artifact | None = None
        self._projector_at_launch: Path | None = None
        self._http, self._home, self._artifacts = http, home, artifacts
        self._tiers = None if profile.engine == "sglang" else tiers
        self._launched: Launched | None = None
        self._slots: Slots | None = None
        self._measured = 0
        self._traits = Traits()

    @property
    def artifact(self) -> Artifact:
        named = self.profile.artifact
        return self._artifacts[named] if named else Choice.of(self._home, self.built_in).artifact

    @property
    def context(self) -> int:
        usual = sglang.CONTEXT if self.profile.engine == "sglang" else self.artifact.context
        return self.profile.context or usual

    @property
    def parallel(self) -> int | None:
        return self.profile.parallel or (None if self.profile.engine == "sglang" else 1)

    @property
    def speculation(self) -> str:
        return self.profile.speculation or self.artifact.speculation

    @property
    def is_up(self) -> bool:
        return self._launched is not None and self._launched.child.is_alive

    @property
    def has_died(self) -> bool:
        return self._launched is not None and not self.is_up

    @property
    def is_outdated(self) -> bool:
        return self.is_up and not (
            self._has_launched and self._projector == self._projector_at_launch
        )

    @property
    def window(self) -> int:
        """The context in tokens. llama.cpp gives no more than the weights were trained for."""
        asked = self.context
        return min(asked, self._traits.window or asked) if self._has_launched else asked

    @property
    def is_small(self) -> bool:
        if self.profile.size != "auto" or self.profile.engine == "sglang":
            return self.profile.size == "small"
        if self.profile.gpu is False or (self._has_launched and not self.configuration["gpu"]):
            return True
        size = self._size_of(self.artifact) or (self.artifact.gigabytes or 0) * 1e9
        seen = self._traits.parameters if self._has_launched else None
        return 0 < (seen or size / _BYTES_A_PARAMETER) < SMALL_PARAMETERS

    @property
    def can_think(self) -> bool:
        return self._traits.can_think if self._has_launched else self.artifact.can_think

    @property
    def estimated_memory(self) -> int | None:
        """The bytes that it should need, or None if it takes all, as SGLang does of its GPU."""
        if self.profile.memory_mib:
            return self.profile.memory_mib << 20
        if self.profile.engine == "sglang":
            return None
        parts = (self.artifact, self.artifact.projector, self.draft)
        size = sum(self._size_of(part) for part in parts if part)
        return memory_for(size, self.window * (self.parallel or 1))

    @property
    def memory(self) -> int | None:
        measured = self._has_launched and not self.profile.memory_mib
        estimate = self.estimated_memory
        return estimate and max(estimate, self._measured if measured else 0)

    @property
    def _projector(self) -> Path | None:
        projector = self.artifact.projector
        return path if projector and (path := projector.path(self._home)).exists() else None

    @property
    def _has_launched(self) -> bool:
        return self.artifact == self._launched_with

    def _size_of(self, artifact: Artifact) -> int:
        path = artifact.path(self._home)
        return sum(file.stat().st_size for file in files_of(path)) if path.exists() else 0

    def _card_of(self, artifact: Artifact) -> Card:
        """Return the recommended sampling, less what the operator's flags already set."""
        unset = {name: None for flag, name in _SAMPLING_FLAGS.items() if flag in self.profile.flags}
        plain, thinking = artifact.card.plain, artifact.card.thinking or artifact.card.plain
        return Card(
            plain=plain.model_copy(update=unset), thinking=thinking.model_copy(update=unset)
        )

    def measure(self) -> None:
        if self._launched:
            with suppress(psutil.Error):
                self._measured = psutil.Process(self._launched.child.process.pid).memory_info().rss

    async def launch(self) -> None:
        artifact, self._measured = self.artifact, 0
        path = artifact.path_to_load(self._home)
        weights = await asyncio.to_thread(Weights.of, self._home, path)
        self._projector_at_launch = self._projector
        endpoint = await self._spawn_with_vision(artifact, weights)
        if weights.template is None and self.profile.engine != "sglang":
            weights.template = (await endpoint.probe.ask("/props") or {}).get("chat_template", "")
            weights.save(self._home, path)
            if weights.stable_template:
                endpoint = await self._spawn_with_vision(artifact, weights)
        self._traits = (await endpoint.connect()).traits
        endpoint.settings.max_output = Budget.of(self.window, self.profile.max_output).output
        self.measure()
        self.endpoint = endpoint
        self.retune()

    def retune(self) -> None:
        """Pass the profile's size, thinking and sampling on to the endpoint, if it is up."""
        if endpoint := self.endpoint:
            tuning = self.profile.model_dump(include={*Tuning.model_fields})
            tuning["size"] = "small" if self.is_small else "large"
            endpoint.settings = endpoint.settings.model_copy(update=tuning)

    async def stop(self) -> None:
        launched, slots, was_up = self._launched, self._slots, self.is_up
        self.endpoint = self._launched = self._slots = None
        try:
            if slots:
                await slots.close(saving=was_up)
        finally:
            if launched:
                await launched.child.stop()

    async def _spawn_with_vision(self, artifact: Artifact, weights: Weights) -> Endpoint:
        """Start with the vision projector, or without it if the engine cannot work with it."""
        if projector := self._projector_at_launch:
            with suppress(ModelError):
                endpoint = await self._spawn(artifact, weights, projector)
                # With a projector, an old llama-server can neither save nor empty a slot.
                if not self._slots or await endpoint.probe.ask("/slots/0?action=erase", {}):
                    return endpoint
            log.warning("%s cannot see images, as its engine fails with %s.", self.name, projector)
        return await self._spawn(artifact, weights, None)

    async def _spawn(
        self, artifact: Artifact, weights: Weights, projector: Path | None
    ) -> Endpoint:
        await self.stop()
        draft, home = self.draft, self._home
        drafting = None
        if draft:
            drafting = await asyncio.to_thread(Weights.of, home, draft.path_to_load(home))
        links = home / "cache" / "links" / self.name if self._tiers else None
        if links:
            links.mkdir(parents=True, exist_ok=True)
        key = secrets.token_hex(32)
        plan = LaunchPlan(
            home,
            self.name,
            self.profile,
            artifact,
            weights,
            draft,
            drafting,
            self.context,
            key,
            links,
            projector,
        )
        start = sglang.start if self.profile.engine == "sglang" else llama.start
        launched = await start(self._http, plan)
        self._launched, self._launched_with = launched, artifact
        self.configuration = launched.representation | launched.details
        settings = ModelSettings(
            url=f"{launched.address}/v1",
            model=self.name if self.profile.engine == "sglang" else artifact.title,
            context=plan.context,
        )
        endpoint = Endpoint(self._http, self.name, settings, key)
        endpoint.card, endpoint.on_cpu = self._card_of(artifact), not self.configuration["gpu"]
        if self.profile.engine == "sglang":  # Even if it cannot be asked, people are kept apart.
            endpoint.traits.server = "sglang"
        if self._tiers and links:
            # llama.cpp saves no state for a draft, and fails on a prefix restored without it.
            saves = self.speculation in ("none", "ngram")
            namespace, count = identity_of(launched.representation), self.parallel or 1
            endpoint.slots = self._slots = Slots(
                self._tiers, endpoint.probe, namespace, links, count, saves=saves
            )
        return endpoint
