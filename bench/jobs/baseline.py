"""What the two other harnesses share: Freehold's engine, a prompt, and the clock."""

import argparse
import asyncio
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from bench.jobs.in_freehold import built_in_name
from bench.jobs.tools import Tools
from freehold.cli.qualify.attempt import IDLE_BETWEEN
from freehold.cli.qualify.jobs import SECONDS, Job
from freehold.cli.qualify.outcome import Outcome
from freehold.cli.qualify.scratch import until_idle
from freehold.ledger.events import Json
from freehold.models.local.artifacts import BUILT_IN, Artifact
from freehold.models.local.engines import llama
from freehold.models.local.engines.launch import LaunchPlan
from freehold.models.local.weights import Weights
from freehold.settings.models import ProfileSettings

SYSTEM = (
    "You are a household assistant. Use the tools when a request needs them, and answer directly "
    "when it does not. Change only what you are asked to change. If you cannot do something, say "
    "so. Be brief, and answer in the user's language."
)

_WARM_UP = Job(id="warm-up", kind="question", say=["Hello!"], zone="UTC")
_WARM_UP_SECONDS = 600


class GaveUp(Exception):
    """The harness ended without an answer."""


@dataclass
class Engine:
    http: aiohttp.ClientSession
    address: str
    key: str
    #: For each request: the sampling, and the switch that turns thinking off.
    options: Json
    process: psutil.Process

    async def ask(self, path: str, body: Json | None = None) -> Json:
        method, headers = "POST" if body else "GET", {"Authorization": f"Bearer {self.key}"}
        async with self.http.request(
            method, self.address + path, json=body, headers=headers
        ) as got:
            if not got.ok:
                raise GaveUp(f"The engine refused: {await got.text()}")
            return await got.json()


#: Takes a message of the person's, and returns the answer.
Say = Callable[[str], Awaitable[str]]
#: Opens a chat. Its last argument takes the lines of the transcript.
OpenChat = Callable[[Engine, Tools, Callable[[str], None]], AbstractAsyncContextManager[Say]]


@asynccontextmanager
async def open_engine(options: argparse.Namespace) -> AsyncIterator[Engine]:
    name = built_in_name(options)
    artifact = BUILT_IN[name] if name else Artifact(name="given", title="given", place="")
    artifact = artifact.model_copy(update={"place": str(options.weights)})
    sampling = options.sampling or artifact.card.plain.model_dump(exclude_none=True)
    with tempfile.TemporaryDirectory() as home:
        plan = LaunchPlan(
            home=Path(home),
            name="baseline",
            profile=ProfileSettings(engine="embedded"),
            artifact=artifact,
            weights=Weights(stamp=[], sha256=""),
            projector=None,
            draft=None,
            draft_weights=None,
            context=artifact.context,
            key=secrets.token_hex(16),
            links=None,
        )
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=None)) as http:
            launched = await llama.start(http, plan)
            no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
            process = psutil.Process(launched.child.process.pid)
            try:
                yield Engine(http, launched.address, plan.key, sampling | no_thinking, process)
            finally:
                await launched.child.stop()


@asynccontextmanager
async def baseline(options: argparse.Namespace, open_chat: OpenChat) -> AsyncIterator:
    async with open_engine(options) as engine:

        async def attempt(job: Job) -> Outcome:
            await until_idle(engine.process, IDLE_BETWEEN)
            return await _attempt(engine, open_chat, job, SECONDS + 1)

        await _attempt(engine, open_chat, _WARM_UP, _WARM_UP_SECONDS)
        yield attempt


async def _attempt(engine: Engine, open_chat: OpenChat, job: Job, seconds: float) -> Outcome:
    def note(line: str) -> None:
        outcome.transcript.append(f"{time.monotonic() - began:5.1f}s {line}")

    with tempfile.TemporaryDirectory() as folder:
        tools = Tools(job, Path(folder))
        async with open_chat(engine, tools, note) as say:
            outcome, began = Outcome(), time.monotonic()
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        for text in tools.messages():
                            note(f"person: {text}")
                            outcome.answers.append(await say(text))
            except GaveUp as error:
                outcome.error = str(error)[:200]
            outcome.seconds = time.monotonic() - began
        tools.fill(outcome)
    return outcome
