"""Failures that are expected. Each carries one message that a person can act on."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self


class FreeholdError(Exception):
    """An expected failure, whose message is shown to the person without a traceback."""

    def with_message(self, message: str) -> Self:
        reworded = self.__class__.__new__(self.__class__, message)
        vars(reworded).update(vars(self))
        return reworded


class Invalid(FreeholdError):
    """The input is malformed."""

    def __init__(self, message: str, *, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        #: What a form shows at each field, by its dotted path. An empty path is the whole form.
        self.fields = fields or {}

    @classmethod
    def at(cls, field: str, problem: str) -> "Invalid":
        return cls(problem, fields={field: problem})


class TooLarge(FreeholdError):
    """The input is past a stated limit."""


class TooMany(FreeholdError):
    """The caller is past a limit on rate."""

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unauthenticated(FreeholdError):
    """The caller is unknown."""


class Forbidden(FreeholdError):
    """The caller is known, and may not do this."""


class NotFound(FreeholdError):
    """The object does not exist, or is somebody else's."""


class Conflict(FreeholdError):
    """The object is not in a state that allows this."""


class Unavailable(FreeholdError):
    """Something that Freehold needs is down. Nothing was written, so trying again is safe."""


class Service(NamedTuple):
    """Names something that runs depend on and that can be down, such as a model."""

    #: `responses` is a model as it is reached through OpenAI's Responses API.
    kind: Literal["model", "responses", "tools", "store", "search", "images", "database", "disk"]
    name: str = ""


class Outage(Unavailable):
    """A service is down, busy or still starting, so the request may succeed later."""

    def __init__(
        self,
        message: str,
        *services: Service,
        is_certain: bool = True,
        was_sent: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message)
        #: The work can go on once any of these is back.
        self.services = services
        #: False if the service accepted the request and then failed, perhaps because of it.
        self.is_certain = is_certain
        #: Whether this request, or an earlier attempt at the same call, reached the service.
        self.was_sent = was_sent
        self.retry_after = retry_after


class DiskFull(Unavailable):
    """The database has no room to grow."""


class Unanswered(FreeholdError):
    """A request was sent, and nothing says whether it was carried out."""


class ModelError(FreeholdError):
    """A model could not be reached, or gave no usable reply."""

    #: True if the request never arrived or was rejected, so that nothing can be charged for it.
    was_free = False


class FieldError(ValueError):
    """A check of a whole table raises this, so that a form shows the fault at one of its fields."""

    def __init__(self, field: str, message: str, *, on_page: str | None = None) -> None:
        """The file's `message` names its keys. A form shows no keys, and has `on_page` instead."""
        super().__init__(message)
        self.field, self.on_page = field, on_page or message


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    """Join pydantic's errors into one line, without the values, which may be secret."""
    messages = []
    for error in errors[:5]:
        if error["type"] == "default_factory_not_called":
            continue
        key = ".".join(str(part) for part in error["loc"])
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            message = "unknown key"
        messages.append(f"{key}: {message}" if key else message)
    return "; ".join(messages)
