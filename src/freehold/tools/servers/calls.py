"""A call to a tool server's tool. What it may do comes from the settings, never from the server."""

import base64
import logging
import re
from collections.abc import Awaitable, Collection, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from freehold.errors import FreeholdError, Unanswered
from freehold.labels import Labels
from freehold.ledger.events import Effect, Json
from freehold.tools.content.archive import with_images_kept
from freehold.tools.servers import schemas
from freehold.tools.tool import Question, Result, ToolCall, ToolContext, digest_of

if TYPE_CHECKING:
    from freehold.tools.servers.server import Server

MAX_ALIAS = 64
MAX_IMAGES = 4
#: Arguments that say what is sent. Any other is taken to say where.
CONTENT = (
    "body",
    "caption",
    "comment",
    "content",
    "description",
    "message",
    "note",
    "subject",
    "summary",
    "text",
    "title",
)
QUERIES = ("q", "query", "search", "keywords", "limit", "count", "page", "offset", "cursor")

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_EMPTY: Sequence[Any] = (None, "", [], {})


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    schema: Json
    #: Whatever else decides what a call does.
    details: Json = field(default_factory=dict)

    @cached_property
    def parameters(self) -> Json:
        return dict(schemas.simplify(self.schema)["properties"])


@dataclass(frozen=True)
class ServerCall(ToolCall):
    server: "Server"
    tool: Definition
    given: Json

    @classmethod
    def parse(cls, server: "Server", tool: Definition, arguments: Json) -> Self:
        schemas.check(tool.schema, arguments)
        return cls(server, tool, arguments)

    @property
    def name(self) -> str:
        return f"{self.server.name}__{self.tool.name}"

    @property
    def arguments(self) -> Json:
        return self.given

    @property
    def effect(self) -> Effect:
        return self.server.effect_of(self.name)

    @property
    def location(self) -> str:
        return self.server.settings.location

    @property
    def identity(self) -> Json:
        return {
            name: value
            for name, value in self.given.items()
            if value not in (*_EMPTY, self.tool.parameters.get(name, {}).get("default"))
        }

    @property
    def destinations(self) -> list[str]:
        given = {name: value for name, value in self.given.items() if value not in _EMPTY}
        listed = self.server.destinations_of(self.tool.name)
        # A list with a wrong name would leave the real destination unwatched.
        if listed is not None and {*listed} <= self.tool.parameters.keys():
            return [name for name in given if name in listed]
        content = (*CONTENT, *QUERIES) if self.effect == "read" else CONTENT
        # A `message` that is an object can hold its own recipients.
        return [
            name
            for name, value in given.items()
            if not isinstance(value, bool)
            and (name not in content or isinstance(value, dict | list))
        ]

    async def labels(self, context: ToolContext) -> Labels:
        stored = Labels.of_stored(self.server.name, self.server.settings.data_class)
        return stored | Labels.having_read(f"the result of {self.name}")

    def preview(self, context: ToolContext) -> str:
        return f"These arguments go to the {self.location} tool server {self.server.name}."

    async def run(self, context: ToolContext) -> Result | Question:
        return await self._masked(context, self.server.call(self, context))

    async def resume(
        self, context: ToolContext, resume: str, answer: Json | None
    ) -> Result | Question:
        return await self._masked(context, self.server.resume(self, context, resume, answer))

    async def _masked(
        self, context: ToolContext, work: Awaitable[Result | Question]
    ) -> Result | Question:
        with self.server.masking(context.owner):
            try:
                outcome = await work
            except (FreeholdError, TimeoutError):
                raise
            except Exception as error:
                # Whatever a server sends, the run goes on, and knows that the request has left.
                log.exception("The reply of %s could not be read; see freehold.log.", self.name)
                raise Unanswered(f"The reply of {self.name} could not be read.") from error
        outcome = replace(outcome, text=self.server.mask(context.owner, outcome.text))
        if isinstance(outcome, Result) and outcome.images:
            title = f"{self.server.name} {self.tool.name}"[:200]
            return await with_images_kept(context, outcome, title, await self.labels(context))
        return outcome


def is_among(name: str, patterns: Collection[str]) -> bool:
    usable = name.isprintable() and 0 < len(name) <= 256
    return usable and any(fnmatchcase(name, pattern) for pattern in patterns)


def alias_of(name: str) -> str:
    """Model servers take 64 plain characters. It depends on no other tool, so it never changes."""
    plain = re.sub("[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= MAX_ALIAS:
        return name
    return f"{plain[: MAX_ALIAS - 11]}_{digest_of(name)[:10]}"


def result_of(parts: Sequence[str | tuple[str, bytes]], *, failed: bool = False) -> Result:
    """Each part is text, or a media type with its bytes."""
    texts, images = [], list[str]()
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif part[0] in _IMAGES and part[1] and len(images) < MAX_IMAGES:
            images.append(f"data:{part[0]};base64,{base64.b64encode(part[1]).decode()}")
            texts.append("[An image follows.]")
        else:
            texts.append(f"[{len(part[1])} bytes of {part[0][:100]}, which cannot be shown.]")
    return Result("\n".join(texts) or "[No content.]", "error" if failed else "ok", images)
