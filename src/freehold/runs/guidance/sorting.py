"""Two short questions that a small model answers well: what a message asks for, and which tool.

Each has a fixed list of examples, which the engine has cached. So an answer costs only the time to
read the message and to write a word or two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from freehold.ledger.events import Json
from freehold.models import grammar, tokens
from freehold.tools.tool import Spec

NO_TOOL = "none"

_MAX_KINDS = 3
_MESSAGE_TOKENS, _EARLIER_TOKENS, _DESCRIPTION_TOKENS = 160, 50, 30


class Kind(StrEnum):
    """The values are the words that the model reads and writes."""

    REPLY = "reply"
    QUESTION = "question"
    PERSONAL = "personal question"
    CALCULATION = "calculation"
    EDIT = "change file"
    CREATE = "new file"
    REMINDER = "reminder"
    REMEMBER = "remember fact"
    WEB = "internet"
    STATUS = "status check"
    ACTION = "action"


#: The kinds of message that ask for something to be changed.
CHANGING = frozenset({Kind.EDIT, Kind.CREATE, Kind.REMINDER, Kind.REMEMBER, Kind.ACTION})


@dataclass(frozen=True)
class Question:
    """The model reads `task`, and continues the list of examples that `case` ends."""

    task: str
    examples: str
    case: str
    grammar: str

    @property
    def messages(self) -> list[Json]:
        return [{"role": "user", "content": self.task}]

    @property
    def prefill(self) -> str:
        return self.examples + self.case


_TASK = (
    "Classify each message to a home assistant. Give two classes only if it asks for two things."
)
_MEANINGS = {
    Kind.REPLY: "chat, general knowledge, advice or writing",
    Kind.QUESTION: "explain, sum up or find something in the file",
    Kind.PERSONAL: "a question about the user's own life, home or papers",
    Kind.CALCULATION: "work out a number, count, total or ranking",
    Kind.EDIT: "alter or fix the file itself",
    Kind.CREATE: "make or save a separate file",
    Kind.REMINDER: "alert the user at a later time",
    Kind.REMEMBER: "keep a fact that the user states",
    Kind.WEB: "read a web address, or today's news",
    Kind.STATUS: "the present state of a device, list or service",
    Kind.ACTION: "control a device, change a list, send, call, buy or book",
}
# Each example is a message, its kinds, and perhaps the message before it.
_EXAMPLES: list[tuple[str, list[Kind], str]] = [
    ("Thanks, that helped", [Kind.REPLY], ""),
    ("Dim the lamp by the sofa", [Kind.ACTION], ""),
    ("What is our policy number?", [Kind.PERSONAL], ""),
    ("Wake me at six", [Kind.REMINDER], ""),
    ("How do I reset a router?", [Kind.REPLY], ""),
    ("Please note that my bike is the green one", [Kind.REMEMBER], ""),
    ("Is the door locked?", [Kind.STATUS], ""),
    ("Save a weekly menu as a document", [Kind.CREATE], ""),
    ("Who won last night's match?", [Kind.WEB], ""),
    ("Start the fan and tell me in an hour to stop it", [Kind.ACTION, Kind.REMINDER], ""),
    ("I am tired today. Write me a limerick", [Kind.REPLY], ""),
    ("Bestell mir Blumen", [Kind.ACTION], ""),
    ("Where did I park?", [Kind.PERSONAL], ""),
    ("And the garage too", [Kind.ACTION], "Lock the front door"),
    ("Email the landlord", [Kind.ACTION], ""),
    ("Give me an SQL query for duplicates", [Kind.REPLY], ""),
    ("Cross the rake off my to-do list", [Kind.ACTION], ""),
    ("Avísame el lunes de pagar el alquiler", [Kind.REMINDER], ""),
    ("What is 48 times 365?", [Kind.CALCULATION], ""),
    ("What's left on the chores list?", [Kind.STATUS], ""),
    ("Don't forget we vote at the school, and shut the blinds", [Kind.REMEMBER, Kind.ACTION], ""),
    ("Sum up https://example.com/a", [Kind.WEB], ""),
    ("Remind me, which paint did we use?", [Kind.PERSONAL], ""),
    ("Quelle est la capitale du Pérou ?", [Kind.REPLY], ""),
    ("Why is that?", [Kind.REPLY], "Open the gate"),
    ("From now on, I take the train to work", [Kind.REMEMBER], ""),
    (
        "Give me a nudge about the rent, and save a note of the sum",
        [Kind.REMINDER, Kind.CREATE],
        "",
    ),
]
_EXAMPLES_WITH_FILES: list[tuple[str, list[Kind], str]] = [
    ("(lease.pdf) Who pays for repairs?", [Kind.QUESTION], ""),
    ("(sales.csv) What is the average price?", [Kind.CALCULATION], ""),
    ("(guests.md) Take Tom out", [Kind.EDIT], ""),
    ("(minutes.txt) Give me the gist", [Kind.QUESTION], ""),
    ("(runs.xlsx) Draw a chart of this", [Kind.CREATE], ""),
    ("(main.js) It prints the wrong total", [Kind.EDIT], ""),
    ("(ticket.pdf) Alert me an hour before it leaves", [Kind.REMINDER], ""),
    ("(server.log) How often did it restart?", [Kind.CALCULATION], ""),
    ("(brief.txt) Worum geht es hier?", [Kind.QUESTION], ""),
    ("(stock.csv) Copy the sold-out rows into their own file", [Kind.CREATE], ""),
    ("(scores.csv) Who did best?", [Kind.CALCULATION], ""),
    ("(tool.sh) What does this do?", [Kind.QUESTION], ""),
    ("(menu.txt) Ajoute une soupe", [Kind.EDIT], ""),
    ("(offer.pdf) Forward this to my boss", [Kind.ACTION], ""),
    ("(hours.csv) And in June?", [Kind.CALCULATION], "How many hours did I work in May?"),
    ("(fees.csv) Total these and save the result as sum.txt", [Kind.CALCULATION, Kind.CREATE], ""),
    ("(plan.md) Thanks, looks good", [Kind.QUESTION], "Move the picnic to noon"),
    ("(memo.txt) Where is it? Nudge me on the day", [Kind.QUESTION, Kind.REMINDER], ""),
    ("(card.txt) Keep this number in mind for me", [Kind.REMEMBER], ""),
    ("(cv.txt) Also put my phone number at the top", [Kind.EDIT], "Correct the spelling"),
    ("(stew.txt) Put what I need on the grocery list", [Kind.ACTION], ""),
]
_PICKING = (
    "Name the tool that can do what each message asks. "
    f"If no tool is made for exactly that, answer {NO_TOOL}."
)
_PICKING_EXAMPLES = f"""Tools:
- garden__sprinkle: Run a sprinkler.
- garden__rain: Get today's rainfall.
- tasks__add: Add a task to the to-do list.
Message: Water the roses
Tool: garden__sprinkle
Message: Mow the lawn
Tool: {NO_TOOL}
Message: Buy me a new hose
Tool: {NO_TOOL}
Message: Hat es geregnet?
Tool: garden__rain
Message: Soak the lawn, and note down that I must weed
Tool: garden__sprinkle, tasks__add
Message: Tell the gardener to come on Monday
Tool: {NO_TOOL}

