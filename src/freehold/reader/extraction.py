"""Assemble a file's text from the parsers' messages, only as far as it has been asked for."""

import base64
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field

from freehold.errors import FreeholdError, Invalid, Outage, TooLarge
from freehold.reader.parsers.parts import Page
from freehold.reader.process import Message

MAX_TEXT_BYTES = 20 << 20
#: This character separates two pages or slides, and appears nowhere else.
PAGE_BREAK = "\f"

Transcribe = Callable[[bytes], Awaitable[str]]

_MAX_OMISSIONS = 20
_NO_PAGE = Page(0, 0)
_UNPRINTABLE = re.compile(r"[\0\f]|\r\n?")


@dataclass(frozen=True)
class ExtractedText:
    """A file's text as Markdown. Lines such as `[Page 2]` were added by Freehold."""

    text: str
    #: What could not be read, in words that follow "Not read:".
    omissions: list[str] = field(default_factory=list)
    #: False if this is only the start of the file.
    is_whole: bool = True
    #: The last page that was begun. Its number is 0 in a format without pages.
    page: Page = _NO_PAGE
    #: Whether a limit or a fault ended the reading early. The last omission says which.
    is_cut_short: bool = False

    @property
    def extent(self) -> str:
        """How much has been read, such as "40 of 300 pages"."""
        number, of, unit = self.page.number, self.page.of, self.page.unit.lower()
        return f"{number} of {of} {unit}s" if number else "the start"


def cleaned(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: "" if found[0] == "\0" else "\n", text)


class Extraction:
    def __init__(self, messages: AsyncGenerator[Message]) -> None:
        self._messages = messages
        self._pieces: list[str] = []
        self._omissions: dict[str, None] = {}
        self._page = _NO_PAGE
        self._has_content = self._is_cut_short = False
        #: The bytes of text so far.
        self.size = 0
        self.has_ended = False
        #: Whether another try might give more, because the speech model could not be used.
        self.is_provisional = False

    @property
    def text(self) -> ExtractedText:
        self._pieces = ["".join(self._pieces)]
        omissions = list(self._omissions)
        if len(middle := omissions[_MAX_OMISSIONS:-1]) > 1:
            omissions[_MAX_OMISSIONS:-1] = [f"{len(middle)} more things"]
        return ExtractedText(
            self._pieces[0], omissions, self.has_ended, self._page, self._is_cut_short
        )

    async def advance(self, transcribe: Transcribe) -> None:
        """Process one more message. A failure after some text is an omission, not an error."""
        try:
            if (message := await anext(self._messages, None)) is None:
                self.has_ended = True
            else:
                await self._handle(message, transcribe)
            if self.size > MAX_TEXT_BYTES:
                raise TooLarge(f"Its text is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")
        except (Invalid, TooLarge) as error:
            await self.close()
            if not self._has_content:
                raise
            self._is_cut_short = True
            number, unit = self._page.number, self._page.unit.lower()
            where = f" from {unit} {number} on" if number else ""
            self._omit(f"the rest{where}. {error}".rstrip("."))

    async def close(self) -> None:
        self.has_ended = True
        await self._messages.aclose()

    async def _handle(self, message: Message, transcribe: Transcribe) -> None:
        match message:
            case {"text": str(text)}:
                self._add(cleaned(text))
                self._has_content = self._has_content or not text.isspace()
            case {"page": {"number": int(number), "of": int(of), "unit": str(unit)}}:
                page_break = f"\n{PAGE_BREAK}" if number > 1 else ""
                self._add(f"{page_break}[{unit} {number}]\n")
                self._page = Page(number, of, unit)
            case {"omission": str(what)}:
                self._omit(what)
            case {"recording": str(recording), "name": str(name)}:
                await self._add_transcript(name, base64.b64decode(recording), transcribe)

    async def _add_transcript(self, name: str, recording: bytes, transcribe: Transcribe) -> None:
        try:
            transcript = cleaned(await transcribe(recording))
        except FreeholdError as error:
            if isinstance(error, Outage) and not self._has_content:
                raise
            if not self._has_content:
                raise Invalid(str(error)) from error
            self.is_provisional = True
            self._omit(f"the recording {name}. {error}".rstrip("."))
        else:
            self._add(f"[A recording, as the speech model heard it]\n{transcript}\n")

    def _omit(self, what: str) -> None:
        what = " ".join(cleaned(what).split())[:400]
        self._omissions[what] = None
        self._add(f"\n[Not read: {what}]\n")

    def _add(self, text: str) -> None:
        self._pieces.append(text)
        self.size += len(text.encode())
