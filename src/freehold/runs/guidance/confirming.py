"""The answer to a plain order that was carried out. Code writes it, at once and truthfully."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

import orjson

from freehold.runs.guidance import cues
from freehold.runs.guidance.goals import Goal
from freehold.tools.calls import Finished
from freehold.tools.files import EditFile, WriteFile
from freehold.tools.remind import Remind
from freehold.tools.stores import Remember

_CONFIRMED = (Remind.name, Remember.name, WriteFile.name, EditFile.name)


def confirmation(message: str, goals: Sequence[Goal]) -> str | None:
    """Return None where the model must answer."""
    if not cues.is_english(message) or cues.has_question(message):
        return None
    if not goals or not all(goal.is_met for goal in goals):
        return None
    sentences = [_sentence(call) for goal in goals for call in goal.calls]
    return None if None in sentences else "\n\n".join(dict.fromkeys(filter(None, sentences)))


def _sentence(call: Finished) -> str | None:
    if call.status != "ok" or call.tool not in _CONFIRMED:
        return None
    with suppress(orjson.JSONDecodeError):
        match orjson.loads(call.arguments):
            case {"text": str(text)} if call.tool == Remind.name:
                return f"{call.text.removeprefix('Done. ')} It will say: {text}"
            case {"text": str(text)} if call.text.startswith("Proposed"):
                return f"I will remember this once you approve it under Memory: {text}"
            case {"text": str(text)}:
                return f"I will remember this: {text}"
            case {"path": str(path)}:
                return f"I saved `{PurePosixPath(path).name}`." if call.wrote else ""
    return None
