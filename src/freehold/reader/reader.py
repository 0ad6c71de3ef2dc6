"""The one way in to the parsers, which keeps the last few files for those who read in parts."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from freehold.errors import Invalid, TooLarge
from freehold.reader import process
from freehold.reader.extraction import MAX_TEXT_BYTES, Extraction, Text, Transcribe, cleaned
from freehold.reader.languages import Languages
from freehold.reader.parsers import text
from freehold.reader.parsers.kinds import HEAD_BYTES, kind_of, parser_of
from freehold.reader.parsers.parts import Unreadable
from freehold.reader.process import Message
from freehold.settings.stores import KnowledgeSettings
from freehold.workspace.sandbox import Sandbox

MAX_FILE_BYTES = 128 << 20

#: Takes the bytes of text so far and the seconds waited, and says whether to stop for now.
IsEnough = Callable[[int, float], bool]

_AT_ONCE, _IN_BACKGROUND_AT_ONCE = 4, 2
_KEPT, _KEPT_SECONDS = 4, 300


def parser_for(name: str, content: bytes) -> str:
    """Return "text", "pictures", "sheets" or another parser's name, by the start of a file."""
    return parser_of(kind_of(name, content[:HEAD_BYTES]))


def decode(content: bytes) -> tuple[str, str]:
    """Return a text file's text, with its own line ends, and its encoding."""
    try:
        return text.decode(content)
    except Unreadable as error:
        raise Invalid(f"It cannot be read: {error}.") from None


class _Recent:
    """The last few extractions. An unfinished one has a process waiting until it is dropped."""

    def __init__(self) -> None:
        self._kept: dict[object, tuple[Extraction, asyncio.TimerHandle]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def take(self, key: object) -> Extraction | None:
        if key not in self._kept:
            return None
        extraction, timer = self._kept.pop(key)
        timer.cancel()
        return extraction

    def keep(self, key: object, extraction: Extraction) -> None:
        self._drop(key)
        timer = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._drop, key)
        self._kept[key] = extraction, timer
        if len(self._kept) > _KEPT:
            self._drop(next(iter(self._kept)))

    async def close(self) -> None:
        for key in list(self._kept):
            self._drop(key)
        await asyncio.gather(*self._closing)

    def _drop(self, key: object) -> None:
        if extraction := self.take(key):
            self._closing.add(task := asyncio.create_task(extraction.close()))
            task.add_done_callback(self._closing.discard)


class FileReader:
    def __init__(
        self,
        sandbox: Sandbox,
        limits: KnowledgeSettings,
        languages: Languages,
    ) -> None:
        self.sandbox = sandbox
        self._limits, self.languages = limits, languages
        self._slots = asyncio.Semaphore(_AT_ONCE)
        #: A scan that is being indexed takes minutes, and must not keep a person waiting.
        self._background_slots = asyncio.Semaphore(_IN_BACKGROUND_AT_ONCE)
        self._recent = _Recent()

    async def read(
        self,
        name: str,
        content: bytes,
        transcribe: Transcribe,
        is_enough: IsEnough = lambda size, seconds: False,
        *,
        in_background: bool = False,
    ) -> Text:
        """Return a file's text, or its start. Reading the same file again goes on from there."""
        _require_small(content)
        if parser_for(name, content) == "text":
            return await asyncio.to_thread(_plain, content)
        digest = await asyncio.to_thread(lambda: hashlib.sha256(content).digest())
        spoken = await self.languages.tags()
        key = digest, name, *spoken
        slots = self._background_slots if in_background else self._slots
        if not (extraction := self._recent.take(key)):
            extraction = Extraction(
                _in_turns(self._messages(name, content, "read", spoken, {}), slots)
            )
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
        _require_small(content)
        spoken = await self.languages.tags()
        async with (
            self._slots,
            aclosing(self._messages(name, content, operation, spoken, arguments)) as messages,
        ):
            async for message in messages:
                yield message

    async def close(self) -> None:
        await self._recent.close()

    def _messages(
        self, name: str, content: bytes, operation: str, spoken: list[str], arguments: Message
    ) -> AsyncGenerator[Message]:
        orders = {"name": name, "operation": operation, "languages": spoken, "arguments": arguments}
        return process.messages(self.sandbox, self._limits, orders, content)


async def _in_turns(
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


def _require_small(content: bytes) -> None:
    if len(content) > MAX_FILE_BYTES:
        raise TooLarge(f"It is over the limit of {MAX_FILE_BYTES >> 20} MiB.")


def _plain(content: bytes) -> Text:
    if len(content) > MAX_TEXT_BYTES:
        raise TooLarge(f"Its text is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    return Text(cleaned(decode(content)[0]))
