"""What a tool is: a `Spec` that a model is offered, and a `ToolCall` for each use of it."""

import hashlib
import json
import re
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
from freehold.ledger.events import Body, CallStatus, Effect, FilesChanged, Json, Purpose, RunStarted
from freehold.media.fees import Payer
from freehold.models import tokens
from freehold.network.proxy import Proxy
from freehold.search.reader import Searcher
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
    """Everything that a tool can read or change."""

    services: Services
    run_id: str
    started: RunStarted
    calls: Calls
    workspace: Workspace
    #: Makes a proxy to these hosts, or to any if none is named, that records them in the run.
    proxy: Callable[[Sequence[str]], Proxy]
    saved_messages: Callable[[], Awaitable[Sequence[str]]]
    #: Describes the owner's runs of these classes in the last hours, and returns their labels.
    activity: Callable[[int, Collection[DataClass]], Awaitable[tuple[str, Labels]]]
    finder: Finder
    skills: Mapping[str, Skill]
    owner: Account
    payer: Payer
    labels: Labels
    #: The classes of data that the run's model may be sent.
    readable: Sequence[DataClass]
    #: Shows viewers a status line and the share that is done. An empty line removes it.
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
    def reader(self) -> Searcher:
        # A passage that happens to match should not make a chat local-only.
        classes = [c for c in self.readable if c != "local-only" or c == self.labels.data_class]
        project, scopes = self.started.project, self.started.needs.memory
        return Searcher(self.owner, classes, self.labels.data_class, True, project, scopes)


@dataclass(frozen=True)
class Result:
    text: str
    status: CallStatus = "ok"
    #: Each image is a `data:` URL.
    images: Sequence[str] = ()
    #: Events that are recorded together with the result.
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
    #: The token that `ToolCall.resume` is given with the answer.
    resume: str | None = None


@dataclass(frozen=True)
class Brief:
    """The job that a child run is given."""

    id: str
    #: If this is empty, the child has its parent's agent.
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

    #: The arguments of a built-in tool that are addresses to which it connects.
    visits: ClassVar[Collection[str]] = ()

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
    def may_write(self) -> bool:
        """Whether files in the workspace can change while this call runs."""
        return self.effect != "read"

    @property
    def sends(self) -> Collection[str]:
        """The arguments that leave the machine, where its location is not local."""
        return self.arguments.keys()

    async def labels(self, context: ToolContext) -> Labels:
        """Return the labels of what the call is about to read."""
        return Labels()

    def preview(self, context: ToolContext) -> str | None:
        """Return what a person who approves the call should see besides its arguments."""
        return None

    async def picture(self, context: ToolContext) -> str | None:
        """Return the `data:` URL of an image to show with the approval."""
        return None

    def canonical(self, context: ToolContext) -> Self:
        """Return the call in the one spelling that policy judges and people approve."""
        return self

    @abstractmethod
    async def run(self, context: ToolContext) -> Outcome: ...

    async def resume(self, context: ToolContext, resume: str, answer: Json | None) -> Outcome:
        """Go on after a wait. An answer has `text` or a form's fields, and is None if declined."""
        raise Invalid("This tool cannot go on after a question.")

    def describe_changes(self, result: Result, changes: FilesChanged | None) -> Result:
        """Return the result with whatever the model should be told about the changed files."""
        return result


@dataclass(frozen=True)
class Spec:
    #: The full name, which policy and people use.
    name: str
    #: What the model is sent. It may have a shortened name, the `alias`.
    declaration: Json
    parse: Callable[[Json], ToolCall]
    grants: frozenset[str]
    timeout_seconds: float
    server: str | None = None
    server_class: str = ""
    #: The description and schema from the tool's server, from which the fingerprint is made.
    definition: Any = None
    #: Whether the tool may connect to an address in its arguments, and not only search for it.
    may_fetch: bool = True
    cue: str = ""

    def is_suggested_by(self, message: str) -> bool:
        """Return whether the message has a word that suggests this tool to a small model."""
        return bool(self.cue and re.search(self.cue, message[:2000], re.IGNORECASE))

    @property
    def alias(self) -> str:
        return str(self.declaration["function"]["name"])

    @property
    def parameters(self) -> Json:
        return dict(self.declaration["function"]["parameters"]["properties"])

    @cached_property
    def size(self) -> int:
        """The size of the declaration, in tokens."""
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


WorkspacePath = Annotated[SystemText, Field(max_length=1024)]


class Arguments(BaseModel, extra="forbid"):
    @classmethod
    def parse(cls, arguments: Json) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            raise Invalid(describe(error.errors())) from error


class Tool(Arguments, ToolCall, frozen=True):
    """A built-in tool. Fields are the arguments, and the docstring is what the model reads."""

    name: ClassVar[str]
    declared_effect: ClassVar[Effect]
    grants: ClassVar[frozenset[str]] = frozenset({"workspace"})
    timeout_seconds: ClassVar[float] = 60
    #: A small model can pick this tool for a message that matches this regular expression.
    cue: ClassVar[str] = ""

    @property
    def arguments(self) -> Json:
        return self.model_dump(mode="json", by_alias=True)

    @property
    def effect(self) -> Effect:
        return self.declared_effect

    @classmethod
    def declaration(cls) -> Json:
        return declaration_of(cls, cls.name)

    @classmethod
    @cache
    def spec(cls) -> Spec:
        declaration = cls.declaration()
        return Spec(cls.name, declaration, cls.parse, cls.grants, cls.timeout_seconds, cue=cls.cue)

    @classmethod
    def spec_with(cls, **private: Any) -> Spec:
        """Return a spec whose calls get each of these values as the private attribute `_NAME`."""

        def parse(arguments: Json) -> ToolCall:
            tool = cls.parse(arguments)
            for name, value in private.items():
                setattr(tool, f"_{name}", value)
            return tool

        return replace(cls.spec(), parse=parse)

    def require_arguments(self, action: str, needed: Mapping[str, Sequence[str]]) -> Self:
        """Raise, in a validator, if an argument that this action needs is empty."""
        if missing := [name for name in needed.get(action, ()) if not getattr(self, name)]:
            raise ValueError(f"{action} needs {' and '.join(missing)}")
        return self

    def require_last(self, context: ToolContext) -> None:
        if len(context.calls.open) > 1:
            raise Conflict(f"Refused: {self.name} must be the last call of a reply.")


def declaration_of(arguments: type[BaseModel], name: str) -> Json:
    schema = arguments.model_json_schema()
    # Bounds are enforced on the call. In a prompt they cost tokens, and in a grammar, memory.
    shown = ("type", "description", "default", "enum", "items")
    properties = {
        parameter: {key: field[key] for key in shown if key in field}
        for parameter, field in schema["properties"].items()
    }
    required = schema.get("required", [])
    parameters = {"type": "object", "properties": properties, "required": required}
    return declare(name, " ".join(schema["description"].split()), parameters)
