"""What a tool is: a `Spec` that a model is offered, and a `ToolCall` for each use of it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Protocol, Self

import orjson
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from freehold.accounts.people import Account
from freehold.errors import Conflict, Invalid, describe
from freehold.labels import DataClass, Labels
from freehold.ledger.events import Body, CallStatus, Effect, Json, Purpose, RunStarted
from freehold.media.fees import Payer
from freehold.models import tokens
from freehold.network.proxy import Proxy
from freehold.search.reader import Reader
from freehold.services import Services
from freehold.skills.skills import Skill
from freehold.tools.calls import Calls
from freehold.workspace.files import Workspace


class Finder(Protocol):
    def has(self, name: str) -> bool: ...

    def labels_of_search(self, query: str) -> Labels: ...

    async def search(self, query: str, room: int) -> str: ...


@dataclass(frozen=True)
class ToolContext:
    """All that a tool can touch."""

    services: Services
    run_id: str
    started: RunStarted
    calls: Calls
    workspace: Workspace
    #: Makes a way out to some hosts, or with none named to any, that records them in the run.
    proxy: Callable[[Sequence[str]], Proxy]
    saved_messages: Callable[[], Awaitable[Sequence[str]]]
    #: The owner's runs of these classes in so many hours, in words, with their labels.
    activity: Callable[[int, Collection[DataClass]], Awaitable[tuple[str, Labels]]]
    finder: Finder
    skills: Mapping[str, Skill]
    owner: Account
    payer: Payer
    labels: Labels
    #: The classes of data that the run's model may be sent.
    readable: Sequence[DataClass]
    #: Shows viewers how the call stands, and the share that is done. No words ends that.
    progress: Callable[[str, float | None], None]
    #: The time that a tool spends inside this does not count against the agent's limit.
    waiting: Callable[[], AbstractContextManager[None]] = nullcontext
    #: The most tokens that one part of a long read may take.
    room: int = 4000
    #: The run's model is small or slow, so results should be short and simple.
    small: bool = False
    #: The run's model takes images, as far as is known.
    sees_images: bool = True

    @property
    def chat_id(self) -> str:
        return self.started.chat or ""

    async def transcribe(self, recording: bytes) -> str:
        return await self.services.speech.text_of(self.payer, self.labels.data_class, recording)

    @property
    def reader(self) -> Reader:
        # A passage that happens to match should not make a chat local-only.
        classes = [c for c in self.readable if c != "local-only" or c == self.labels.data_class]
        project, scopes = self.started.project, self.started.needs.memory
        return Reader(self.owner, classes, self.labels.data_class, True, project, scopes)


@dataclass(frozen=True)
class Result:
    text: str
    status: CallStatus = "ok"
    #: `data:` addresses.
    images: Sequence[str] = ()
    #: Recorded with it.
    facts: Sequence[Body] = ()
    #: What could not be read of a file, which the person is told.
    omissions: Sequence[str] = ()
    #: What the images are called, if a model that cannot see should be given their text.
    picture_name: str = ""


@dataclass(frozen=True)
class Question:
    """The run waits for a person's answer, which is the result unless there is a `resume`."""

    text: str
    #: The JSON Schema of the answer.
    form: Json | None = None
    link: str | None = None
    #: What `ToolCall.resume` needs in order to go on with the answer.
    resume: str | None = None


@dataclass(frozen=True)
class Brief:
    """All that a child run is given."""

    id: str
    #: Empty for its parent's.
    agent: str
    text: str
    purpose: Purpose = "subagent"


@dataclass(frozen=True)
class Delegation:
    """The run waits for these children, and then `ToolCall.resume` goes on."""

    waits_for: Sequence[str]
    resume: str
    start: Brief | None = None


Outcome = Result | Question | Delegation


