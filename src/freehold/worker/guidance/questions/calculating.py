"""Have a small model write the pandas that answers a question about a table.

With the rows in view it forgets which of them were asked about. Shown only the columns, and made
to say first which rows count, it mostly filters them rightly.
"""

from freehold.ledger.events import Json
from freehold.models.apis import grammar
from freehold.tools.content.tables import Loading
from freehold.worker.guidance.questions.question import Question, case_of, one_line

#: A workbook with more tables than this is worked on in the chat.
MAX_SHEETS = 6

_MAX_TOKENS, _MAX_LINES = 200, 3
_TASK = "Answer each message from the pandas table df. Say which rows count, and then print."
_EXAMPLES = """Columns: day (date); shop (text): Aldi, Lidl; cost (number)
Message: dare I ask what we've blown at Lidl
Rows: shop is Lidl
print("Spent at Lidl:", df[df["shop"] == "Lidl"]["cost"].sum())

Columns: player (text): Ann, Bo, Cy; round (number); points (number)
Message: What's the average score, and who did best?
Rows: all, grouped by player
print("Average:", df["points"].mean())
print("Most points:", df.groupby("player")["points"].sum().nlargest(1).to_dict())

Columns: item (text); size (text): S, M, L; price (number); sold (text): yes, no
Message: If the large ones that are still left go at half price, what do we take in?
Rows: size is L, and sold is no
print("Takings:", df[(df["size"] == "L") & (df["sold"] == "no")]["price"].sum() / 2)

Columns: Datum (date); Strecke (text): Wald, See; km (number)
Message: Wie oft bin ich im Mai gelaufen?
Rows: Datum is in May
print("Runs in May:", len(df[df["Datum"].dt.month == 5]))

Columns: Week (text); Rain (number)
Message: Which week was driest, and how much fell in all?
Rows: all, grouped by Week
print("Driest:", df.groupby("Week")["Rain"].sum().nsmallest(1).to_dict())
print("Total:", df["Rain"].sum())

Columns: part (text); room (text): hall, loft; count (number); each (number)
Message: What does it come to for each room?
Rows: all, grouped by room
print("Cost by room:", (df["count"] * df["each"]).groupby(df["room"]).sum().to_dict())

"""

_SHEET_TASK = "Say which columns each message needs, and then which sheet has all of them."
_SHEET_EXAMPLES = """Sheet 1, Members: name (text); fee (number)
Sheet 2, Trips: day (date); name (text); km (number)
Message: How far did Ann walk?
Needs: name, km
Choice: 2

Sheet 1, May: item (text); cost (number)
Sheet 2, June: item (text); cost (number)
Message: What did we spend in all?
Needs: cost of May and June
Choice: several

Sheet 1, May: item (text); cost (number)
Sheet 2, June: item (text); cost (number)
Message: What was the dearest thing in May?
Needs: item, cost of May
Choice: 1

Sheet 1, Loans: book (text); days (number)
Sheet 2, Books: book (text); author (text)
Message: Which author is borrowed for longest?
Needs: author, days
Choice: several

"""


def sheet_question(message: str, loadings: list[Loading], columns: list[str]) -> Question:
    """Ask which one table of a workbook answers a message. `columns` describes each table."""
    lines, numbers = [], []
    for number, (loading, described) in enumerate(zip(loadings, columns, strict=True), 1):
        name = one_line(loading.table.sheet.name) if loading.table.sheet else "Table"
        lines.append(f"Sheet {number}, {name}: {described}\n")
        numbers.append(str(number))
    case = f"{''.join(lines)}{case_of(message)}Needs:"
    choices = grammar.remark_and_choice([*numbers, "several"])
    return Question(_SHEET_TASK, _SHEET_EXAMPLES, case, choices)


def sheet_in(answer: str) -> int | None:
    """Return the index of the chosen table, or None if the message needs several."""
    choice = answer.rpartition("\nChoice:")[2].strip()
    return int(choice) - 1 if choice.isdecimal() else None


def calculating_question(message: str, columns: str) -> Question:
    case = f"Columns: {columns}\n{case_of(message)}Rows:"
    return Question(_TASK, _EXAMPLES, case, grammar.remark_and_prints(_MAX_LINES), _MAX_TOKENS)


def code_in(answer: str, loading: Loading) -> Json | None:
    """Return the arguments of a call to `python`, unless the answer was cut off."""
    prints = answer.partition("\n")[2]
    if not prints.endswith("\n"):
        return None
    return {"code": f"{loading.code}{prints.rstrip()}\n"}
