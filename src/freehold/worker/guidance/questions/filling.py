"""Two questions about a server's tool: which thing a message means, and with which arguments."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.models.apis import grammar
from freehold.search.terms import terms_of
from freehold.tools.tool import Spec
from freehold.worker.guidance.notes import signature
from freehold.worker.guidance.questions.question import ModelQuestion, case_of
from freehold.worker.guidance.targets import Target

NONE, ALL = "none", "all"

_KNOWN_TOKENS, _MAX_TOKENS = 90, 300
_CHOOSING = (
    "Say in English which thing each message means, and then name the matching choice. "
    f"If nothing matches, answer {NONE}."
)
_CHOICES = f"""Choices: Front lawn; Roses; Herb bed
Message: Gieß das Kräuterbeet
Means: the herb bed
Choice: Herb bed
Choices: Front lawn; Roses; Herb bed
Message: Water the orchard
Means: the orchard
Choice: {NONE}
Choices: Films; Books; Gifts
Message: I must read that new novel
Means: the list of books
Choice: Books
Choices: Office blind; Nursery blind
Message: Ferme les stores
Means: all blinds
Choice: {ALL}
Choices: Office blind; Nursery blind
Message: Darken the baby's room
Means: the baby's room
Choice: Nursery blind
Choices: Office blind; Nursery blind
Message: Sube la persiana de la oficina
Means: the office
Choice: Office blind
"""
_FILLING = "Write the arguments with which the tool does what each message asks, and no more."
_FILLED = """Tool: set_fan(fan_id: string, running: boolean, speed?: integer) Control a fan.
Known: {"id":"f2","name":"Loft","running":true,"speed":3}
Message: Stop the loft fan
Arguments: {"fan_id": "f2", "running": false}
Tool: set_volume(level: number) Set the volume.
Known: {"level":30}
Message: Too loud, turn it down by five
Arguments: {"level": 25}
Tool: set_fan(fan_id: string, running: boolean, speed?: integer) Control a fan.
Known: {"id":"f4","name":"Shed","running":false}
Message: Stell den Lüfter im Schuppen auf 2
Arguments: {"fan_id": "f4", "speed": 2, "running": true}
Tool: queue_song(queue_id: string, song: string) Add a song to a queue.
Known: {"id":"q1","name":"Party","songs":["Fame"]}
Message: Add Jolene and Hey Jude to the party queue
Arguments: {"queue_id": "q1", "song": "Jolene"}
Arguments: {"queue_id": "q1", "song": "Hey Jude"}
Tool: set_fan(fan_id: string, running: boolean, speed?: integer) Control a fan.
Known: {"id":"f4","name":"Shed","running":false}
Message: It's stuffy. Get the shed fan going, and set the volume to 4
Arguments: {"fan_id": "f4", "running": true}
"""
_BLANK_FILLING = ModelQuestion(_FILLING, _FILLED, "", "", _MAX_TOKENS, recap_from="Tool:")


def choosing_question(message: str, earlier: str, names: Sequence[str]) -> ModelQuestion:
    case = f"Choices: {'; '.join(names)}\n{case_of(message, earlier)}Means:"
    return ModelQuestion(_CHOOSING, _CHOICES, case, grammar.remark_and_choice([*names, NONE, ALL]))


def choice_in(answer: str) -> str:
    return answer.rpartition("\nChoice:")[2].strip()


def filling_question(
    message: str, spec: Spec, known: str, schema: Json, most: int
) -> ModelQuestion:
    tool = signature(spec).removeprefix(f"{spec.server}__")
    case = f"Tool: {tool}\nKnown: {tokens.head(known, _KNOWN_TOKENS)}\n{case_of(message)}Arguments:"
    return replace(_BLANK_FILLING, case=case, grammar=grammar.lines_of_arguments(schema, most))


def blank_questions() -> list[ModelQuestion]:
    return [ModelQuestion(_CHOOSING, _CHOICES, "", ""), _BLANK_FILLING]


def schema_for(spec: Spec, parameter: str, targets: Sequence[Target]) -> Json:
    """Return the tool's schema, with only these targets allowed as the parameter."""
    schema: Json = spec.declaration["function"]["parameters"]
    limited = {parameter: {"enum": [target.id for target in targets]}} if targets else {}
    return schema | {"properties": schema["properties"] | limited}


def arguments_in(answer: str, message: str) -> list[Json]:
    """Return each call's arguments. A further call counts only if the message has its values."""
    lines = dict.fromkeys(line.removeprefix("Arguments:").strip() for line in answer.splitlines())
    with suppress(ValueError):
        first, *more = [json.loads(line) for line in lines if line]
        return [first, *(given for given in more if _is_said(given, first, message))]
    return []


def _is_said(given: Json, first: Json, message: str) -> bool:
    """Return whether the message has all in which these arguments differ from the first."""
    new = [str(value) for name, value in given.items() if value != first.get(name)]
    return {*terms_of(" ".join(new))} <= {*terms_of(message)}
