"""Convert a call's arguments to the types of its schema, where what the model meant is clear."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from freehold.ledger.events import Json

_SWITCHES = {"true": True, "yes": True, "on": True, "1": True}
_SWITCHES |= {"false": False, "no": False, "off": False, "0": False}
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d{1,18}\.\d*|\.\d+)", re.ASCII)


def spellings(arguments: Json, schema: Json) -> list[Json]:
    """Return the arguments as written, then converted, then without nulls.

    Try them in that order. Nulls go last, because to some tools a null means "clear this".
    """
    return [arguments, *(_converted(arguments, schema, drop_nulls) for drop_nulls in (False, True))]


def _converted(value: Any, schema: Json, drop_nulls: bool) -> Any:
    if value is None:
        return None
    kind = schema.get("type")
    if kind in ("array", "object"):
        value = _from_text(value, list if kind == "array" else dict)
    if kind == "array":
        if not isinstance(value, list):
            value = [] if value == "" else [value]
        return [_converted(item, schema.get("items", {}), drop_nulls) for item in value]
    if isinstance(value, dict):
        properties, required = schema.get("properties", {}), schema.get("required", [])
        return {
            name: _converted(inner, properties.get(name, {}), drop_nulls)
            for name, inner in value.items()
            if not (drop_nulls and inner is None and name not in required)
        }
    return _chosen(_scalar(value, kind), schema.get("enum", []))


def _from_text(value: Any, wanted: type) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            if isinstance(parsed := from_json(value, allow_inf_nan=False), wanted):
                return parsed
    return value


def _scalar(value: Any, kind: str | None) -> Any:
    match kind, value:
        case "string", bool() | int() | float():
            return json.dumps(value)
        case "integer" | "number", str() if _INTEGER.fullmatch(value.strip()):
            return int(value)
        case "integer" | "number", str() if _DECIMAL.fullmatch(value.strip()):
            return float(value)
        case "boolean", str() | int():
            return _SWITCHES.get(str(value).strip().lower(), value)
    return value


def _chosen(value: Any, choices: list[Any]) -> Any:
    """Return the one choice that equals the value apart from its case, or else the value."""
    if value in choices or not isinstance(value, str | int | float):
        return value
    alike = [one for one in choices if str(one).casefold() == str(value).strip().casefold()]
    return alike[0] if len(alike) == 1 else value