class ToolCall(ABC):
    """One call, with valid arguments."""

    @property
    @abstractmethod
    def arguments(self) -> Json: ...

    @property
    @abstractmethod
    def effect(self) -> Effect: ...

    @property
    def location(self) -> str:
        """Where the arguments go: `local`, `cloud`, or `shared` for other accounts to see."""
        return "local"

    @property
    def identity(self) -> Json:
        """The arguments that decide what happens. Two calls with the same ones are a repeat."""
        return self.arguments

    @property
    def destinations(self) -> Collection[str]:
        """The arguments that say where its effect lands."""
        return ()

    @property
    def visits(self) -> Collection[str]:
        """For a built-in tool, the arguments that are addresses to which it goes."""
        return ()

    @property
    def sends(self) -> Collection[str]:
        """The arguments that leave the machine, where its location is not local."""
        return self.arguments.keys()

    async def labels(self, context: ToolContext) -> Labels:
        """Of what it is about to read."""
        return Labels()

    def preview(self, context: ToolContext) -> str | None:
        """What a person who is asked to approve it should see, besides its arguments."""
        return None

    async def picture(self, context: ToolContext) -> str | None:
        """A `data:` address of what they should see with it."""
        return None

    def canonical(self, context: ToolContext) -> Self:
        """The same call in the one spelling that policy judges and people approve."""
        return self

    @abstractmethod
    async def run(self, context: ToolContext) -> Outcome: ...

    async def resume(self, context: ToolContext, resume: str, answer: Json | None) -> Outcome:
        """Go on after a wait. An answer has `text` or a form's fields, and is None if declined."""
        raise Invalid("This tool cannot go on after a question.")


@dataclass(frozen=True)
class Spec:
    #: As policy and people know it.
    name: str
    #: As the model is told of it, perhaps under a shorter name.
    declaration: Json
    parse: Callable[[Json], ToolCall]
    grants: frozenset[str]
    timeout_seconds: float
    server: str | None = None
    server_class: str = ""
    #: All that its server says of it.
    definition: Any = None
    #: An address among its arguments may be visited. Otherwise it is only a word in a query.
    may_fetch: bool = True

    @property
    def alias(self) -> str:
        return str(self.declaration["function"]["name"])

    @property
    def parameters(self) -> Json:
        return dict(self.declaration["function"]["parameters"]["properties"])

    @cached_property
    def size(self) -> int:
        """Of its declaration, in tokens."""
        return tokens.estimate(orjson.dumps(self.declaration))

    @cached_property
    def fingerprint(self) -> str:
        return digest_of(self.definition)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def declare(name: str, description: str, parameters: Json) -> Json:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


#: Text that is handed to the operating system.
SystemText = Annotated[str, Field(min_length=1), AfterValidator(_no_nul)]


class Tool(BaseModel, ToolCall, frozen=True, extra="forbid"):
    """A built-in tool. Fields are the arguments, and the docstring is what the model reads."""

    name: ClassVar[str]
    declared_effect: ClassVar[Effect]
    grants: ClassVar[frozenset[str]] = frozenset({"workspace"})
    timeout_seconds: ClassVar[float] = 60

    @property
    def arguments(self) -> Json:
        return self.model_dump(mode="json", by_alias=True)

    @property
    def effect(self) -> Effect:
        return self.declared_effect

    @classmethod
    @cache
    def spec(cls) -> Spec:
        return Spec(
            cls.name, declaration_of(cls, cls.name), cls.parse, cls.grants, cls.timeout_seconds
        )

    @classmethod
    def spec_with(cls, **private: Any) -> Spec:
        """For a tool that needs more than its place has: each call gets these as `_NAME`."""

        def parse(arguments: Json) -> ToolCall:
            tool = cls.parse(arguments)
            for name, value in private.items():
                setattr(tool, f"_{name}", value)
            return tool

        return replace(cls.spec(), parse=parse)

    def require_last(self, context: ToolContext) -> None:
        if len(context.calls.open) > 1:
            raise Conflict(f"Refused: {self.name} must be the last call of a reply.")

    @classmethod
    def parse(cls, arguments: Json) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            raise Invalid(describe(error.errors())) from error


def declaration_of(arguments: type[BaseModel], name: str) -> Json:
    schema = arguments.model_json_schema()
    # Bounds are enforced on the call. In a prompt they cost tokens, and in a grammar, memory.
    shown = ("type", "description", "default", "enum", "items")
    properties = {
        parameter: {key: field[key] for key in shown if key in field}
        for parameter, field in schema["properties"].items()
    }
    parameters = {
        "type": "object",
        "properties": properties,
        "required": schema.get("required", []),
    }
    return declare(name, " ".join(schema["description"].split()), parameters)
