"""Two short questions that a small model answers well: what a message asks for, and which tool.

Each has a fixed list of examples, which the engine has cached. So an answer costs only the time to
read the message and to write a word or two.
"""

from collections.abc import Sequence

from freehold.models import grammar, tokens
from freehold.runs.guidance.cues import parts_in, ruled_out
from freehold.runs.guidance.kinds import Kind
from freehold.runs.guidance.question import Question, case_of, one_line
from freehold.tools.tool import Spec

NO_TOOL = "none"

_MAX_KINDS = 3
_DESCRIPTION_TOKENS = 30

_TASK = "Classify each message to a home assistant. Most messages have just one class."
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
# Each example is a message, its kinds, and perhaps the message before it.
_EXAMPLES: list[tuple[str, list[Kind], str]] = [
    ("Thanks, that helped", [Kind.REPLY], ""),
    ("It's too bright. Dim the lamp by the sofa", [Kind.ACTION], ""),
    ("What is our policy number?", [Kind.PERSONAL], ""),
    ("My train leaves at seven. Can you wake me at six?", [Kind.REMINDER], ""),
    ("How do I reset a router, and is it safe?", [Kind.REPLY], ""),
    ("Please note that my bike is the green one", [Kind.REMEMBER], ""),
    ("Is the door locked?", [Kind.STATUS], ""),
    ("Write a weekly menu into menu.txt", [Kind.CREATE], ""),
    ("Who won last night's match?", [Kind.WEB], ""),
    ("Start the fan and tell me in an hour to stop it", [Kind.ACTION, Kind.REMINDER], ""),
    ("I am tired today. Write me a limerick", [Kind.REPLY], ""),
    ("Bestell mir Blumen", [Kind.ACTION], ""),
    ("How many days has a leap year?", [Kind.REPLY], ""),
    ("And the garage too", [Kind.ACTION], "Open the gate"),
    ("When does my gym contract end?", [Kind.PERSONAL], ""),
    ("Email the landlord that I will pay on Friday", [Kind.ACTION], ""),
    ("Give me an SQL query for duplicates", [Kind.REPLY], ""),
    ("I found the rake, so cross it off my to-do list", [Kind.ACTION], ""),
    ("Avísame el lunes de pagar el alquiler", [Kind.REMINDER], ""),
    ("What is 48 times 365?", [Kind.CALCULATION], ""),
    ("What's left on the chores list?", [Kind.STATUS], ""),
    ("Remember that we vote at the school, and shut the blinds", [Kind.REMEMBER, Kind.ACTION], ""),
    ("Open https://example.com/a and tell me the price", [Kind.WEB], ""),
    ("Remind me, which paint did we use?", [Kind.PERSONAL], ""),
    ("Start a countdown of 6 minutes for the tea", [Kind.REMINDER], ""),
    ("Quelle est la capitale du Pérou ?", [Kind.REPLY], ""),
    ("Why is that?", [Kind.REPLY], "Stop the music"),
    ("Just so you know for next time, I take the train to work", [Kind.REMEMBER], ""),
    ("Every Friday at noon, tell me to order the fish", [Kind.REMINDER], ""),
    ("I'd like a list of house rules that I can download", [Kind.CREATE], ""),
    ("Save the fact that I swim, and ping me at 5 to go", [Kind.REMEMBER, Kind.REMINDER], ""),
    ("Speichere bitte, dass ich Schuhgröße 40 habe", [Kind.REMEMBER], ""),
    ("I always lose my keys. Any tips?", [Kind.REPLY], ""),
]
_EXAMPLES_WITH_FILES: list[tuple[str, list[Kind], str]] = [
    ("(lease.pdf) Who pays for repairs, and when must I report them?", [Kind.QUESTION], ""),
    ("(sales.csv) What is the average price?", [Kind.CALCULATION], ""),
    ("(guests.md) Tom can't come. Take him out and add Mum", [Kind.EDIT], ""),
    ("(diary.txt) Here are my notes. What did we decide to change?", [Kind.QUESTION], ""),
    ("(runs.xlsx) Draw a chart of this", [Kind.CREATE], ""),
    ("(main.js) It prints the wrong total. Why? Please mend it", [Kind.EDIT], ""),
    ("(ticket.pdf) Alert me an hour before it leaves", [Kind.REMINDER], ""),
    ("(quote.pdf) How much is it, and what must I do next?", [Kind.QUESTION], ""),
    ("(server.log) How often did it restart?", [Kind.CALCULATION], ""),
    ("(brief.txt) Fasse das kurz zusammen", [Kind.QUESTION], ""),
    ("(stock.csv) Copy the sold-out rows into their own file", [Kind.CREATE], ""),
    ("(scores.csv) Who did best, and who worst?", [Kind.CALCULATION], ""),
    ("(tool.sh) What does this do?", [Kind.QUESTION], ""),
    ("(menu.txt) Ajoute une soupe", [Kind.EDIT], ""),
    ("(offer.pdf) Forward this to my boss", [Kind.ACTION], ""),
    ("(hours.csv) And in June?", [Kind.CALCULATION], "How many hours did I work in May?"),
    ("(map.txt) Where is it? And remember that I go by bus", [Kind.QUESTION, Kind.REMEMBER], ""),
    ("(plan.md) Thanks, what time is it at now?", [Kind.QUESTION], "Move the picnic to noon"),
    ("(fees.csv) Total these, and nudge me at 6 to pay", [Kind.CALCULATION, Kind.REMINDER], ""),
    ("(cv.txt) Also put my phone number at the top", [Kind.EDIT], "Correct the spelling"),
    ("(story.docx) Translate it into French for me", [Kind.QUESTION], ""),
    ("(stew.txt) How long does it cook? Start the oven too", [Kind.QUESTION, Kind.ACTION], ""),
    ("(app.ini) Set the port to 90", [Kind.EDIT], ""),
    ("(report.txt) Give me the gist", [Kind.QUESTION], ""),
]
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


