"""The agents and policies that are written on the page. The operator keeps theirs as files."""

from typing import Annotated, Any

from pydantic import Field, ValidationInfo, model_validator

from freehold.settings.values import Table

#: The names of new agents, and of policies.
TEXT_NAME = r"^[a-z0-9][a-z0-9_-]{0,63}$"
MAX_TEXT = 100_000

PolicyName = Annotated[str, Field(pattern=TEXT_NAME)]


class PageText(Table):
    text: Annotated[
        str,
        Field(
            title="Text",
            description="The whole text, as it would stand in a file.",
            min_length=1,
            max_length=MAX_TEXT,
            json_schema_extra={"format": "multiline"},
        ),
    ]

    @model_validator(mode="before")
    @classmethod
    def _not_in_the_file(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, dict) and not info.context:
            raise ValueError("write it as a file in agents/ or policies/, or on the page")
        return value
