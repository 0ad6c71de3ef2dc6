"""What the requests of all the APIs have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, PositiveInt, model_validator

from freehold.chats.completions import Completion
from freehold.ledger.events import Json, MemoryMode
from freehold.needs import Needs
from freehold.server.inputs import Name

T = TypeVar("T")

MAX_MESSAGES, MAX_TOOLS = 10_000, 1000
_NOT_ASKED_FOR: tuple[object, ...] = (None, False, [], "", "none", "auto")

TokenLimit = Annotated[PositiveInt, Field(le=1 << 31)]
# The model's server would fetch any other address, from inside the operator's network.
ImageAddress = Annotated[str, Field(pattern="^data:image/")]


def _text_as_part(given: Any) -> Any:
    return [{"type": "text", "text": given}] if isinstance(given, str) else given


#: A list of parts that differ in their `type`. A plain string stands for one part of text.
Parts = Annotated[list[Annotated[T, Field(discriminator="type")]], BeforeValidator(_text_as_part)]


class Lenient(BaseModel):
    """A part of a request. Unknown fields are left out, and a null counts as a missing field."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if isinstance(given, dict) and None in given.values():
            return {name: value for name, value in given.items() if value is not None}
        return given


class SamplingOptions(Lenient):
    """The options that Chat Completions and Ollama both have, under the same names."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    seed: Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)] | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None


class ClientRequest(Lenient):
    #: Fields that ask for another kind of answer, each with what to do instead. An answer that
    #: ignored one of them would look right and be wrong.
    refused: ClassVar[Mapping[str, str]] = {}

    model: Name
    stream: bool = False
    #: These two are Freehold's own. `memory` applies when `model` names an agent.
    memory: MemoryMode = "write"
    needs: Needs = Needs()

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported_fields(cls, body: Any) -> Any:
        for name, advice in cls.refused.items():
            if isinstance(body, dict) and body.get(name) not in _NOT_ASKED_FOR:
                raise ValueError(f"{name} is not supported. {advice}")
        return body

    @abstractmethod
    def completion(self) -> Completion:
        """Translate the request into the form in which Freehold keeps every conversation."""

    def ignored(self) -> list[str]:
        """Name what the API's own maker would act on, and Freehold does without."""
        return []

    def _completion(self, messages: list[Json], tools: list[Json], **options: Any) -> Completion:
        if not tools or options.get("tool_choice") == "none":
            tools, options = [], options | {"tool_choice": None, "parallel_tool_calls": None}
        given = {name: value for name, value in options.items() if value is not None}
        return Completion(self.model, messages, tools, given, self.memory, self.needs)
