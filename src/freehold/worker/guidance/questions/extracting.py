"""Have a small model pick a reminder, or a fact to remember, out of a message.

Continuing a list of examples takes it a third of the time that a call in JSON does, and it cannot
mix in what it has read elsewhere in the chat.
"""

import re

from freehold.ledger.events import Json
from freehold.models.apis import grammar
from freehold.worker.guidance.questions.question import ModelQuestion, case_of

_MAX_TOKENS, _MAX_REMINDERS = 160, 3
_REMINDING = "Copy from each message what to remind of, and when. Keep the user's own words."
_REMINDERS = [
    ("Remind me in 10 minutes to call Sam", "Call Sam", "in 10 minutes"),
    ("The match is on Friday at 6pm, so ping me then", "The match", "on Friday at 6pm"),
    ("Erinnere mich morgen um 7 an den Müll", "Müll", "morgen um 7"),
    ("Shut the gate, and every day at noon tell me to walk", "Walk", "every day at noon"),
    ("Wake me at half past five", "Wake up", "at half past five"),
    ("Avísame dentro de dos horas de regar", "Regar", "dentro de dos horas"),
    ("The rent is due on 3 May. Nudge me that morning at 8", "The rent is due", "3 May at 8am"),
]
_REMEMBERING = "Copy from each message the fact that is to be remembered. Keep every detail."
_FACTS = [
    ("Please note that my bike is the green one", "My bike is the green one."),
    ("How far is it? And keep in mind I go by bus", "I go by bus."),
    (
        "got the van sorted at last! the tyres are 205/55, file that away for next time",
        "The van's tyres are 205/55.",
    ),
    ("Speichere bitte, dass ich Schuhgröße 40 habe", "Ich habe Schuhgröße 40."),
    (
        "We vote at the school, in room 2. Save that and ping me",
        "We vote at the school, in room 2.",
    ),
]
#: What is picked out with one of these words makes no sense without the rest of the chat.
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:this|that|these|those|it|them|there|then|above|attached)\b", re.I
)
_TIME_OF_DAY = re.compile(r"\b(?:at|in|um|dans) \d")


def reminding_question(message: str) -> ModelQuestion:
    listed = "".join(
        f"{case_of(said)}What: {what}\nWhen: {when}\n" for said, what, when in _REMINDERS
    )
    most = min(max(1, len(_TIME_OF_DAY.findall(message[:2000]))), _MAX_REMINDERS)
    rules = grammar.labelled_lines(["What", "When"], most)
    return ModelQuestion(_REMINDING, listed, f"{case_of(message)}What:", rules, _MAX_TOKENS)


def remembering_question(message: str) -> ModelQuestion:
    listed = "".join(f"{case_of(said)}Fact: {fact}\n" for said, fact in _FACTS)
    rules = grammar.labelled_lines(["Fact"], 1)
    return ModelQuestion(_REMEMBERING, listed, f"{case_of(message)}Fact:", rules, _MAX_TOKENS)


def reminders_in(answer: str) -> list[Json]:
    pairs = re.findall(r"(?:\A|^What:) (.+)\nWhen: (.+)\n", answer, re.MULTILINE)
    return [{"text": text, "when": when} for text, when in dict.fromkeys(pairs)]


def facts_in(answer: str) -> list[Json]:
    """Return the arguments of each call to `remember`. A line that was cut off is left out."""
    return [{"text": answer.strip()}] if answer.endswith("\n") else []


def points_elsewhere(text: str) -> bool:
    return bool(_POINTS_ELSEWHERE.search(text))


def stand_alone(calls: list[Json]) -> bool:
    return not any(points_elsewhere(text) for call in calls for text in call.values())
