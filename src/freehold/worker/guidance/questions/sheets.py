"""Have a small model say which sheets of a workbook a calculation needs.

It names the right columns and often a few more, but may take the wrong sheet for them. So the sheet
with most of those columns wins, and its choice only settles a tie.
"""

import re
from calendar import month_abbr, month_name
from dataclasses import dataclass

from freehold.models.apis import grammar
from freehold.reader.table_loader import literal
from freehold.tools.content.tables import TableLoader
from freehold.worker.guidance.questions.question import ModelQuestion, case_of, one_line

#: A workbook with more tables than this is worked on in the chat.
MAX_SHEETS = 12

_SEVERAL, _SHEET = "several", "Sheet"
_PERIODS = {"Year": r"(19|20)\d\d", "Month": "|".join([*month_name[1:], *month_abbr[1:]])}
_TASK = "Say which columns each message needs, and then which sheet has all of them."
_EXAMPLES = """Sheet Members: name (text); fee (number)
Sheet Trips: day (date); name (text); km (number)
Message: How far did Ann walk?
Needs: name, km
Choice: Trips

Sheet May: item (text); cost (number)
Sheet June: the same columns
Message: What did we spend in all?
Needs: cost of May and June
Choice: several

Sheet May: item (text); cost (number)
Sheet June: the same columns
Message: What was the dearest thing in May?
Needs: item, cost of May
Choice: May

Sheet Loans: book (text); days (number)
Sheet Books: book (text); author (text)
Message: Which author is borrowed for longest?
Needs: author, days
Choice: several

Sheet Spring: plant (text); height (number)
Sheet Autumn: the same columns
Message: How much taller was the oak in autumn than before?
Needs: plant, height of Spring and Autumn
Choice: several

"""


@dataclass(frozen=True)
class SheetOption:
    loader: TableLoader
    #: Its columns, as they are described to the model.
    described: str

    @property
    def name(self) -> str:
        sheet = self.loader.table.sheet
        return one_line(sheet.name) if sheet else "Table"

    @property
    def columns(self) -> list[str]:
        return [column.name.strip() for column in self.loader.table.columns]


def sheet_question(message: str, sheets: list[SheetOption]) -> ModelQuestion:
    lines = []
    for before, sheet in zip([None, *sheets], sheets, strict=False):
        is_alike = before and before.columns == sheet.columns
        lines.append(f"Sheet {sheet.name}: {'the same columns' if is_alike else sheet.described}\n")
    choices = grammar.remark_and_choice([*(sheet.name for sheet in sheets), _SEVERAL])
    return ModelQuestion(_TASK, _EXAMPLES, f"{''.join(lines)}{case_of(message)}Needs:", choices)


def sheet_in(answer: str, sheets: list[SheetOption], message: str) -> SheetOption | None:
    """Return the one table that serves, or None if the message needs tables of different shapes."""
    needs, _, choice = answer.rpartition("\nChoice:")
    named = {column for sheet in sheets for column in sheet.columns if _is_named(column, needs)}
    # A column that the person named too is surely needed, and so is each one of several sheets.
    required = {column for column in named if _is_named(column, message)}
    if choice.strip() == _SEVERAL:
        required = named
    most = max(len(named & {*sheet.columns}) for sheet in sheets)
    fitting = [
        sheet
        for sheet in sheets
        if required <= {*sheet.columns} and len(named & {*sheet.columns}) == most
    ]
    if len(fitting) < 2:
        return next(iter(fitting), None)
    are_alike = all(sheet.columns == fitting[0].columns for sheet in fitting)
    period = _period_of(fitting)
    # Given one month's sheet, a model still filters by the month, in a column that it makes up.
    wants_all = period or choice.strip() == _SEVERAL
    if are_alike and wants_all and (period or _SHEET) not in fitting[0].columns:
        return _stacked(fitting, period or _SHEET)
    return next((sheet for sheet in fitting if sheet.name == choice.strip()), None)


def _period_of(sheets: list[SheetOption]) -> str | None:
    """Return "Year" or "Month" if each sheet is named after one, and has no such column."""
    for period, pattern in _PERIODS.items():
        is_named = all(re.fullmatch(pattern, sheet.name, re.IGNORECASE) for sheet in sheets)
        if is_named and period not in sheets[0].columns:
            return period
    return None


def _is_named(column: str, needs: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(column)}(?!\w)", needs, re.IGNORECASE))


def _stacked(sheets: list[SheetOption], column: str) -> SheetOption:
    """Return sheets of one shape as one table, with a column that names each row's sheet."""
    # A model compares a year with a number, which no text equals.
    are_numbers = all(sheet.name.isdecimal() for sheet in sheets)
    parts = []
    for sheet in sheets:
        name = literal(int(sheet.name) if are_numbers else sheet.name)
        parts.append(f"{sheet.loader.line.removeprefix('df = ')}.assign({column}={name})")
    line = f"df = pd.concat([{', '.join(parts)}], ignore_index=True)"
    names = ", ".join(sheet.name for sheet in sheets)
    described = f"{column} ({'number' if are_numbers else 'text'}): {names}; {sheets[0].described}"
    return SheetOption(TableLoader(line, sheets[0].loader.table), described)
