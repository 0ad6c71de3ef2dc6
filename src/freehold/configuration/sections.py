"""The sections of the settings that can be stored, and how one entry of each is validated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import JsonValue, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from freehold.configuration.faults import invalid, invalid_fields
from freehold.errors import NotFound
from freehold.settings import Settings
from freehold.settings.page import PageLimits, Stored


class Key(NamedTuple):
    """Names an entry, such as `mcp.git`. In a section of one table or value, the name is empty."""

    section: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.section}.{self.name}" if self.name else self.section


@dataclass(frozen=True)
class Section:
    name: str
    mark: Stored
    field: FieldInfo

    @property
    def is_named(self) -> bool:
        """Whether it has any number of entries, each under a name."""
        return get_origin(self.field.annotation) is dict

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        if self.is_named:
            return TypeAdapter(get_args(self.field.annotation)[1])
        return TypeAdapter(self.field.rebuild_annotation())

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of one entry, from which the page makes its form."""
        return self.adapter.json_schema()

    @property
    def field_titles(self) -> list[str]:
        tables = [self.schema, *self.schema.get("$defs", {}).values()]
        fields = [table.get("properties", {}) for table in tables]
        # The parts of a secret are not fields of the form.
        shown = [field for table in fields if "stored" not in table for field in table.values()]
        return [*dict.fromkeys(field["title"] for field in shown if "title" in field)]

    @property
    def fixed_names(self) -> list[str] | None:
        return self._names.json_schema().get("enum") if self.is_named else None

    @cached_property
    def _names(self) -> TypeAdapter[str]:
        return TypeAdapter(get_args(self.field.annotation)[0])

    def validate(self, name: str, value: JsonValue, limits: PageLimits) -> Any:
        """Return an entry as its typed model. Raise `Invalid`, with a message for each field."""
        if self.is_named:
            self._check_name(name)
        elif name:
            raise NotFound(f"The section {self.name} has no entries with names.")
        try:
            return self.adapter.validate_python(value, context=limits)
        except ValidationError as error:
            raise invalid_fields(error.errors(), value) from None

    def keys_in(self, file: Settings) -> list[Key]:
        """Return the entries that `freehold.toml` sets."""
        if self.name not in file.model_fields_set or self.name in file.partly_set:
            return []
        names = getattr(file, self.name) if self.is_named else [""]
        return [Key(self.name, name) for name in names]

    def _check_name(self, name: str) -> None:
        if not name.strip():
            raise invalid({"name": "is required"})
        if not name.isprintable() or len(name) > 200:
            raise invalid({"name": "must be one line of up to 200 characters"})
        try:
            self._names.validate_python(name)
        except ValidationError as error:
            faults = [{**fault, "loc": ("name",)} for fault in error.errors()]
            raise invalid_fields(faults, {"name": name}) from None


SECTIONS = {
    name: Section(name, mark, field)
    for name, field in Settings.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, Stored)
}


def section_named(name: str) -> Section:
    if name not in SECTIONS:
        raise NotFound("There is no such section. Some settings are only in freehold.toml.")
    return SECTIONS[name]
