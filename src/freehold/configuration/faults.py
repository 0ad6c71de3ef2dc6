"""Put pydantic's errors into plain words, each for the field of a form that is at fault."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from freehold.errors import FieldError, Invalid

#: Each follows "This", and is filled in from the error's context.
_WORDS = {
    "missing": "is required",
    "extra_forbidden": "is not a known setting",
    "string_type": "must be text",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "finite_number": "must be a number",
    "bool_type": "must be on or off",
    "list_type": "must be a list",
    "dict_type": "must be a table of names and values",
    "model_type": "must be a table of names and values",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be {ge} or more",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be {le} or less",
    "string_too_short": "must have {min_length} or more characters",
    "string_too_long": "must have at most {max_length} characters",
    "too_short": "must have {min_length} or more items",
    "too_long": "must have at most {max_length} items",
    "literal_error": "must be {expected}",
}
#: Most checks of one field leave out their subject, as in "must be a time zone".
_WITHOUT_SUBJECT = re.compile("(must|can|cannot|is|has|holds|lies) ")
#: This matches the patterns of names, such as `^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`.
_NAME_PATTERN = re.compile(r"\^(\[A-Za-z0-9\])?\[A-Za-z0-9([_.:-]+)\](?:\+|\{0,(\d+)\})\$")


def invalid_fields(errors: Sequence[Mapping[str, Any]], given: Any) -> Invalid:
    """Turn pydantic's errors about `given` into a message for each field."""
    faults: dict[str, str] = {}
    # Of a union's errors, the one from a check of Freehold's own says most.
    for error in sorted(errors, key=lambda error: error["type"] != "value_error"):
        if error["type"] != "default_factory_not_called":
            faults.setdefault(_path_in(given, error), _in_words(error))
    return invalid(faults)


def invalid(faults: Mapping[str, str]) -> Invalid:
    """Return the error for these faults, each of which is under the path of its field."""
    named = [f"{path}: {words}" if path else words for path, words in faults.items()]
    fields = {
        path: f"This {words}." if _WITHOUT_SUBJECT.match(words) else f"{words}."
        for path, words in faults.items()
    }
    return Invalid(f"{'; '.join(named[:5])}.", fields=fields)


def _in_words(error: Mapping[str, Any]) -> str:
    context = {key: _plain(value) for key, value in error.get("ctx", {}).items()}
    if error["type"] == "string_pattern_mismatch":
        words = _describe_pattern(context["pattern"])
    elif error["type"] in _WORDS:
        words = _WORDS[error["type"]].format_map(context)
    elif isinstance(cause := error.get("ctx", {}).get("error"), FieldError):
        words = cause.on_page.removesuffix(".")
    else:
        words = error["msg"].removeprefix("Value error, ").removesuffix(".")
    is_about_key = "[key]" in error["loc"] and _WITHOUT_SUBJECT.match(words)
    return f"The name {words}" if is_about_key else words


def _plain(value: object) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return f"{value:,.0f}" if is_whole else str(value)


def _describe_pattern(pattern: str) -> str:
    if not (name := _NAME_PATTERN.fullmatch(pattern)):
        return "is not written in the form that is needed here"
    first, signs, more = name.groups()
    most = f"up to {int(more) + 1} " if more else "only "
    start = ", and must begin with a letter or digit" if first else ""
    return f"can have {most}letters, digits and the signs {' '.join(signs)}{start}"


def _path_in(given: Any, error: Mapping[str, Any]) -> str:
    """Return the path of an error's field, without the members of unions that pydantic adds."""
    path = []
    for part in error["loc"]:
        in_list = isinstance(given, list) and isinstance(part, int)
        if in_list or (isinstance(given, dict) and part in given):
            path.append(str(part))
            given = given[part]
        elif error["type"] == "missing" and part == error["loc"][-1]:
            path.append(str(part))
    if isinstance(cause := error.get("ctx", {}).get("error"), FieldError):
        path.append(cause.field)
    return ".".join(path)
