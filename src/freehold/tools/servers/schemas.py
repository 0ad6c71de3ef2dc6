"""A server's JSON Schema: whole for checking a call, and simplified for the model."""

import re
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import unquote

from freehold.errors import Invalid
from freehold.ledger.events import Json

MAX_DESCRIPTION = 1500

_MAX_NODES = 300
_MAX_DEPTH = 6
_MAX_CHOICES = 100
_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def check(schema: Json, value: Json) -> None:
    import jsonschema_rs

    try:
        # A reference is never fetched, and a pattern cannot backtrack for long.
        patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=1_000_000)
        make = partial(jsonschema_rs.validator_for, offline=True, pattern_options=patterns)
        try:
            validator = make(schema)
        except ValueError:  # Many servers write an older draft, and do not say so.
            validator = make(schema | {"$schema": "http://json-schema.org/draft-07/schema#"})
        faults = list(islice(validator.iter_errors(value), 5))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise Invalid(f"the tool's own schema cannot be used: {reason}") from error
    if faults:
        lines = (f"{'.'.join(map(str, f.instance_path))}: {f.message[-300:]}" for f in faults)
        raise Invalid("; ".join(line.removeprefix(": ") for line in lines))


def simplify(schema: Json) -> Json:
    """Reduce a schema to what engines can make a grammar of. Any other fails every request."""
    simple = _Simplifier(schema).simplify(schema, 0)
    parts = {"properties": simple.get("properties", {}), "required": simple.get("required", [])}
    return {"type": "object"} | parts


def follow(root: Json, reference: str) -> Any:
    """Return what a reference within the same document names, or None."""
    if not re.match("#(/|$)", reference):
        return None
    found: Any = root
    for step in reference.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        found = dict(enumerate(found)) if isinstance(found, list) else found
        if not isinstance(found, dict):
            return None
        found = found.get(key, found.get(int(key)) if key.isdecimal() else None)
    return found


class _Simplifier:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._left = _MAX_NODES

    def simplify(self, schema: Any, depth: int) -> Json:
        schema, simple = self._flat(schema), {}
        kinds = schema.get("type", "object" if "properties" in schema else None)
        kinds = [k for k in (kinds if isinstance(kinds, list) else [kinds]) if k in _TYPES]
        if len(kinds) == 1:
            simple["type"] = kinds[0]
        if isinstance(description := schema.get("description"), str):
            simple["description"] = description[:MAX_DESCRIPTION]
        choices = schema.get("enum", [schema["const"]] if "const" in schema else None)
        are_few = isinstance(choices, list) and 0 < len(choices) <= _MAX_CHOICES
        if are_few and all(map(_is_short, choices)):
            simple["enum"] = choices
        if _is_short(default := schema.get("default")) and default is not None:
            simple["default"] = default
        if depth and (depth >= _MAX_DEPTH or self._left <= 0):
            return simple
        if kinds == ["array"]:
            simple["items"] = self.simplify(schema.get("items"), depth + 1)
        if isinstance(properties := schema.get("properties"), dict):
            required = schema["required"] if isinstance(schema.get("required"), list) else []
            simple["properties"] = {n: self.simplify(p, depth + 1) for n, p in properties.items()}
            simple["required"] = [name for name in properties if name in required]
        return simple

    def _flat(self, schema: Any, hops: int = 0) -> Json:
        """Return the schema with its references and alternatives merged into it."""
        self._left -= 1
        if not isinstance(schema, dict):
            return {}
        if hops > _MAX_DEPTH or self._left < -_MAX_NODES:
            return schema

        def parts(key: str) -> list[Json]:
            listed = schema[key] if isinstance(schema.get(key), list) else []
            return [self._flat(part, hops + 1) for part in listed]

        together = parts("allOf")
        if isinstance(reference := schema.get("$ref"), str):
            together.append(self._flat(follow(self._root, reference), hops + 1))
        others = [p for p in parts("anyOf") + parts("oneOf") if p.get("type") != "null"]
        if len(others) == 1:
            together += others
        elif others and all(other.get("type") == others[0].get("type") for other in others):
            together += [
                {key: o[key] for key in ("type", "properties") if key in o} for o in others
            ]
        merged: Json = {}
        for part in (*together, schema):
            for key, value in part.items():
                held = merged.get(key)
                if key == "properties" and isinstance(held, dict) and isinstance(value, dict):
                    value = held | value
                elif key == "required" and isinstance(held, list) and isinstance(value, list):
                    value = held + value
                merged[key] = value
        return merged


def _is_short(value: Any) -> bool:
    if isinstance(value, int | float):
        return abs(value) < 1 << 63
    return value is None or (isinstance(value, str) and len(value) <= 200)
