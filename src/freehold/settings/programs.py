"""The settings of command-line agents."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from freehold.settings.values import Table

Kind = Literal["claude", "codex"]
#: The scopes at `/mcp` that neither decide for the owner nor open local-only data.
ProgramScope = Literal["knowledge", "memory", "tasks"]

_Word = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class ProgramSettings(Table):
    kind: Kind
    #: The cloud model whose address, key, price and grants it uses.
    model: str
    #: The command to run, by default the kind's name. Freehold's own arguments follow it.
    command: Annotated[list[_Word], Field(min_length=1)] | None = None
    max_turns: PositiveInt = 30
    max_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 30
    scopes: list[ProgramScope] = []
    #: The paths that the program can read.
    mounts: list[_Word] = []
