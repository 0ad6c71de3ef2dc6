"""Two short questions that a small model answers well: what a message asks for, and which tool.

Each has a fixed list of examples, which the engine has cached. So an answer costs only the time to
read the message and to write a few words.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from freehold.models import tokens
from freehold.models.apis import grammar
from freehold.models.endpoint import Endpoint
from freehold.search.terms import terms_of
from freehold.tools.tool import Spec
from freehold.worker.guidance import cues
from freehold.worker.guidance.kinds import Kind
from freehold.worker.guidance.questions.question import ModelQuestion, case_of, one_line
from freehold.worker.guidance.questions.sorting_examples import WITH_FILES, WITHOUT_FILES, Example

NO_TOOL = "none"

#: Weights with fewer parameters than this sort messages little better than chance.
_FEWEST_PARAMETERS = 1e9
_MAX_KINDS, _MAX_TOKENS = 3, 120
_DESCRIPTION_TOKENS = 30
_WANT = re.compile(r"([^;()]+)\(([a-z ]+)\)")

_TASK = "Classify each message to a home assistant. Most want one thing, and have one class."
_MEANINGS = {
    Kind.REPLY: "chat, general knowledge, advice or writing",
    Kind.QUESTION: "anything that can be read in the file",
    Kind.PERSONAL: "a question about the user's own life, home or papers",
    Kind.CALCULATION: "work out a number, count, total or ranking",
    Kind.EDIT: "alter or fix the file itself",
    Kind.CREATE: "make or save a separate file",
    Kind.REMINDER: "alert the user at a later time, also by an alarm or timer",
    Kind.REMEMBER: "keep a fact that the user states",
    Kind.WEB: "read a web address, or today's news",
    Kind.STATUS: "the present state of a device, list or service",
    Kind.ACTION: "control a device, change a list, send, call, buy or book",
}
_PICKING = (
    "Name the tool that can do what each message asks. "
    f"If no tool is made for exactly that, answer {NO_TOOL}."
)
_ANYTHING_ELSE = f"- {NO_TOOL}: Any device, service or errand that is not named above.\n"
_PICKING_EXAMPLES = f"""Tools:
- garden__sprinkle: Run a sprinkler.
- garden__rain: Get today's rainfall.
- tasks__add: Add a task to the to-do list.
{_ANYTHING_ELSE}Message: Water the roses
Tool: garden__sprinkle
Message: Mow the lawn
Tool: {NO_TOOL}
Message: Buy me a new hose
Tool: {NO_TOOL}
Message: Open the greenhouse window
Tool: {NO_TOOL}
Message: Hat es geregnet?
Tool: garden__rain
Message: Soak the lawn, and note down that I must weed
Tool: garden__sprinkle, tasks__add
Message: Tell the gardener to come on Monday
Tool: {NO_TOOL}

"""


@dataclass(frozen=True)
class Want:
    kind: Kind
    #: The request in plain English. It is empty unless the model was asked to restate it.
    text: str


def can_sort(endpoint: Endpoint) -> bool:
    """Return whether the model can classify messages. Its replies must be held to a grammar."""
    traits = endpoint.traits
    is_able = (traits.parameters or _FEWEST_PARAMETERS) >= _FEWEST_PARAMETERS
    return (traits.server == "llama" or traits.can_be_steered) and is_able


def sorting_question(
    message: str, earlier: str = "", files: Sequence[str] = (), *, restated_from: str = ""
) -> ModelQuestion:
    """Ask what a message wants. `earlier` is the message before it, and `files` are the chat's."""
    examples = WITH_FILES if files else WITHOUT_FILES
    kinds = [kind for kind in Kind if any(kind in example.kinds for example in examples)]
    possible = list(kinds)
    if not cues.may_need_calculating(restated_from or message, earlier, files):
        possible.remove(Kind.CALCULATION)
    if not cues.may_want_a_reminder(restated_from or message, earlier):
        possible = [kind for kind in possible if kind != Kind.REMINDER]
    most = min(cues.parts_in(message), _MAX_KINDS)
    if not restated_from and cues.is_roundabout(message):
        label, rules = "Wants:", grammar.remarks_with_choices(possible, _MAX_KINDS)
    else:
        label, rules = "Class:", grammar.choice_of(possible, most)
    if files:
        message = f"({', '.join(path.rpartition('/')[2] for path in files[-3:])}) {message}"
    return ModelQuestion(
        "\n".join([_TASK, *(f"{kind}: {_MEANINGS[kind]}" for kind in kinds)]),
        "".join(map(_shown, examples)),
        f"{case_of(message, earlier)}{label}",
        rules,
        _MAX_TOKENS,
        recap_from=case_of(examples[-2].message, examples[-2].earlier),
    )


async def sort(
    ask: Callable[[ModelQuestion], Awaitable[str]], message: str, earlier: str, files: Sequence[str]
) -> list[Want]:
    """Return what a message asks for. A restated request with a doubtful kind is sorted again."""
    wants = []
    for want in _wants_in(await ask(sorting_question(message, earlier, files))):
        again = []
        if want.text and cues.contradicts(want.text, want.kind, message):
            question = sorting_question(want.text, earlier, files, restated_from=message)
            again = _wants_in(await ask(question))
        wants.append(Want(again[0].kind, want.text) if again else want)
    return wants


def _wants_in(answer: str) -> list[Want]:
    pairs = _WANT.findall(answer) or [("", word) for word in words_in(answer)]
    return [Want(Kind(word), text.strip()) for text, word in pairs if word in {*Kind}]


def picking_question(
    message: str, earlier: str, tools: Sequence[Spec], allowed: Sequence[Spec], most: int = 1
) -> ModelQuestion:
    """Ask which tools a message needs. Every server's are listed, so that the list stays cached."""
    of_servers = "".join(_listed(spec) for spec in tools if spec.server)
    built_in = "".join(_listed(spec) for spec in allowed if not spec.server)
    return ModelQuestion(
        _PICKING,
        f"{_PICKING_EXAMPLES}Tools:\n{of_servers}{_ANYTHING_ELSE}",
        f"{built_in}{case_of(message, earlier)}Tool:",
        grammar.choice_of([*(spec.alias for spec in allowed), NO_TOOL], min(most, _MAX_KINDS)),
        # Left alone, a small model would rather use a wrong tool than none.
        favoured="" if any(_is_named(spec, message) for spec in allowed) else NO_TOOL,
        recap_from="\nTools:\n",
    )


def words_in(answer: str) -> list[str]:
    """Return the distinct choices in the model's answer to either question."""
    return list(dict.fromkeys(word.strip() for word in answer.split(",")))


def _is_named(spec: Spec, message: str) -> bool:
    """Return whether the message has the verb of a server's tool, and another word of its name."""
    said = {*terms_of(message[:2000])}
    words = terms_of(spec.name.partition("__")[2].replace("_", " "))
    return len(words) > 1 and words[0] in said and not said.isdisjoint(words[1:])


def _shown(example: Example) -> str:
    answer = f"Class: {', '.join(example.kinds)}"
    if example.wants:
        pairs = zip(example.wants.split("; "), example.kinds, strict=True)
        answer = f"Wants: {'; '.join(f'{want} ({kind})' for want, kind in pairs)}"
    return f"{case_of(example.message, example.earlier)}{answer}\n"


def _listed(spec: Spec) -> str:
    first_sentence = one_line(spec.declaration["function"]["description"]).partition(". ")[0]
    about = tokens.head(first_sentence.removesuffix("."), _DESCRIPTION_TOKENS)
    return f"- {spec.alias}: {about}.\n"
