"""Move the images that an export holds as `data:` addresses into the owner's library."""

import base64
import hashlib
import io
import mimetypes
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from freehold.accounts.people import Account
from freehold.chats.open_webui import markup
from freehold.chats.open_webui.steps import MISSING
from freehold.chats.open_webui.turns import EMPTY, Turn
from freehold.errors import Forbidden, Invalid, TooLarge
from freehold.labels import Labels
from freehold.ledger import events as e
from freehold.library import records
from freehold.library.library import Library
from freehold.library.records import File
from freehold.media.images import pictures

LOST = "[An image that could not be imported]"

#: Where Open WebUI serves the files that it keeps to itself.
_ITS_OWN = ("/api/v1/files/", "/cache/")
_TEXT_FIELDS = {e.ModelReplied: "text", e.CallFinished: "text", e.RunEnded: "answer"}


class Images:
    def __init__(self, library: Library, owner: Account) -> None:
        self._library, self._owner = library, owner
        #: The library's file for each address, or None if the image could not be stored.
        self._files: dict[str, File | None] = {}
        self.problems: list[str] = []

    def missing(self, turns: Iterable[Turn]) -> list[str]:
        """Return the addresses of the turns' images that `keep` has not had yet."""
        found = []

        def note(description: str, address: str) -> str:
            if address.startswith("data:") and address not in self._files:
                found.append(address)
            return ""

        for turn in turns:
            for text in (turn.question, *map(_text_of, turn.answer)):
                markup.replace_images(text, note)
        return list(dict.fromkeys(found))

    @property
    def files(self) -> list[File]:
        return [file for file in self._files.values() if file]

    async def keep(self, address: str, labels: Labels) -> None:
        try:
            self._files[address] = await self._stored(address, labels)
        except (Forbidden, Invalid, TooLarge) as error:
            self._files[address] = None
            self.problems.append(str(error))

    def question(self, turn: Turn) -> tuple[str, list[File]]:
        """Return the question without its images, and the files to attach in their place."""
        attached: dict[str, File] = {}

        def detach(description: str, address: str) -> str:
            if file := self._files.get(address):
                attached[file.id] = file
                return ""
            return self._shown(description, address)

        text = markup.replace_images(turn.question, detach).strip()
        return text or ("" if attached else EMPTY), list(attached.values())

    def answer(self, turn: Turn) -> list[e.Body]:
        """Return the answer's events, with links to the library in place of its images."""
        return [
            body.model_copy(
                update={_TEXT_FIELDS[type(body)]: markup.replace_images(text, self._shown)}
            )
            if (text := _text_of(body))
            else body
            for body in turn.answer
        ]

    def _shown(self, description: str, address: str) -> str:
        if file := self._files.get(address):
            return f"![{description or file.name}]({file.link})"
        if address.startswith("data:"):
            return LOST
        if address.startswith(_ITS_OWN):
            return f"{MISSING}{description or 'an image'}]"
        return f"![{description}]({address})"

    async def _stored(self, address: str, labels: Labels) -> File:
        self._owner.require("library")
        content, suffix = await _decoded(address)
        digest = hashlib.sha256(content).hexdigest()
        name = f"Open WebUI {digest[:8]}{suffix}"
        # An earlier import has stored it if it had another reply to the same question, or if it
        # was cut off.
        for file in await self._library.database.read(records.with_content, self._owner.id, digest):
            if file.mine and file.name == name:
                return file
        return await self._library.add(self._owner, name, io.BytesIO(content), "private", labels)


def _text_of(body: e.Body) -> str:
    return getattr(body, _TEXT_FIELDS[type(body)]) or ""


async def _decoded(address: str) -> tuple[bytes, str]:
    """Return the bytes of a `data:` address, and the suffix for their file."""
    header, _, data = address.removeprefix("data:").partition(",")
    content = unquote_to_bytes(data)
    try:
        if header.endswith(";base64"):
            content = base64.b64decode(content + b"==")
    except ValueError as error:
        raise Invalid("Its data is damaged.") from error
    if not content:
        raise Invalid("It has no data.")
    try:
        return content, f".{(await pictures.verified('It', content)).format}"
    except (Invalid, TooLarge):
        # It may be of a kind that only other programs open, so it is still worth keeping.
        return content, mimetypes.guess_extension(header.partition(";")[0]) or ".bin"
