"""Run one job in ComfyUI's queue, which other programs share."""

import asyncio
import logging
import uuid
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

import aiohttp
import orjson

from freehold.errors import FreeholdError, ModelError
from freehold.media.fees import unpaid
from freehold.media.images.client import ImageClient, failures_are_paid, result_of
from freehold.media.images.comfy_files import JobFiles, images_of, with_temporary_outputs
from freehold.media.images.orders import MAX_OUTPUTS, OnProgress
from freehold.media.images.pictures import Picture, without_metadata
from freehold.media.images.workflows import Graph

_POLL_SECONDS = 1
_WITHDRAW_SECONDS = 10
_WITHDRAW_PAUSE = 0.25
_CHANGES = ("status", "execution_start")

log = logging.getLogger(__name__)


def missing_part(workflow: str, node: str, field: str, value: object) -> str:
    return (
        f"ComfyUI does not have {value}, which the workflow {workflow} gives {node} as {field}. "
        "An admin can install it there, or change the workflow."
    )


class ComfyJob(AbstractAsyncContextManager["ComfyJob"]):
    """On exit it cancels the job, deletes its history and blanks its files."""

    def __init__(self, client: ImageClient, name: str, report: OnProgress) -> None:
        self.files = JobFiles(client)
        self._client, self._name, self._report = client, name, report
        self._graph: Graph = {}
        self._id, self._listener = str(uuid.uuid4()), uuid.uuid4().hex
        self._changed = asyncio.Event()
        self._submitting: asyncio.Task[None] | None = None
        self._queued = self._has_progress = False

    async def __aexit__(self, *failure: object) -> None:
        await self._client.finish(self._clean_up())

    async def run(self, graph: Graph) -> list[Picture]:
        self._graph = with_temporary_outputs(graph)
        listening = asyncio.create_task(self._listen())
        # If this were cut off, the job could join the queue after it had been withdrawn.
        self._submitting = asyncio.create_task(self._submit())
        try:
            await asyncio.shield(self._submitting)
            with failures_are_paid():
                await self._wait()
                return await self._pictures(graph, await self._outputs())
        finally:
            listening.cancel()

    async def _pictures(self, graph: Graph, outputs: dict[str, Any]) -> list[Picture]:
        savers = {key for key, node in graph.items() if node["class_type"] == "SaveImage"}
        found = [(key, image) for key, output in outputs.items() for image in images_of(output)]
        saved = [image for key, image in found if key in savers or image["type"] == "output"]
        # If the workflow saves an image, its previews are only intermediate results.
        if not (images := saved or [image for _, image in found]):
            raise ModelError(f"The workflow {self._name} made no image. It needs a SaveImage node.")
        if len(images) > MAX_OUTPUTS:
            raise ModelError(
                f"The workflow {self._name} made {len(images)} images, "
                f"over the limit of {MAX_OUTPUTS}."
            )
        made = [await result_of(await self._client.read("GET", "/view", params=i)) for i in images]
        # ComfyUI writes the whole job into each file, for anyone who is later given the image.
        return [await asyncio.to_thread(without_metadata, picture) for picture in made]

    async def _submit(self) -> None:
        body = {"prompt": self._graph, "prompt_id": self._id, "client_id": self._listener}
        status, content = await self._client.send("POST", "/prompt", json=body)
        if status not in (200, 400):
            raise self._client.unexpected(status)
        reply = orjson.loads(content)
        if status == 200:
            self._id, self._queued = reply["prompt_id"], True  # Older versions choose the id.
        # With several outputs, it queues those that are valid and reports the rest.
        if status == 400 or reply.get("node_errors"):
            raise unpaid(self._refusal(reply))

    def _refusal(self, reply: dict[str, Any]) -> str:
        quote, detail = self._client.quote, reply.get("error")
        if isinstance(detail, dict):
            detail = detail["message"]
        for node in (reply.get("node_errors") or {}).values():
            for fault in node["errors"]:
                if fault["type"] == "value_not_in_list":
                    extra = fault["extra_info"]
                    field, value = extra["input_name"], extra["received_value"]
                    return missing_part(self._name, node["class_type"], field, quote(value))
                detail = f"{node['class_type']}: {fault['message']} ({fault['details']})"
        return f"ComfyUI refused the workflow {self._name}. {quote(detail)}"

    async def _listen(self) -> None:
        """Follow the job's progress by WebSocket. Where a proxy blocks that, polling suffices."""
        with suppress(aiohttp.ClientError, FreeholdError, ValueError, LookupError, TypeError):
            async with await self._client.listen("/ws", clientId=self._listener) as socket:
                async for message in socket:
                    if message.type is aiohttp.WSMsgType.TEXT:
                        self._on_message(message.json())

    def _on_message(self, message: dict[str, Any]) -> None:
        data = message["data"]
        if message["type"] in _CHANGES:
            self._changed.set()
        elif message["type"] == "progress" and data.get("prompt_id") == self._id and data["max"]:
            self._has_progress, done, steps = True, int(data["value"]), int(data["max"])
            self._report(f"Step {done} of {steps}", min(done / steps, 1))

    async def _queue_position(self) -> int | None:
        """Return how many jobs come first, -1 while this one runs, and None once it is over."""
        queue = await self._client.json("GET", "/queue")
        running = [job[1] for job in queue["queue_running"]]
        # The list is a heap, and a job's first item is its priority.
        waiting = [job[1] for job in sorted(queue["queue_pending"], key=lambda job: job[0])]
        if self._id in running:
            return -1
        return len(running) + waiting.index(self._id) if self._id in waiting else None

    async def _wait(self) -> None:
        while (ahead := await self._queue_position()) is not None:
            if ahead > 0:
                jobs = "1 job" if ahead == 1 else f"{ahead} jobs"
                self._report(f"In the queue, behind {jobs}", None)
            elif not self._has_progress:
                self._report("Starting", None)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._changed.wait()
            self._changed.clear()

    async def _outputs(self) -> dict[str, Any]:
        history = await self._client.json("GET", f"/history/{self._id}")
        if self._id not in history:
            raise ModelError("ComfyUI lost the job. It was restarted, or its queue was cleared.")
        if (status := history[self._id]["status"])["status_str"] == "success":
            return dict(history[self._id]["outputs"])
        if failure := dict(status["messages"]).get("execution_error"):
            detail = self._client.quote(f"{failure['node_type']}: {failure['exception_message']}")
            raise ModelError(f"The workflow {self._name} failed in ComfyUI, at {detail}")
        raise ModelError("The job was interrupted in ComfyUI.")

    async def _clean_up(self) -> None:
        """Withdraw the job and blank its files. The second is tried even if the first fails."""
        for step in (self._withdraw, self.files.blank):
            try:
                async with asyncio.timeout(_WITHDRAW_SECONDS):
                    await step()
            except (FreeholdError, TimeoutError, ValueError, LookupError, TypeError) as error:
                log.warning("The job %s or its files may still be in ComfyUI. %s", self._id, error)

    async def _withdraw(self) -> None:
        """Remove the job from the queue, and from the history that others can read."""
        if self._submitting:
            with suppress(FreeholdError):
                await self._submitting
        if not self._queued:
            return
        post = partial(self._client.read, "POST")
        await post("/queue", json={"delete": [self._id]})
        # Older versions interrupt whatever is running, so ask only while this is. And ask again,
        # since a job that is just starting clears the request.
        while await self._queue_position() == -1:
            await post("/interrupt", json={"prompt_id": self._id})
            await asyncio.sleep(_WITHDRAW_PAUSE)
        # A job that failed or was stopped can have written files too.
        if entry := (await self._client.json("GET", f"/history/{self._id}")).get(self._id):
            self.files.note_outputs(self._graph, entry["outputs"])
        await post("/history", json={"delete": [self._id]})
