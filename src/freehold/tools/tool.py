"""What a tool is: a class of arguments that knows its effect and how to have it."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BaseModel, Field

from freehold.accounts.people import Account
from freehold.labels import DataClass, Labels
from freehold.ledger.events import CallStatus, Effect, Json
from freehold.library.library import Library
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspace


@dataclass(frozen=True)
class Place:
    """All that a tool can touch."""

    run_id: str
    workspace: Workspace
    commands: Commands
    saved_messages: Callable[[], Awaitable[Sequence[str]]]
    library: Library
    owner: Account
    labels: Labels
    #: The classes of data that the run's model may be sent.
    readable: Sequence[DataClass]
    #: The most tokens that one part of a long read may take.
    room: int = 4000


@dataclass(frozen=True)
class Result:
    text: str
    status: CallStatus = "ok"
    image: str | None = None


@dataclass(frozen=True)
class Question:
    """The tool's result is a person's answer. The run waits for it."""

    text: str


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


#: Text that is handed to the operating system.
SystemText = Annotated[str, Field(min_length=1), AfterValidator(_no_nul)]


class Tool(BaseModel, frozen=True, extra="forbid"):
    """Fields are the arguments, and a subclass's docstring is what the model reads."""

    name: ClassVar[str]
    declared_effect: ClassVar[Effect]
    grants: ClassVar[frozenset[str]] = frozenset({"workspace"})
    timeout_seconds: ClassVar[float] = 60

    @property
    def effect(self) -> Effect:
        return self.declared_effect

    async def labels(self, place: Place) -> Labels:
        """Of what it is about to read."""
        return Labels()

    def preview(self, place: Place) -> str | None:
        """What a person who is asked to approve it should see, besides its arguments."""
        return None

    @property
    def identity(self) -> Json:
        """The arguments that decide what happens. Two calls with the same ones are a repeat."""
        return self.model_dump(mode="json")

    def canonical(self, place: Place) -> Self:
        """The same call in the one spelling that policy judges and people approve."""
        return self

    @abstractmethod
    async def run(self, place: Place) -> Result | Question: ...

    @classmethod
    @cache
    def declaration(cls) -> Json:
        schema = cls.model_json_schema()
        # Bounds are enforced here. In a prompt they cost tokens, and in a grammar, memory.
        shown = ("type", "description", "default", "enum", "items")
        properties = {
            name: {key: field[key] for key in shown if key in field}
            for name, field in schema["properties"].items()
        }
        parameters = {
            "type": "object",
            "properties": properties,
            "required": schema.get("required", []),
        }
        description = " ".join(schema["description"].split())
        function = {"name": cls.name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}
