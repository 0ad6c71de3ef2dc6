"""A server that speaks OpenAI's protocol for images."""

import base64
from collections.abc import Sequence
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp
import orjson

from freehold.errors import FreeholdError, Invalid, ModelError
from freehold.library.records import Recipe
from freehold.media.fees import unpaid
from freehold.media.images.client import ImageClient, failures_are_paid, result_of
from freehold.media.images.orders import MAX_OUTPUTS, ImageRequest, ImageResult, OnProgress
from freehold.settings.images import ImageSettings


class Compatible:
    PING_PATH = "/models"

    def __init__(self, settings: ImageSettings, client: ImageClient) -> None:
        self._settings, self._client = settings, client

    async def make(
        self, request: ImageRequest, addresses: Sequence[str], report: OnProgress
    ) -> ImageResult:
        settings = self._settings
        # No `response_format`: OpenAI's present models refuse it.
        fields: dict[str, Any] = {**request.options, **settings.parameters}
        fields["prompt"] = request.prompt
        size = request.size or ("" if request.sources else settings.size)
        if settings.model:
            fields["model"] = settings.model
        if size:
            fields["size"] = size
        if request.seed is not None:
            fields["seed"] = request.seed
        if addresses:
            fields["images"] = [{"image_url": url} for url in addresses]
        uploads = request.sources and not addresses
        report("Making the image", None)
        status, content = await self._client.send(
            "POST",
            "/images/edits" if request.sources else "/images/generations",
            **{"data": _form(request, fields)} if uploads else {"json": fields},
        )
        if status != 200:
            raise self._refusal(status, content)
        if not (found := orjson.loads(content)["data"][:MAX_OUTPUTS]):
            raise ModelError("The image server sent no image.")
        with failures_are_paid():
            made = [await result_of(await self._content(image)) for image in found]
        return ImageResult(made, Recipe(model=settings.model, seed=request.seed))

    async def check(self, *, may_run: bool) -> str:
        """Ask only for the list of models, which may be missing. An image could cost money."""
        status, _ = await self._client.send("GET", "/models")
        if status not in (200, 404, 405):
            raise self._client.unexpected(status)
        return f"the {self._settings.location} image server answers. No image was made"

    async def _content(self, image: dict[str, Any]) -> bytes:
        if encoded := image.get("b64_json"):
            return base64.b64decode(encoded)
        base_url = f"{self._settings.url}/"
        if (url := urljoin(base_url, image["url"])).startswith("data:"):
            return base64.b64decode(url.partition(",")[2])
        if urlsplit(url)[:2] != urlsplit(base_url)[:2]:
            raise ModelError(
                "The image server left the image on another host, where Freehold does not go. "
                'An admin can add response_format = "b64_json" to images.parameters.'
            )
        return await self._client.read("GET", url)

    def _refusal(self, status: int, content: bytes) -> FreeholdError:
        try:
            detail = self._client.quote(orjson.loads(content)["error"]["message"])
        except (ValueError, LookupError, TypeError):
            return self._client.unexpected(status)
        message = f"The image server answered HTTP {status}: {detail}"
        if status in (400, 413, 422):
            return Invalid(message)
        return unpaid(message) if status < 500 else ModelError(message)


def _form(request: ImageRequest, fields: dict[str, Any]) -> aiohttp.FormData:
    form = aiohttp.FormData(quote_fields=False)
    for name, value in fields.items():
        form.add_field(name, value if isinstance(value, str) else orjson.dumps(value).decode())
    part = "image" if len(request.sources) == 1 else "image[]"
    for number, picture in enumerate((source.picture for source in request.sources), 1):
        name = f"image{number}.{picture.format}"
        form.add_field(part, picture.stream, filename=name, content_type=picture.media_type)
    return form
