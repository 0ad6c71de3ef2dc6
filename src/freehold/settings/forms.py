"""The words and hints from which the settings page builds a field of a form."""

from typing import Annotated, Any

from pydantic import Field

from freehold.labels import DataClass


def about(title: str, description: str, **hints: Any) -> Any:
    """Describe a field. The hints are `advanced`, `choices`, `format` and `shown_if`."""
    return Field(title=title, description=description, json_schema_extra=hints or None)


def advanced(title: str, description: str, **hints: Any) -> Any:
    """Describe a field that few people need."""
    return about(title, description, advanced=True, **hints)


Privacy = Annotated[
    DataClass,
    about(
        "Privacy",
        "Public data may go to any model, and private data to a cloud model only where the rules "
        "allow it. Local-only data never leaves your own machines.",
    ),
]
