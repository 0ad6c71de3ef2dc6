"""Freehold with default settings, in a temporary home that runs the given weights."""

import argparse
import tempfile
import tomllib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

from bench.jobs.without import sitecustomize
from freehold.cli.qualify.attempt import IDLE_AT_FIRST, IDLE_BETWEEN, attempt, start_model
from freehold.cli.qualify.scratch import merged, open_scratch
from freehold.models.local.artifacts import BUILT_IN
from tests.support.real_ollama import RealOllama

_ON_OLLAMA = "given"


def built_in_name(options: argparse.Namespace) -> str | None:
    by_file = {artifact.place: name for name, artifact in BUILT_IN.items()}
    return options.artifact or by_file.get(options.weights.name)


@contextmanager
def ollama_for(options: argparse.Namespace) -> Iterator[str | None]:
    """Yield the address of the Ollama to use, if any. A new one has all its default settings."""
    if options.ollama != "start":
        yield options.ollama
        return
    with tempfile.TemporaryDirectory() as folder, closing(RealOllama(Path(folder))) as ollama:
        ollama.create(_ON_OLLAMA, options.weights)
        yield ollama.url


@asynccontextmanager
async def harness(options: argparse.Namespace) -> AsyncIterator:
    name, links = built_in_name(options), dict[str, Path]()
    settings = {"profiles": {"embedded": {"engine": "embedded", "artifact": name or "given"}}}
    if options.cache:
        for folder in ("cache", "models"):
            links[folder] = options.cache.resolve() / folder
            links[folder].mkdir(parents=True, exist_ok=True)
    if name:
        place = BUILT_IN[name].place
        links[f"models/{place}"] = options.weights
        if options.cache and (earlier := links["models"] / place).is_symlink():
            earlier.unlink()
    else:
        settings["artifacts"] = {"given": {"path": str(options.weights)}}
    environment = {}
    if options.without:
        folder = Path(sitecustomize.__file__).parent
        environment = {"PYTHONPATH": str(folder), sitecustomize.VARIABLE: options.without}
    with ollama_for(options) as url:
        if url:
            settings = {"models": {_ON_OLLAMA: {"url": f"{url}/v1"}}}
        settings = merged(settings, tomllib.loads(options.settings))
        async with open_scratch(settings, links, environment) as scratch:
            await start_model(scratch, IDLE_AT_FIRST)
            yield lambda job: attempt(scratch, job, IDLE_BETWEEN)
