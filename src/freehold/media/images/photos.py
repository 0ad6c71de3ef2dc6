"""Copies of people's pictures for models and pages: upright, scaled down and without metadata.

The reader decodes them in its sandbox. Nothing is kept on disk, so erasing a file leaves no copy.
"""

import asyncio
import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from freehold.errors import Invalid, TooLarge
from freehold.media.images.pictures import Picture
from freehold.reader.extraction import cleaned
from freehold.reader.process import Message
from freehold.reader.reader import FileReader
from freehold.reader.recent import Recent, digest_of

#: The longest side that a model is shown. Above it, providers shrink a picture themselves.
MODEL_SIDE = 1568
#: A photo of this size costs about a thousand tokens.
SMALL_MODEL_SIDE = 1152
#: The most pages or strips of one file that a model is shown at once.
MAX_VIEWS = 4

#: A page of thumbnails must leave some of the reader's processes to the chats.
_THUMBNAILS_AT_ONCE = 2
_KEPT_BYTES = 64 << 20


@dataclass(frozen=True)
class Views:
    """Some of a file's pages, or of the strips of a very long picture. A photo has one."""

    pictures: Sequence[Picture]
    total: int
    omissions: Sequence[str]


@dataclass(frozen=True)
class PictureText:
    text: str
    #: It tells the person that only the text was read, or why there is none.
    omission: str


class Photos:
    """Makes copies of pictures and reads their text. `name` is what errors call a picture."""

    def __init__(self, reader: FileReader) -> None:
        self._reader = reader
        self._thumbnail_slots = asyncio.Semaphore(_THUMBNAILS_AT_ONCE)
        #: A `/v1` client sends its pictures again with every turn, and a page asks for its own.
        self._recent = Recent(_KEPT_BYTES, _size_of)

    async def close(self) -> None:
        self._recent.clear()

    async def views(
        self,
        owner_id: str,
        name: str,
        content: bytes,
        side: int,
        first: int = 0,
        count: int = MAX_VIEWS,
    ) -> Views:
        about, *found = await self._run_cached(
            owner_id, name, content, "views", side=side, first=first, count=count
        )
        return Views([_picture(one) for one in found], about["total"], about["omissions"])

    async def copy(
        self,
        owner_id: str,
        name: str,
        content: bytes,
        side: int,
        *,
        keeps_transparency: bool = False,
    ) -> Picture:
        """Return the main picture, whole, as a PNG or a JPEG."""
        [found] = await self._run_cached(
            owner_id, name, content, "copy", side=side, keeps_transparency=keeps_transparency
        )
        return _picture(found)

    async def thumbnail(self, owner_id: str, name: str, content: bytes, side: int) -> Picture:
        async with self._thumbnail_slots:
            [found] = await self._run_cached(owner_id, name, content, "thumbnail", side=side)
        return _picture(found)

    async def texts(self, pictures: Sequence[bytes]) -> list[PictureText]:
        sizes = [len(picture) for picture in pictures]
        found = await self._run("The picture", b"".join(pictures), "texts", sizes=sizes)
        return [PictureText(cleaned(one["text"]), one["omission"]) for one in found]

    async def _run_cached(
        self, owner_id: str, name: str, content: bytes, job: str, **arguments: Any
    ) -> list[Message]:
        """Run a job, unless it was run in the last few minutes."""
        # With the owner in the key, a quick answer tells nobody what another person has.
        key = owner_id, await digest_of(content), job, *arguments.items()
        if (messages := self._recent.get(key)) is None:
            messages = await self._run(name, content, job, **arguments)
            self._recent.keep(key, messages)
        return messages

    async def _run(self, name: str, content: bytes, job: str, **arguments: Any) -> list[Message]:
        messages = self._reader.run(name, content, f"pictures.{job}", **arguments)
        try:
            return [message async for message in messages]
        except (Invalid, TooLarge) as error:
            raise error.with_message(f"{name}: {error}") from error


def _size_of(messages: list[Message]) -> int:
    return sum(len(one.get("content", "")) for one in messages)


def _picture(message: Message) -> Picture:
    content = base64.b64decode(message["content"])
    return Picture(content, message["format"], message["width"], message["height"])