"""


def sorting_question(message: str, earlier: str = "", files: Sequence[str] = ()) -> Question:
    """`earlier` is the person's message before this one, and `files` are the chat's."""
    examples = _EXAMPLES_WITH_FILES if files else _EXAMPLES
    kinds = [kind for kind in Kind if any(kind in wanted for _, wanted, _ in examples)]
    listed = [
        f"{_case(text, before)}Class: {', '.join(wanted)}\n" for text, wanted, before in examples
    ]
    if files:
        message = f"({', '.join(path.rpartition('/')[2] for path in files[-3:])}) {message}"
    return Question(
        "\n".join([_TASK, *(f"{kind}: {_MEANINGS[kind]}" for kind in kinds)]),
        "".join(listed),
        f"{_case(message, earlier)}Class:",
        grammar.choice_of(kinds, _MAX_KINDS),
    )


def picking_question(
    message: str, earlier: str, tools: Sequence[Spec], allowed: Sequence[Spec]
) -> Question:
    """All of `tools` are listed, so that the list is cached whichever of them are allowed."""
    listed = "".join(f"- {spec.alias}: {summary_of(spec)}\n" for spec in tools)
    return Question(
        _PICKING,
        f"{_PICKING_EXAMPLES}Tools:\n{listed}",
        f"{_case(message, earlier)}Tool:",
        grammar.choice_of([spec.alias for spec in allowed], _MAX_KINDS, alone=[NO_TOOL]),
    )


def words_in(answer: str) -> list[str]:
    """Return the distinct choices in the model's answer to either question."""
    last_line = answer.strip().rpartition("\n")[2].rpartition(":")[2]
    return list(dict.fromkeys(word.strip() for word in last_line.split(",")))


def summary_of(spec: Spec) -> str:
    first_sentence = _one_line(spec.declaration["function"]["description"]).partition(". ")[0]
    return tokens.head(first_sentence.removesuffix("."), _DESCRIPTION_TOKENS) + "."


def _case(message: str, earlier: str) -> str:
    before = f"Earlier: {tokens.ends(_one_line(earlier), _EARLIER_TOKENS)}\n" if earlier else ""
    return f"{before}Message: {tokens.ends(_one_line(message), _MESSAGE_TOKENS)}\n"


def _one_line(text: str) -> str:
    return " ".join(text.split())
