"""ComfyUI: fill in a workflow, run it, and fetch what it saved."""

import asyncio
import math
import secrets
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from freehold.errors import Invalid, ModelError
from freehold.home import resolve_path
from freehold.library.records import Recipe
from freehold.media.images import workflows
from freehold.media.images.client import ImageClient, failures_are_free
from freehold.media.images.comfy_job import ComfyJob, missing_part
from freehold.media.images.orders import MAX_OUTPUTS, ImageRequest, ImageResult, OnProgress
from freehold.media.images.workflows import Graph, Workflow
from freehold.settings.images import ImageSettings

#: Common models need an image's width and height to be multiples of this.
_GRID = 16
_TEST_GRAPH: Graph = {
    "1": {
        "class_type": "EmptyImage",
        "inputs": {"width": 64, "height": 64, "batch_size": 1, "color": 0},
    },
    "2": {"class_type": "PreviewImage", "inputs": {"images": ["1", 0]}},
}


class Comfy:
    PING_PATH = "/system_stats"

    def __init__(self, home: Path, settings: ImageSettings, client: ImageClient) -> None:
        files = [resolve_path(home, path) for path in settings.workflows]
        self._sources: list[workflows.Source] = [*files, *settings.pasted_workflows]
        self._size, self._client = settings.size, client

    async def make(
        self, request: ImageRequest, addresses: Sequence[str], report: OnProgress
    ) -> ImageResult:
        for source in request.sources:
            # LoadImage makes a batch of the frames, so the job would run in full and then fail.
            if (frames := source.picture.frames) > MAX_OUTPUTS:
                raise Invalid(f"{source.name} is an animation of {frames} frames. Give one frame.")
        workflow = await asyncio.to_thread(
            workflows.choose, self._sources, request.workflow, len(request.sources)
        )
        seed = secrets.randbits(32) if request.seed is None else request.seed
        width, height = self._output_size(request)
        async with ComfyJob(self._client, workflow.name, report) as job:
            with failures_are_free():
                inputs = addresses or [
                    await job.files.upload(source.picture, workflow.can_load_temporary_files)
                    for source in request.sources
                ]
            values: dict[str, str | int] = dict(zip(workflows.IMAGES, inputs, strict=False))
            values |= {"prompt": request.prompt, "seed": seed, "width": width, "height": height}
            made = await job.run(workflow.filled(values))
        used = seed if "seed" in workflow.marks else None
        return ImageResult(made, Recipe(workflow=workflow.name, digest=workflow.digest, seed=used))

    async def check(self, *, may_run: bool) -> str:
        """Check the workflows, and run a job that needs no model, as loading one takes minutes."""
        stats = await self._client.json("GET", "/system_stats")
        for source in self._sources:
            await self._require_installed(await asyncio.to_thread(Workflow.read, source))
        tried = "is busy" if (await self._client.json("GET", "/queue"))["queue_running"] else ""
        if may_run and not tried:
            tried = "made a test image"
            async with ComfyJob(self._client, "for the check", lambda text, share: None) as job:
                await job.run(_TEST_GRAPH)
        version = self._client.quote(stats["system"].get("comfyui_version", ""))
        names = ", ".join(map(workflows.name_of, self._sources))
        return f"ComfyUI {version} {tried or 'answers'}, and has the nodes and models of {names}"

    async def _require_installed(self, workflow: Workflow) -> None:
        for node in workflow.graph.values():
            kind = str(node["class_type"])
            known = await self._client.json("GET", f"/object_info/{quote(kind, safe='')}")
            if kind not in known:
                raise ModelError(f"ComfyUI lacks the node {kind} of the workflow {workflow.name}.")
            for name, (choices, *_) in known[kind]["input"].get("required", {}).items():
                value = node["inputs"].get(name)
                fixed = isinstance(value, str) and not workflows.MARK.search(value)
                if fixed and isinstance(choices, list) and value not in choices:
                    raise ModelError(missing_part(workflow.name, kind, name, value))

    def _output_size(self, request: ImageRequest) -> tuple[int, int]:
        width, height = map(int, (request.size or self._size).split("x"))
        if request.size or not request.sources:
            return width, height
        # An edit keeps its first image's shape, with no more pixels than the usual size has.
        first = request.sources[0].picture
        scale = min(1, math.sqrt(width * height / (first.width * first.height))) / _GRID
        return _GRID * (round(first.width * scale) or 1), _GRID * (round(first.height * scale) or 1)
