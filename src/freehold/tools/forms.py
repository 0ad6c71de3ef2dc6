"""A tool server's question can be a form. People answer it with fields, or with a line of text."""

import json
from contextlib import suppress
from typing import Any

from freehold.errors import FreeholdError, Invalid
from freehold.ledger.events import Json
from freehold.tools.servers import schemas

MAX_FORM_CHARACTERS = 50_000

_YES, _NO = ("y", "yes", "ok", "true", "done"), ("n", "no", "false")


def checked(schema: Json) -> Json:
    fields, required = schema.get("properties", {}), schema.get("required", [])
    plain = isinstance(fields, dict) and all(isinstance(field, dict) for field in fields.values())
    if not plain or not isinstance(required, list) or len(json.dumps(schema)) > MAX_FORM_CHARACTERS:
        raise FreeholdError("The tool server asked a question with a form that cannot be shown.")
    return {"type": "object", "properties": fields, "required": required}


def checked_link(link: str | None) -> str | None:
    if link and not link.startswith(("https://", "http://")):
        raise FreeholdError("The tool server asked to open something that is not a web page.")
    return link


def values_of(form: Json, answer: str | Json) -> Json | None:
    """Return the fields that the person changed from their defaults, or None if they said no."""
    fields = form["properties"]
    if isinstance(answer, str):
        if not fields and answer.strip().lower() in _NO:
            return None
        answer = _from_text(fields, answer.strip())
    try:
        schemas.check(form | {"additionalProperties": False}, _defaults(form) | answer)
    except Invalid as error:
        raise Invalid(f"That does not fit the form: {error}.") from error
    if not all(map(_is_flat, answer.values())):
        raise Invalid("A field takes a text, a number, true or false, or a list of texts.")
    return {name: value for name, value in answer.items() if value != fields[name].get("default")}


def reply_to(form: Json | None, values: Json | None) -> Json:
    """Return a person's answer as an MCP elicitation result."""
    if values is None:
        return {"action": "decline"}
    return {"action": "accept"} | ({} if form is None else {"content": _defaults(form) | values})


def from_text(field: Json, text: str) -> Any:
    match field.get("type"):
        case "boolean" if text.lower() in (*_YES, *_NO):
            return text.lower() in _YES
        case "array":
            return [part.strip() for part in text.split(",")]
        case "number" | "integer":
            with suppress(ValueError):
                return float(text) if "." in text else int(text)
    return text


def _from_text(fields: Json, text: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(text), dict) and given.keys() <= fields.keys():
            return given
    if len(fields) == 1:
        return {name: from_text(field, text) for name, field in fields.items()}
    if fields:
        raise Invalid(f"This question is a form. Fill in its fields: {', '.join(fields)}.")
    if text.lower() not in _YES:
        raise Invalid("Answer this question with yes or no.")
    return {}


def _defaults(form: Json) -> Json:
    fields = form.get("properties", {}).items()
    return {name: field["default"] for name, field in fields if field.get("default") is not None}


def _is_flat(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) <= 1000 and all(isinstance(inner, str) for inner in value)
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1 << 63)
