"""The types of the parameters and request bodies that many routes share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from freehold.errors import Invalid, NotFound, describe
from freehold.tasks.assignment import not_blank

MAX_TEXT_CHARACTERS = 2_000_000


@contextmanager
def invalid_as_400() -> Iterator[None]:
    """Report a ValidationError as the caller's mistake, where a route validates its own input."""
    try:
        yield
    except ValidationError as error:
        raise Invalid(f"{describe(error.errors())}.") from error


def _printable(given: str) -> str:
    # PostgreSQL refuses some characters even in a comparison.
    if not given.isprintable():
        raise NotFound("There is no such thing.")
    return given


Id = Annotated[str, Path(), AfterValidator(_printable)]
Cursor = Annotated[str | None, Query(pattern="^[0-9a-f]{1,64}$")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Title = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]+$"), AfterValidator(not_blank)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(not_blank)]


class Input(BaseModel, extra="forbid"):
    """A request body. Unknown fields are refused, so that a misspelt `data_class` is noticed."""


class Change(Input):
    """The body of a PATCH. A field that is left out keeps its value."""

    @property
    def changes(self) -> dict[str, Any]:
        return self.model_dump(include=self.model_fields_set)
