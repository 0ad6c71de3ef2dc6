"""The entry point to the parsers. It caches the last few files, for callers that read in parts."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from freehold.cluster.background import spawn
from freehold.configuration.following import Current
from freehold.errors import Invalid, TooLarge
from freehold.reader import process
from freehold.reader.extraction import (
    MAX_TEXT_BYTES,
    ExtractedText,
    Extraction,
    Transcribe,
    cleaned,
)
from freehold.reader.languages import Languages
from freehold.reader.parsers import text
from freehold.reader.parsers.kinds import HEAD_BYTES, kind_of, parser_of
from freehold.reader.parsers.parts import Unreadable
from freehold.reader.process import Message
from freehold.reader.recent import Recent, digest_of
from freehold.settings.stores import KnowledgeSettings
from freehold.workspace.sandbox import Sandbox

MAX_FILE_BYTES = 128 << 20

#: Takes the bytes of text so far and the seconds waited, and says whether to stop for now.
IsEnough = Callable[[int, float], bool]

_CONCURRENCY, _BACKGROUND_CONCURRENCY = 4, 2
_CACHED_EXTRACTIONS, _CACHED_ENCODINGS = 4, 100


def enough_at(wanted: int, offset: int, *, prompt: float, patient: float) -> IsEnough:
    """Stop at `wanted` bytes, but read on for `prompt` seconds, in which most files are read whole.

    After `patient` seconds, any text beyond `offset` will do. A scan gives the pages that fit.
    """

    def is_enough(size: int, seconds: float) -> bool:
        is_late = seconds > patient and size > offset + 64
        return is_late or (size > wanted and seconds > prompt)

    return is_enough


def parser_for(name: str, content: bytes) -> str:
    """Return "text", "pictures", "sheets" or another parser's name, by the start of a file."""
    return parser_of(kind_of(name, content[:HEAD_BYTES]))


def decode(content: bytes) -> tuple[str, str]:
    """Return a text file's text, with its own line ends, and its encoding."""
    try:
        return text.decode(content)
    except Unreadable as error:
        raise Invalid(f"It cannot be read: {error}.") from None


@dataclass(frozen=True)
class Encoding:
    name: str
    #: What comes out wrong in it, in words that follow "Not read:".
    omissions: Sequence[str] = ()

    @classmethod
    def of(cls, content: bytes) -> "Encoding":
        decoded, name = decode(content)
        return cls(name, text.omissions_in(decoded, name))


class FileReader:
    def __init__(
        self, sandbox: Sandbox, limits: Current[KnowledgeSettings], languages: Languages
    ) -> None:
        self.sandbox = sandbox
        self._limits, self.languages = limits, languages
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        #: A scan that is being indexed takes minutes, and must not keep a person waiting.
        self._background_slots = asyncio.Semaphore(_BACKGROUND_CONCURRENCY)
        #: An unfinished extraction has a process waiting until it is dropped.
        self._recent = Recent(_CACHED_EXTRACTIONS, on_drop=self._close_soon)
        self._closing: set[asyncio.Task[None]] = set()
        self._encodings = Recent[Encoding](_CACHED_ENCODINGS)

    async def encoding_of(self, content: bytes) -> Encoding:
        """Return a text file's encoding. It is worked out once for all the parts that are read."""
        digest = await digest_of(content)
        if not (encoding := self._encodings.get(digest)):
            encoding = await asyncio.to_thread(Encoding.of, content)
            self._encodings.keep(digest, encoding)
        return encoding

    async def read(
        self,
        name: str,
        content: bytes,
        transcribe: Transcribe,
        is_enough: IsEnough = lambda size, seconds: False,
        *,
        in_background: bool = False,
    ) -> ExtractedText:
        """Return a file's text, or its start. Reading the same file again goes on from there."""
        require_small(len(content))
        if parser_for(name, content) == "text":
            return await asyncio.to_thread(_plain, content)
        tags = await self.languages.tags()
        key = await digest_of(content), name, *tags
        slots = self._background_slots if in_background else self._slots
        if not (extraction := self._recent.take(key)):
            messages = self._messages(name, content, "read", tags, {})
            extraction = Extraction(_with_slot(messages, slots))
        began = time.monotonic()
        try:
            while not (
                extraction.has_ended or is_enough(extraction.size, time.monotonic() - began)
            ):
                await extraction.advance(transcribe)
        except BaseException:
            await extraction.close()
            raise
        if not (in_background or (extraction.is_provisional and extraction.has_ended)):
            self._recent.keep(key, extraction)
        return extraction.text

    async def run(
        self, name: str, content: bytes, operation: str, **arguments: Any
    ) -> AsyncGenerator[Message]:
        """Yield what a function of the parsers yields. It is named as `module.function`."""
        require_small(len(content))
        tags = await self.languages.tags()
        async with (
            self._slots,
            aclosing(self._messages(name, content, operation, tags, arguments)) as messages,
        ):
            async for message in messages:
                yield message

    async def close(self) -> None:
        self._encodings.clear()
        self._recent.clear()
        await asyncio.gather(*self._closing)

    def _close_soon(self, extraction: Extraction) -> None:
        spawn(extraction.close(), self._closing)

    def _messages(
        self, name: str, content: bytes, operation: str, tags: list[str], arguments: Message
    ) -> AsyncGenerator[Message]:
        request = {"name": name, "operation": operation, "languages": tags, "arguments": arguments}
        return process.messages(self.sandbox, self._limits(), request, content)


async def _with_slot(
    messages: AsyncGenerator[Message], slots: asyncio.Semaphore
) -> AsyncGenerator[Message]:
    """Hold a slot for one message at a time, so that a long scan lets other files through."""
    async with aclosing(messages):
        while True:
            async with slots:
                message = await anext(messages, None)
            if message is None:
                return
            yield message


def require_small(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"It is over the limit of {MAX_FILE_BYTES >> 20} MiB.")


def _plain(content: bytes) -> ExtractedText:
    if len(content) > MAX_TEXT_BYTES:
        raise TooLarge(f"Its text is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    decoded, encoding = decode(content)
    return ExtractedText(cleaned(decoded), text.omissions_in(decoded, encoding))
