"""Have a small model write the pandas that answers a question about a table.

With the rows in view it forgets which of them were asked about. Shown only the columns, and made
to say first which rows count, it mostly filters them rightly.
"""

import re

from freehold.ledger.events import Json
from freehold.models.apis import grammar
from freehold.tools.content.tables import TableLoader
from freehold.worker.guidance.questions.question import ModelQuestion, case_of

_MAX_TOKENS, _MAX_LINES = 200, 3
_TASK = "Answer each message from the pandas table df. Say which rows count, and then print."
_EXAMPLES = """Columns: day (date); shop (text): Aldi, Lidl; items (number); paid (number)
Message: dare I ask what we've blown at Lidl
Rows: shop is Lidl
print("Spent at Lidl:", df[df["shop"] == "Lidl"]["paid"].sum())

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

Columns: day (date); pet (text): Rex, Mia; treatment (text): jab, check; fee (number)
Message: How much has the vet had from us?
Rows: all
print("Total:", df["fee"].sum())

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

_RELATIVE_TIME = re.compile(
    r"\b(?:this|last|past|today|yesterday|ago|dies\w+|letzte\w*|heute|gestern|cette|derni\w+)\b",
    re.I,
)


def calculating_question(message: str, columns: str, clock: str = "") -> ModelQuestion:
    """`clock` is the run's note of the time. Without the date, a model makes up "this year"."""
    today = re.search(r"\d{4}-\d\d-\d\d", clock.rpartition("Now:")[2])
    if today and "(date)" in columns and _RELATIVE_TIME.search(message):
        message += f" (Today is {today[0]}.)"
    case = f"Columns: {columns}\n{case_of(message)}Rows:"
    rules = grammar.remark_and_prints(_MAX_LINES)
    return ModelQuestion(_TASK, _EXAMPLES, case, rules, _MAX_TOKENS, recap_from="Columns:")


def code_in(answer: str, loader: TableLoader) -> Json | None:
    """Return the arguments of a call to `python`, unless the answer was cut off."""
    prints = answer.partition("\n")[2]
    if not prints.endswith("\n"):
        return None
    return {"code": f"{loader.code}{prints.rstrip()}\n"}
