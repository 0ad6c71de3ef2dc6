"""The terms on which a run works when nobody attends it."""

import hashlib
import re
from typing import Annotated, Self

from pydantic import BaseModel, Field, JsonValue, model_validator

from freehold.needs import ToolName

NOTHING = "NOTHING"

_SILENCE = re.compile(r"\W*(nothing( to (report|say))?\W*)?", re.IGNORECASE)

Phrase = Annotated[str, Field(min_length=1, max_length=1000)]


def is_silence(answer: str) -> bool:
    """Return whether an answer only says that there is nothing to report."""
    return len(answer) < 40 and bool(_SILENCE.fullmatch(answer))


class Check(BaseModel, frozen=True, extra="forbid"):
    """A call that decides whether a model is needed. By default it is, when the result changes."""

    tool: ToolName
    arguments: dict[str, JsonValue] = {}
    contains: Phrase | None = None
    lacks: Phrase | None = None

    @model_validator(mode="after")
    def _one_condition(self) -> Self:
        if self.contains and self.lacks:
            raise ValueError("give contains or lacks, and not both")
        return self

    def fires(self, result: str, previous: str | None) -> bool:
        if self.contains:
            return self.contains in result
        return self.lacks not in result if self.lacks else self.digest(result) != previous

    @staticmethod
    def digest(result: str) -> str:
        return hashlib.sha256(result.encode()).hexdigest()


class Program(BaseModel, frozen=True):
    """A command-line agent that does the work in a model's place."""

    name: str
    prompt: str


class Terms(BaseModel, frozen=True):
    #: A text that is added to the agent's instructions.
    note: str = ""
    #: Cedar rules that narrow the agent's.
    rules: str = ""
    max_calls: int | None = None
    #: An agent that rejects the work may hand it to the supervisor.
    falls_back: bool = False
    check: Check | None = None
    #: The digest of the check's result when the work was last done.
    previous: str | None = None
    program: Program | None = None

    @property
    def for_a_child(self) -> "Terms":
        return Terms(rules=self.rules, max_calls=self.max_calls)
