"""A tool as its server defines it, and the helpers for its name and its result."""

import base64
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from freehold.ledger.events import Json
from freehold.tools.servers import schemas
from freehold.tools.tool import Result, digest_of

MAX_ALIAS = 64
MAX_IMAGES = 4

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    schema: Json
    #: Whatever else decides what a call does.
    details: Json = field(default_factory=dict)
    #: What the server says of the tool. An admin sees these hints, and they grant nothing.
    claims_to_only_read: bool = False
    claims_to_reach_out: bool = False

    @cached_property
    def parameters(self) -> Json:
        return dict(schemas.simplify(self.schema)["properties"])


def matches_any(name: str, patterns: Collection[str]) -> bool:
    usable = name.isprintable() and 0 < len(name) <= 256
    return usable and any(fnmatchcase(name, pattern) for pattern in patterns)


def alias_of(name: str) -> str:
    """Return a name of at most 64 plain characters, which depends on no other tool's name."""
    plain = re.sub("[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= MAX_ALIAS:
        return name
    return f"{plain[: MAX_ALIAS - 11]}_{digest_of(name)[:10]}"


def result_of(parts: Sequence[str | tuple[str, bytes]], *, failed: bool = False) -> Result:
    """Build a result from parts, each of which is text, or a media type with its bytes."""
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
