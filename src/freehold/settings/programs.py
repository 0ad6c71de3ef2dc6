"""The settings of command-line agents."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from freehold.settings.values import Table

Kind = Literal["claude", "codex"]
#: Of the scopes at `/mcp`, those that neither decide for the owner nor open local-only data.
ProgramScope = Literal["knowledge", "memory", "tasks"]

_Word = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class ProgramSettings(Table):
    kind: Kind
    #: The cloud model whose address, key, price and grants it uses.
    model: str
    #: By default, the kind's name. Freehold's own arguments follow.
    command: Annotated[list[_Word], Field(min_length=1)] | None = None
    max_turns: PositiveInt = 30
    max_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 30
    scopes: list[ProgramScope] = []
    #: Paths that it can read.
    mounts: list[_Word] = []
