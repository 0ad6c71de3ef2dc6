"""Freehold with default settings, in a temporary home that runs the given weights."""

import argparse
import tomllib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bench.jobs.without import sitecustomize
from freehold.cli.qualify.attempt import IDLE_AT_FIRST, IDLE_BETWEEN, attempt, start_model
from freehold.cli.qualify.scratch import merged, open_scratch
from freehold.models.local.artifacts import BUILT_IN


def built_in_name(options: argparse.Namespace) -> str | None:
    by_file = {artifact.place: name for name, artifact in BUILT_IN.items()}
    return options.artifact or by_file.get(options.weights.name)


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
    settings = merged(settings, tomllib.loads(options.settings))
    environment = {}
    if options.without:
        folder = Path(sitecustomize.__file__).parent
        environment = {"PYTHONPATH": str(folder), sitecustomize.VARIABLE: options.without}
    async with open_scratch(settings, links, environment) as scratch:
        await start_model(scratch, IDLE_AT_FIRST)
        yield lambda job: attempt(scratch, job, IDLE_BETWEEN)
