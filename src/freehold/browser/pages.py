"""The messages that Freehold and a browser's driver exchange."""

import json
import re
from asyncio import StreamReader
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from freehold.errors import Invalid, TooLarge

WIDTH, HEIGHT = 1280, 800
#: The folder for downloads, inside a profile's folder.
DOWNLOADS = "downloads"
NO_PAGE = "No page is open: the browser may have stopped since. Navigate to it again."
NO_PASSWORDS = "Only the user may type a password. Ask them to with the action help."

_MAX_MESSAGE_BYTES = 32 << 20


@dataclass(frozen=True)
class PageLimits:
    load_seconds: float
    download_mib: int
    download_seconds: float


@dataclass(frozen=True)
class Element:
    role: str
    name: str
    #: The site of the element's own frame, which need not be the page's.
    site: str
    #: Where it leads, if it is a plain link.
    link: str = ""
    password: bool = False

    def __str__(self) -> str:
        return f"{self.role} {quoted(self.name)}" if self.name else self.role


@dataclass(frozen=True)
class Download:
    name: str
    #: The file's name in the folder for downloads.
    file: str


@dataclass
class View:
    """A tab as a model may see it."""

    url: str
    title: str = ""
    lines: list[str] = field(default_factory=list)
    elements: dict[str, Element] = field(default_factory=dict)
    signed_in: bool = False
    #: Whether using one of the page's controls could send data, and so needs approval.
    guarded: bool = True
    notes: list[str] = field(default_factory=list)
    #: A JPEG in Base64, where one was asked for.
    picture: str = ""
    download: Download | None = None


@dataclass(frozen=True)
class OpenTab:
    id: int
    #: The chat or subagent that has it. Empty for the owner's own.
    job: str
    url: str
    title: str
    #: A dialog that it showed.
    note: str


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def site_of(url: str) -> str:
    """Return a URL's scheme and host, or an empty string if it is not on the web."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    on_the_web = parts.scheme in ("http", "https") and parts.hostname
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if on_the_web else ""


def web_address(text: str) -> str:
    """Return an http(s) URL, adding a missing scheme. Others could open the profile's files."""
    url = text.strip() if re.match(r"[^/?#]*://", text) else f"https://{text.strip()}"
    try:
        if site_of(url) and urlsplit(url).port != 0 and url.isprintable() and "\\" not in url:
            return url
    except ValueError:
        pass
    raise Invalid("The browser opens only addresses that start with http:// or https://.")


def encode_message(message: dict[str, Any]) -> bytes:
    # A page's text can hold half of a character, which UTF-8 cannot.
    content = json.dumps(message, default=vars, ensure_ascii=False).encode(errors="replace")
    return len(content).to_bytes(4) + content


async def read_message(stream: StreamReader) -> Any:
    if (size := int.from_bytes(await stream.readexactly(4))) > _MAX_MESSAGE_BYTES:
        raise TooLarge(f"The browser sent over {_MAX_MESSAGE_BYTES >> 20} MiB at once.")
    return json.loads(await stream.readexactly(size))
