"""Show an entry of `freehold.toml` to an admin, who may not be allowed to read the file.

A secret can be written into almost any text: an argument, a header, a topic, or the path of an
address. So text is shown only where its field cannot hold one.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, JsonValue

from freehold.configuration.sections import Key, section_named
from freehold.settings import Settings
from freehold.settings.values import OutsideSecret

Schema = dict[str, Any]

_HIDDEN: JsonValue = {"hidden": True}
#: These fields hold words for people, or the names of things.
_PLAIN_FIELDS = {"description", "model", "timezone", "revision", "gpu", "size", "voices"}


def outline(file: Settings, key: Key) -> JsonValue:
    """Return what the file sets, with `{"hidden": true}` for each value that could be secret."""
    schema, value = section_named(key.section).schema, getattr(file, key.section)
    return _outline(value[key.name] if key.name else value, [schema], schema.get("$defs", {}))


def _outline(value: object, given: list[Schema], defs: Schema, plain: bool = False) -> JsonValue:
    schemas = [member for schema in given for member in _members(schema, defs)]
    # The schema leaves out what only the file may set.
    if not schemas or isinstance(value, OutsideSecret):
        return _HIDDEN
    if isinstance(value, BaseModel):
        fields = [schema.get("properties", {}) for schema in schemas]
        return {
            name: _outline(one, [f[name] for f in fields if name in f], defs, name in _PLAIN_FIELDS)
            for name, one in value
            if name in value.model_fields_set
        }
    plain = plain or any(map(_is_plain, schemas))
    items = [item for schema in schemas for item in _items(schema)]
    if isinstance(value, list):
        return [_outline(one, items, defs, plain) for one in value]
    if isinstance(value, dict):
        return {str(name): _outline(one, items, defs, plain) for name, one in value.items()}
    if value is None or isinstance(value, int | float):
        return value
    return str(value) if plain else _origin(str(value))


def _members(schema: Schema, defs: Schema) -> Iterator[Schema]:
    yield schema
    if "$ref" in schema:
        yield from _members(defs[schema["$ref"].rpartition("/")[2]], defs)
    for member in schema.get("anyOf", ()):
        yield from _members(member, defs)


def _items(schema: Schema) -> list[Schema]:
    found = [schema.get("items"), schema.get("additionalProperties")]
    found += schema.get("patternProperties", {}).values()
    return [item for item in found if isinstance(item, dict)]


def _is_plain(schema: Schema) -> bool:
    return bool(schema.keys() & {"enum", "const", "choices"}) or schema.get("format") == "path"


def _origin(text: str) -> JsonValue:
    """Of an address, only the host is shown."""
    try:
        parts = urlsplit(text)
    except ValueError:
        return _HIDDEN
    if parts.scheme not in ("http", "https") or "@" in text or " " in text:
        return _HIDDEN
    rest = "/…" if parts.path.strip("/") or parts.query or parts.fragment else ""
    return f"{parts.scheme}://{parts.netloc}{rest}"
