"""Read Open WebUI's export file, one chat at a time."""

import codecs
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal

import ijson
from pydantic import BaseModel, Field

from freehold.errors import Invalid
from freehold.tools.servers.web import replace_lone_surrogates

_NOT_AN_EXPORT = "This is not a chat export of Open WebUI, which is a JSON list in UTF-8"

#: A text, or a list of parts that each hold a text or an image.
Content = str | list[Any] | None


class OutputItem(BaseModel):
    """One step of an answer, as newer versions of Open WebUI store it."""

    type: str
    content: Content = None
    summary: Content = None
    output: Any = None
    files: list[Any] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    code: str | None = None


class ExportedMessage(BaseModel):
    parent: str | None = Field(None, alias="parentId")
    role: Literal["user", "assistant", "system"] = "assistant"
    content: Content = None
    model: str | None = None
    timestamp: float | None = Field(None, ge=0, lt=1e14)
    output: list[OutputItem] | None = None
    error: Any = None
    files: list[Any] | None = None


class MessageTree(BaseModel):
    messages: dict[str, ExportedMessage]
    current: str | None = Field(None, alias="currentId")


class Contents(BaseModel):
    history: MessageTree


class ExportedChat(BaseModel):
    id: str = Field(min_length=1, max_length=200, pattern=r"^[ -~]+$")
    title: str | None = None
    archived: bool | None = None
    pinned: bool | None = None
    chat: Contents


def entries(export: BinaryIO) -> Iterator[Any]:
    """Yield each entry of the export's list, without holding the whole file in memory."""
    start = len(codecs.BOM_UTF8) if export.read(3) == codecs.BOM_UTF8 else 0
    export.seek(start)
    if not export.read(4096).lstrip().startswith(b"["):
        raise Invalid(f"{_NOT_AN_EXPORT}.")
    export.seek(start)
    try:
        yield from ijson.items(_SurrogateRepair(export), "item")
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise Invalid(f"{_NOT_AN_EXPORT}: {cause}. The chats before that point came in.") from error


class _SurrogateRepair:
    """Replaces the half of a surrogate pair that JavaScript writes when it cuts an emoji."""

    def __init__(self, export: BinaryIO) -> None:
        self._export = export

    def read(self, size: int) -> bytes:
        block = self._export.read(size)
        # End clear of any escape, so that none is cut in two.
        while size and b"\\" in block[-12:] and (more := self._export.read(4096)):
            block += more
        return replace_lone_surrogates(block)
