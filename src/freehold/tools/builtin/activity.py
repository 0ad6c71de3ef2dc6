"""The tool that reads what the owner's runs have done."""

from pydantic import Field, PrivateAttr

from freehold.labels import Labels
from freehold.tools.tool import Result, Tool, ToolContext


class Activity(Tool, frozen=True):
    """List the owner's recent runs from the ledger: what ended, failed or waits, what reached
    outside, and the tokens and money spent."""

    name = "activity"
    cue = r"\b(?:activity|overnight|digest|you (?:do|done|been doing))\b"
    declared_effect = "read"
    grants = frozenset({"schedules"})

    hours: int = Field(24, ge=1, le=24 * 62)

    #: The text is read together with its labels, so that they cover all of it.
    _text: str = PrivateAttr()

    async def labels(self, context: ToolContext) -> Labels:
        self._text, labels = await context.activity(self.hours, context.reader.classes)
        return labels

    async def run(self, context: ToolContext) -> Result:
        return Result(self._text)
