"""Keep the questions' examples cached on a slow server that caches only its latest prompt.

There a question would push the chat out, and the chat the question's examples, and each would take
a minute to read again. So the longest lists go at the start of the chat's system message, as a
primer. A question is then asked after the chat's earlier turns, with only the end of its list.
"""

from dataclasses import replace
from functools import cache

from freehold.context.prompt import Prompt
from freehold.ledger.events import Json
from freehold.models.endpoint import Endpoint
from freehold.worker.guidance.questions import calculating, filling, sorting
from freehold.worker.guidance.questions.question import ModelQuestion

_START = "## Exercises\n\nThese lists are made up. They say nothing about the user.\n\n"
_END = "## The chat\n\nThe exercises are over. Use them only when you are set one.\n\n"
#: In a smaller window the primer would leave the chat too little room.
_SMALLEST_WINDOW = 16_384


async def primer_for(endpoint: Endpoint) -> str:
    """Return what a small model's system message must begin with. On most servers it is nothing."""
    has_room = endpoint.budget and endpoint.budget.window >= _SMALLEST_WINDOW
    if has_room and sorting.can_sort(endpoint) and await endpoint.rereads_slowly():
        return _primer()
    return ""


def is_primed(system: str | None) -> bool:
    return (system or "").startswith(_START)


def without_primer(system: str) -> str:
    return system.partition(_END)[2] if is_primed(system) else system


def as_asked(question: ModelQuestion, prompt: Prompt) -> tuple[int | None, list[Json], str]:
    """Return how many of the chat's messages a question follows, its own, and its prefill."""
    if not is_primed(prompt.system):
        return None, question.messages, question.prefill
    answers = [
        number + 1
        for number, message in enumerate(prompt.history)
        if message["role"] == "assistant" and "tool_calls" not in message
    ]
    if question.recap_from and _listed(question) in (prompt.system or ""):
        task = question.task.partition("\n")[0]
        question = replace(question, task=task, examples=_split(question)[1])
    first, *rest = question.messages
    if rest:  # Only the chat has a system message.
        first = {"role": "user", "content": f"{first['content']}\n\n{rest.pop(0)['content']}"}
    return max(answers, default=0), [first, *rest], question.prefill


@cache
def _primer() -> str:
    # Every token here slows all later ones a little, so short lists are read when they are needed.
    questions = [
        calculating.calculating_question("", ""),
        *filling.blank_questions(),
        sorting.picking_question("", "", [], []),
        sorting.sorting_question("", files=["file"]),
        sorting.sorting_question(""),
    ]
    lists = [f"### {_listed(question)}\n\n" for question in questions if question.recap_from]
    return "".join([_START, *lists, _END])


def _listed(question: ModelQuestion) -> str:
    return f"{question.task}\n\n{_split(question)[0].rstrip()}"


def _split(question: ModelQuestion) -> tuple[str, str]:
    """Return the examples that go in the primer, and those that stay with the question."""
    before, start, rest = str(question.examples).rpartition(question.recap_from)
    return before, start + rest
