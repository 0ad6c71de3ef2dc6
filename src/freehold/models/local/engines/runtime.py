"""Start profiles' engines on demand and stop them when idle, within a budget of memory.

Callers give only a profile's name. Paths, ports and flags come from the settings alone.
"""

import asyncio
import errno
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import aiohttp

from freehold.cluster.background import cancel_and_wait
from freehold.errors import FreeholdError, ModelError
from freehold.models.apis.refusals import Failed, NotReady
from freehold.models.endpoint import Endpoint
from freehold.models.local.artifacts import BUILT_IN, Artifact, Choice, artifacts_of, usable_memory
from freehold.models.local.download import DownloadProgress, download
from freehold.models.local.engines import gpus
from freehold.models.local.engines.engine import Engine
from freehold.models.local.engines.launch import OutOfMemory
from freehold.models.local.fallback import best_obtainable
from freehold.models.local.prefixes.tiers import Tiers
from freehold.settings import Settings
from freehold.settings.models import EngineSettings, ProfileSettings

State = Literal["stopped", "downloading", "starting", "running", "failed"]

_POLL_SECONDS = 0.05
#: After this many crashes within this time, an engine starts again only when it is asked for.
_MAX_CRASHES, _CRASH_SECONDS = 3, 300
#: The most seconds between two starts that probes ask for. Each start can load gigabytes.
_LONGEST_PAUSE = 60

log = logging.getLogger(__name__)


class _ChoiceChanged(Exception):
    """Another built-in model was chosen while one was being downloaded."""


@dataclass
class ManagedEngine:
    engine: Engine
    #: The profile and the artifacts that it was made from. If they change, it is replaced.
    made_from: object
    #: How many calls are in flight, or wait for it to start.
    users: int = 0
    last_used: float = 0
    #: Accounts that asked to keep it up, and until when.
    holds: dict[str, float] = field(default_factory=dict)
    starting: asyncio.Task[None] | None = None
    #: While this is above zero it takes no new call, and it stops once those in flight are over.
    pending_stops: int = 0
    stopping: asyncio.Task[None] | None = None
    failure: str | None = None
    #: How many starts in a row have failed for a reason that may pass, and when to try again.
    failed_starts: int = 0
    retry_at: float = 0
    crashes: list[float] = field(default_factory=list)
    has_run: bool = False

    @property
    def is_starting(self) -> bool:
        return self.starting is not None and not self.starting.done()

    @property
    def needs(self) -> list[str]:
        """The names of the artifacts that it may be waiting for."""
        engine = self.engine
        # One with no artifact of its own may be falling back to another built-in one.
        falls_back = self.is_starting and not engine.profile.artifact
        needed = (engine.draft, engine.artifact, *(BUILT_IN.values() if falls_back else ()))
        return [artifact.name for artifact in needed if artifact]

    @property
    def error(self) -> Failed:
        """The error to raise if the engine is not up after a start."""
        if self.failure is None:
            return NotReady(f"The model {self.engine.name} was stopped while it was starting.")
        return NotReady(self.failure) if self.failed_starts else Failed(self.failure)

    def note_failure(self, cause: str, *, transient: bool) -> None:
        self.failure = f"The model {self.engine.name} is not available. {cause}"
        if not (transient and self.failed_starts):
            log.error(self.failure)
        self.retry_at = time.monotonic() + min(2**self.failed_starts, _LONGEST_PAUSE)
        self.failed_starts = self.failed_starts + 1 if transient else 0

    @property
    def is_kept_loaded(self) -> bool:
        return any(until > time.monotonic() for until in self.holds.values())


