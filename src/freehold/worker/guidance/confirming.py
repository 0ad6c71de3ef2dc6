"""Confirm in code that a plain order was carried out, which is quicker and truer than a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

import orjson

from freehold.ledger.events import Remembered, ReminderSet
from freehold.tools.builtin.files import EditFile, WriteFile
from freehold.tools.calls import Finished
from freehold.worker.guidance import cues
from freehold.worker.guidance.goals import Goal
from freehold.worker.guidance.kinds import Kind

_FILE_TOOLS = (WriteFile.name, EditFile.name)


def confirmation(message: str, goals: Sequence[Goal], names: Mapping[str, str]) -> str | None:
    """Return the answer, or None if the model must give it. `names` are by `parameter=id`."""
    if not cues.is_english(message) or cues.has_question(message):
        return None
    if not goals or not all(goal.is_met for goal in goals):
        return None
    sentences = [
        _of_server(call, names) if goal.kind == Kind.ACTION else _sentence(call)
        for goal in goals
        for call in goal.calls
    ]
    return None if None in sentences else "\n\n".join(dict.fromkeys(filter(None, sentences)))


def _sentence(call: Finished) -> str | None:
    given = {}
    with suppress(orjson.JSONDecodeError):
        given = orjson.loads(call.arguments)
    match call.made, given:
        case ReminderSet(when=when, text=text), _:
            return f"The reminder is set: {when}. It will say: {text}"
        case Remembered(status="proposed"), {"text": str(text)}:
            return f"I will remember this once you approve it under Memory: {text}"
        case Remembered(), {"text": str(text)}:
            return f"I will remember this: {text}"
        case None, {"path": str(path)} if call.status == "ok" and call.tool in _FILE_TOOLS:
            return f"I saved `{PurePosixPath(path).name}`." if call.wrote else ""
    return None


def _of_server(call: Finished, names: Mapping[str, str]) -> str | None:
    """Confirm a tool server's call if its result repeats its arguments. Else return None."""
    given = result = None
    with suppress(orjson.JSONDecodeError):
        given, result = orjson.loads(call.arguments), orjson.loads(call.text)
    if call.status != "ok" or not (given and isinstance(given, dict) and isinstance(result, dict)):
        return None
    if any(result.get(key) for key in ("error", "errors")) or result.get("success") is False:
        return None
    details = []
    for name, value in given.items():
        if known := names.get(f"{name}={value}"):
            details.append(known)
        elif any(_bears_out(key, shown, name, value) for key, shown in result.items()):
            details.append(_setting(name, value))
        else:
            return None
    # An id alone is borne out by any result, so it shows nothing.
    if all(f"{name}={value}" in names for name, value in given.items()):
        return None
    action = call.tool.partition("__")[2].replace("_", " ").capitalize()
    return f"Done. {action}: {', '.join(details)}."


def _bears_out(key: str, shown: object, name: str, value: object) -> bool:
    if isinstance(shown, list):
        return isinstance(value, str) and value in shown
    return key.endswith(name) and shown == value and not isinstance(value, dict)


def _setting(name: str, value: object) -> str:
    name = name.replace("_", " ")
    if value is True:
        return name
    if value is False:
        return "off" if name == "on" else f"not {name}"
    return value if isinstance(value, str) else f"{name} {value}"