def sorting_question(message: str, earlier: str = "", files: Sequence[str] = ()) -> Question:
    """`earlier` is the person's message before this one, and `files` are the chat's."""
    examples = _EXAMPLES_WITH_FILES if files else _EXAMPLES
    kinds = [kind for kind in Kind if any(kind in wanted for _, wanted, _ in examples)]
    listed = [
        f"{case_of(text, before)}Class: {', '.join(wanted)}\n" for text, wanted, before in examples
    ]
    impossible, most = ruled_out(message, earlier, files), min(parts_in(message), _MAX_KINDS)
    if files:
        message = f"({', '.join(path.rpartition('/')[2] for path in files[-3:])}) {message}"
    return Question(
        "\n".join([_TASK, *(f"{kind}: {_MEANINGS[kind]}" for kind in kinds)]),
        "".join(listed),
        f"{case_of(message, earlier)}Class:",
        grammar.choice_of([kind for kind in kinds if kind not in impossible], most),
    )


def picking_question(
    message: str, earlier: str, tools: Sequence[Spec], allowed: Sequence[Spec], most: int = 1
) -> Question:
    """The servers' tools are all listed, so that the list is cached whichever are allowed."""
    of_servers = "".join(_listed(spec) for spec in tools if spec.server)
    built_in = "".join(_listed(spec) for spec in allowed if not spec.server)
    return Question(
        _PICKING,
        f"{_PICKING_EXAMPLES}Tools:\n{of_servers}{_ANYTHING_ELSE}",
        f"{built_in}{case_of(message, earlier)}Tool:",
        grammar.choice_of([*(spec.alias for spec in allowed), NO_TOOL], min(most, _MAX_KINDS)),
        favoured=NO_TOOL,  # Left alone, a small model would rather use a wrong tool than none.
    )


def words_in(answer: str) -> list[str]:
    """Return the distinct choices in the model's answer to either question."""
    return list(dict.fromkeys(word.strip() for word in answer.split(",")))


def _listed(spec: Spec) -> str:
    first_sentence = one_line(spec.declaration["function"]["description"]).partition(". ")[0]
    about = tokens.head(first_sentence.removesuffix("."), _DESCRIPTION_TOKENS)
    return f"- {spec.alias}: {about}.\n"
