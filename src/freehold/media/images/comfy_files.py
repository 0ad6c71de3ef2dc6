"""The files that one job puts on ComfyUI's disk.

ComfyUI's API cannot delete a file, but an upload can overwrite one. So a job's files go to the
temporary folder, which ComfyUI empties when it starts, and are blanked when the job ends.
"""

import io
import uuid
from collections.abc import Mapping
from functools import cache
from typing import Any

import aiohttp

from freehold.media.images.client import ImageClient
from freehold.media.images.pictures import Picture
from freehold.media.images.workflows import Graph

#: An image's `filename`, `subfolder` and `type`, as ComfyUI gives them.
Address = dict[str, str]

_WRITERS = ("SaveImage", "PreviewImage")


class JobFiles:
    def __init__(self, client: ImageClient) -> None:
        self._client = client
        self._written: list[Address] = []

    async def upload(self, picture: Picture, is_temporary: bool) -> str:
        """Upload a picture, and return the name by which a node loads it."""
        # A file's own name may be private, and no two jobs may share a file that one will blank.
        address = {"filename": f"freehold-{uuid.uuid4().hex}.{picture.format}", "subfolder": ""}
        address["type"] = "temp" if is_temporary else "input"
        self._written.append(address)
        stored = await self._store(address, picture.content, picture.media_type)
        name = "/".join(filter(None, [stored["subfolder"], stored["name"]]))
        return f"{name} [temp]" if stored.get("type") == "temp" else name

    def note_outputs(self, graph: Graph, outputs: Mapping[str, Any]) -> None:
        """Note the files to blank. Other kinds of node may give a later job the same file."""
        for key, node in graph.items():
            if node["class_type"] in _WRITERS:
                self._written += images_of(outputs.get(key, {}))

    async def blank(self) -> None:
        for address in self._written:
            await self._store(address, _blank_image(), "image/png")

    async def _store(self, address: Address, content: bytes, media_type: str) -> Any:
        form = aiohttp.FormData(quote_fields=False)
        name = address["filename"]
        form.add_field("image", io.BytesIO(content), filename=name, content_type=media_type)
        form.add_field("type", address["type"])
        form.add_field("subfolder", address["subfolder"])
        form.add_field("overwrite", "true")
        return await self._client.json("POST", "/upload/image", data=form)


def images_of(output: Mapping[str, Any]) -> list[Address]:
    keys = ("filename", "subfolder", "type")
    return [{key: image[key] for key in keys} for image in output.get("images", [])]


def with_temporary_outputs(graph: Graph) -> Graph:
    """Have each node that saves an image write a new file in the temporary folder.

    PreviewImage ignores the prefix, but ComfyUI's cache does not. Without a new one, a repeated job
    would be answered with the file that the first job blanked.
    """
    fresh = {"filename_prefix": uuid.uuid4().hex}
    return {
        key: node | {"class_type": "PreviewImage", "inputs": node["inputs"] | fresh}
        if node["class_type"] in _WRITERS
        else node
        for key, node in graph.items()
    }


@cache
def _blank_image() -> bytes:
    from PIL import Image

    Image.new("1", (1, 1)).save(saved := io.BytesIO(), "png")
    return saved.getvalue()
