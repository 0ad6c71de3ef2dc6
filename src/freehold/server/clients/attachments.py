"""Make the pictures and files in a client's messages fit for a model."""

import asyncio
import base64
from dataclasses import dataclass

from freehold.errors import Invalid
from freehold.ledger.events import Json
from freehold.media.images.photos import MODEL_SIDE, Photos
from freehold.media.images.pictures import Picture, header_of
from freehold.models.apis.request import has_images
from freehold.reader.reader import FileReader, parser_for
from freehold.server.clients.conversation import text_part

_NAME = "An image"


@dataclass(frozen=True)
class Attachments:
    photos: Photos
    reader: FileReader
    owner_id: str
    #: Whether to keep the size, since a client that calls a model directly may use pixel positions.
    keeps_size: bool

    async def fit(self, messages: list[Json]) -> None:
        """Convert the messages' parts in place. The same part always gives the same bytes."""
        for message in filter(has_images, messages):
            parts = message["content"]
            message["content"] = [new for part in parts for new in await self._fitted(part)]

    async def _fitted(self, part: Json) -> list[Json]:
        if part["type"] == "text":
            return [part]
        if part["type"] == "file":
            return [await self._text_of(part["file"]["filename"], part["file"]["file_data"])]
        content = await asyncio.to_thread(_content_of, part["image_url"]["url"])
        if (header := header_of(content)) is None:
            # The model's server may know a format that Freehold does not.
            is_known = parser_for("", content) == "pictures"
            return await self._views(part, content) if is_known else [part]
        if header.side > MODEL_SIDE and not self.keeps_size:
            return await self._views(part, content)
        if header.has_metadata:
            return [_with(part, await self.photos.copy(self.owner_id, _NAME, content, header.side))]
        return [part]

    async def _views(self, part: Json, content: bytes) -> list[Json]:
        views = await self.photos.views(self.owner_id, _NAME, content, MODEL_SIDE)
        omissions = list(views.omissions)
        if rest := views.total - len(views.pictures):
            omissions.append(f"the last {rest} of the image's {views.total} parts")
        notes = [text_part(f"[Not read: {what}]") for what in omissions]
        return [*(_with(part, picture) for picture in views.pictures), *notes]

    async def _text_of(self, name: str, address: str) -> Json:
        if not (content := await asyncio.to_thread(_content_of, address)):
            raise Invalid(f"The file {name} is empty, or is not valid base64.")
        read = await self.reader.read(name, content, _refuse_recording)
        notes = [f"[Not read: {what}]" for what in read.omissions]
        return text_part("\n".join([f"[File: {name}]", read.text, *notes]))


async def _refuse_recording(recording: bytes) -> str:
    raise Invalid("A recording cannot be attached. Send it to /v1/audio/transcriptions first.")


def _content_of(address: str) -> bytes:
    try:
        return base64.b64decode(address.partition(";base64,")[2])
    except ValueError:
        return b""


def _with(part: Json, picture: Picture) -> Json:
    return part | {"image_url": part["image_url"] | {"url": picture.address}}