class Runtime:
    artifacts: dict[str, Artifact]
    #: The bytes of memory that the engines share.
    budget: int

    def __init__(self, http: aiohttp.ClientSession, home: Path, tiers: Tiers | None) -> None:
        """There are no profiles until `apply` is called."""
        self.managed_engines: dict[str, ManagedEngine] = {}
        #: By artifact: downloads under way, and why the last one failed.
        self.progress: dict[str, DownloadProgress] = {}
        self.problems: dict[str, str] = {}
        #: Why the last upgrade changed nothing.
        self.upgrade_problem: str | None = None
        self._upgrading: asyncio.Task[None] | None = None
        self._http, self._home, self._tiers, self._settings = http, home, tiers, EngineSettings()
        self._built_in: str | None = None
        #: The engines whose profiles were changed or removed, and the tasks that will stop them.
        self._retiring: dict[asyncio.Task[None], ManagedEngine] = {}
        self._downloads: dict[str, asyncio.Task[ModelError | None]] = {}
        self._launching = asyncio.Lock()
        self._idle_gpus: list[str] | None = None

    def apply(self, settings: Settings, profiles: dict[str, ProfileSettings]) -> None:
        """Have an engine for each of these profiles. One that is replaced finishes its calls."""
        self.artifacts, self._built_in = artifacts_of(self._home, settings), settings.built_in_model
        self._settings, given = settings.engine, settings.engine.memory_mib
        self.budget = given << 20 if given else usable_memory() * 4 // 5
        if self._tiers:
            self._tiers.resize(settings.engine)
        old, new = self.managed_engines, dict[str, ManagedEngine]()
        for name, profile in profiles.items():
            used = [self.artifacts[one] for one in (profile.artifact, profile.draft) if one]
            if name in old and old[name].made_from == (profile, used):
                new[name] = old[name]
            else:
                engine = Engine(self._http, self._home, name, profile, self.artifacts, self._tiers)
                new[name], self._idle_gpus = ManagedEngine(engine, (profile, used)), None
            new[name].engine.built_in = self._built_in
        for name, managed in old.items():
            if new.get(name) is not managed:
                self._retire(managed, is_removed=name not in new)
        self.managed_engines = new

    @property
    def choice(self) -> Choice | None:
        return Choice.load(self._home, self._built_in)

    def state(self, name: str) -> State:
        managed = self.managed_engines[name]
        if managed.is_starting:
            return "downloading" if self.download_for(name) else "starting"
        return "running" if managed.engine.is_up else "failed" if managed.failure else "stopped"

    def download_for(self, name: str) -> DownloadProgress | None:
        managed = self.managed_engines.get(name)
        under_way = (self.progress.get(one) for one in (managed.needs if managed else ()))
        return next(filter(None, under_way), None)

    async def idle_gpus(self) -> list[str]:
        engines = [managed.engine for managed in self.managed_engines.values()]
        if self._idle_gpus is None:
            self._idle_gpus = await gpus.idle_gpus(self._home, [e.profile for e in engines])
        return [] if any(engine.configuration.get("gpu") for engine in engines) else self._idle_gpus

    @asynccontextmanager
    async def running(self, name: str) -> AsyncIterator[Endpoint]:
        """Start a profile if need be, and yield its endpoint. It stays up meanwhile."""
        while (managed := self.managed_engines.get(name)) and managed.pending_stops:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        if managed is None:
            raise Failed(f"The model {name} was removed.")
        managed.users += 1
        try:
            if starting := self.start(name):
                # Stopping one run must not stop a download that others wait for.
                await asyncio.wait([starting])
            if not (endpoint := managed.engine.endpoint):
                raise managed.error
            yield await endpoint.connect()
        finally:
            managed.users, managed.last_used = managed.users - 1, time.monotonic()

    async def ping(self, name: str) -> None:
        """Start it if another try is due. Raise unless it comes up or its download advances."""
        managed = self.managed_engines[name]
        if (
            managed.failed_starts
            and not managed.is_starting
            and time.monotonic() < managed.retry_at
        ):
            raise managed.error
        starting = self.start(name)
        while starting and not starting.done():
            if (progress := self.download_for(name)) and progress.done:
                return  # Those who wait should now see the download, and not why it once failed.
            await asyncio.wait([starting], timeout=0.5)
        if not managed.engine.is_up:
            raise managed.error

    def start(self, name: str) -> asyncio.Task[None] | None:
        """Start a profile in the background, and return that task. Return None if it is up."""
        managed = self.managed_engines[name]
        if not (managed.is_starting or managed.engine.is_up):
            managed.starting = asyncio.create_task(self._start(managed))
        return managed.starting if managed.is_starting else None

    def pull(self, artifact: Artifact) -> asyncio.Task[ModelError | None]:
        if artifact.name not in self._downloads:
            self.problems.pop(artifact.name, None)
            self.progress[artifact.name] = DownloadProgress(title=artifact.title, done=0, total=0)
            self._downloads[artifact.name] = task = asyncio.create_task(self._download(artifact))
            task.add_done_callback(lambda _: self._forget_download(artifact.name))
        return self._downloads[artifact.name]

    def upgrade(self) -> None:
        """Fetch a better built-in model in the background. The present one serves until then."""
        if not self.is_upgrading:
            self.upgrade_problem = None
            self._upgrading = asyncio.create_task(self._upgrade())

    @property
    def is_upgrading(self) -> bool:
        return self._upgrading is not None and not self._upgrading.done()

    @property
    def upgrade_progress(self) -> DownloadProgress | None:
        under_way = (self.progress.get(name) for name in BUILT_IN if self.is_upgrading)
        return next(filter(None, under_way), None)

    async def stop(self, name: str, *, at_once: bool = False) -> None:
        """Stop a profile. Unless `at_once`, first wait for its calls in flight."""
        await self._stop(self.managed_engines[name], at_once=at_once)

    async def _stop(self, managed: ManagedEngine, *, at_once: bool = False) -> None:
        if at_once and managed.starting:
            managed.starting.cancel()
            await asyncio.wait([managed.starting])
        managed.pending_stops += 1
        try:
            while managed.users and managed.engine.is_up and not at_once:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
            if not managed.is_starting:
                await managed.engine.stop()
        finally:
            managed.pending_stops -= 1

    async def maintain(self, allowed: Callable[[str], bool], default: str) -> None:
        """Restart dead engines, and stop idle or barred ones. This waits for no call in flight."""
        now = time.monotonic()
        for name, managed in self.managed_engines.items():
            if self.managed_engines.get(name) is not managed:
                continue  # It was replaced while this waited for another.
            engine, idle = managed.engine, now - managed.last_used
            unwanted = idle > self._settings.idle_minutes * 60 and not managed.is_kept_loaded
            # The first chat of the morning must not wait for a load, unless the operator says so.
            if name == default and "idle_minutes" not in self._settings.model_fields_set:
                unwanted = False
            if not allowed(name):
                if managed.is_starting or engine.is_up or engine.has_died:
                    await self._stop(managed, at_once=True)
            elif managed.is_starting or managed.pending_stops:
                continue
            elif engine.has_died:
                await self._restart(managed)
            elif engine.is_up:
                engine.measure()
                is_idle = unwanted and not managed.users
                if is_idle or self._must_evict(managed) or engine.is_outdated:
                    managed.stopping = asyncio.create_task(self._stop(managed))
                    await asyncio.sleep(0)  # This lets the task count itself as a pending stop.

    async def close(self) -> None:
        if self._upgrading:
            self._upgrading.cancel()
        every = [*self.managed_engines.values(), *self._retiring.values()]
        await cancel_and_wait(self._retiring)
        await asyncio.gather(*(self._stop(managed, at_once=True) for managed in every))
        await asyncio.gather(*filter(None, (managed.stopping for managed in every)))
        # These come last, since a profile that is still starting would begin its download again.
        await cancel_and_wait(self._downloads.values())

    def _retire(self, managed: ManagedEngine, *, is_removed: bool) -> None:
        async def stop_when_unused() -> None:
            while managed.users:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
            await self._stop(managed, at_once=True)

        if is_removed and managed.starting and managed.is_starting:
            # Another engine that waits for one of these begins it again, from where it stopped.
            for name in self._downloads.keys() & managed.needs:
                self._downloads[name].cancel()
            managed.starting.cancel()
        self._retiring[task := asyncio.create_task(stop_when_unused())] = managed
        task.add_done_callback(self._retiring.pop)

    async def _restart(self, managed: ManagedEngine) -> None:
        name, now = managed.engine.name, time.monotonic()
        managed.crashes = [*(at for at in managed.crashes if now - at < _CRASH_SECONDS), now]
        if len(managed.crashes) <= _MAX_CRASHES:
            log.warning("The engine of %s died, and is starting again.", name)
            self.start(name)
        else:
            managed.failure = f"The engine of {name} keeps dying. See models/engine-{name}.log."
            await self._stop(managed)

    async def _start(self, managed: ManagedEngine) -> None:
        engine, managed.failure = managed.engine, None
        # An engine that this one replaces has the same log and folders, and may fill the memory.
        earlier = [task for task, old in self._retiring.items() if old.engine.name == engine.name]
        try:
            await engine.stop()
            await self._obtain(managed)
            if earlier:
                await asyncio.wait(earlier)
            async with self._launching:
                await self._make_room(managed)
                await engine.launch()
                self._require_room_for(engine.memory)
            managed.last_used, managed.has_run, managed.failed_starts = time.monotonic(), True, 0
        except OutOfMemory as error:
            needed, total = engine.estimated_memory or 0, usable_memory()
            remedy = "Close other programs, or choose a smaller model or context."
            if needed > total:
                remedy = (
                    f"It needs about {needed >> 20} MiB, and this machine has {total >> 20}. "
                    "Choose a smaller model or context."
                )
            managed.note_failure(f"{error} {remedy}", transient=needed <= total)
        except (FreeholdError, OSError, aiohttp.ClientError) as error:
            managed.note_failure(str(error), transient=_is_transient(error))
        finally:
            if managed.failure or engine.endpoint is None:
                await engine.stop()

    async def _make_room(self, managed: ManagedEngine) -> None:
        self._require_room_for(managed.engine.estimated_memory)
        while self._over_budget([managed, *self._up()]):
            await self._stop(self._first_to_evict())

    def _require_room_for(self, needed: int | None) -> None:
        if self._settings.memory_mib and needed and needed > self.budget:
            raise ModelError(
                f"It needs about {needed >> 20} MiB, and engine.memory_mib is {self.budget >> 20}."
            )

    def _up(self) -> list[ManagedEngine]:
        return [managed for managed in self.managed_engines.values() if managed.engine.is_up]

    def _over_budget(self, managed_engines: list[ManagedEngine]) -> bool:
        return (
            len(managed_engines) > 1
            and sum(t.engine.memory or self.budget for t in managed_engines) > self.budget
        )

    def _must_evict(self, managed: ManagedEngine) -> bool:
        if any(other.pending_stops for other in self.managed_engines.values()):
            return False  # Stopping that one may free enough memory.
        return self._over_budget(self._up()) and managed is self._first_to_evict()

    def _first_to_evict(self) -> ManagedEngine:
        return min(self._up(), key=lambda t: (t.users > 0, t.is_kept_loaded, t.last_used))

    async def _obtain(self, managed: ManagedEngine) -> None:
        engine = managed.engine
        if engine.draft:
            await self._fetch(engine.draft)
        if engine.profile.artifact:
            await self._fetch(engine.artifact)
            return
        # Someone who will not wait for a large download can choose another meanwhile.
        while True:
            with suppress(_ChoiceChanged):
                choice = await self._obtain_chosen()
                break
        if choice.notice and not managed.has_run:
            log.warning(choice.notice)

    async def _obtain_chosen(self) -> Choice:
        chosen = self.choice
        fetch = partial(self._fetch, wanted=lambda: self.choice == chosen)
        if chosen:
            await fetch(chosen.artifact)
            return chosen
        best = await best_obtainable(fetch, last_resort=True)
        if not self.choice:
            best.save(self._home)
        return best

    async def _upgrade(self) -> None:
        chosen = self.choice
        fetch = partial(self._fetch, wanted=lambda: self.choice == chosen)
        try:
            (await best_obtainable(fetch, last_resort=False)).save(self._home)
        except _ChoiceChanged:
            pass
        except (ModelError, OSError) as error:
            self.upgrade_problem = f"The model was not upgraded: {str(error).removesuffix('.')}."

    async def _fetch(self, artifact: Artifact, wanted: Callable[[], bool] = lambda: True) -> None:
        while not artifact.path(self._home).exists():
            pulling = self.pull(artifact)
            await asyncio.wait([pulling], timeout=0.5)
            if pulling.done() and not pulling.cancelled() and (error := pulling.result()):
                raise error
            if not wanted():
                if Choice.of(self._home, self._built_in).name != artifact.name:
                    pulling.cancel()
                raise _ChoiceChanged

    async def _download(self, artifact: Artifact) -> ModelError | None:
        if artifact.repository and not artifact.path(self._home).exists():
            log.info(artifact.announcement)
        try:
            await download(
                self._home, artifact, lambda at: self.progress.update({artifact.name: at})
            )
        except (ModelError, OSError) as error:
            self.problems[artifact.name] = str(error)
            return error if isinstance(error, ModelError) else ModelError(str(error))
        return None

    def _forget_download(self, name: str) -> None:
        del self._downloads[name], self.progress[name]


def _is_transient(error: Exception) -> bool:
    # An engine that dies just after it has started shows only as a lost connection.
    is_short_of_resources = getattr(error, "errno", None) in (errno.ENOMEM, errno.EAGAIN)
    return isinstance(error, NotReady | aiohttp.ClientConnectionError) or is_short_of_resources
