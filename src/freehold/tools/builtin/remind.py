"""The tool that sets a reminder. Code works out the time, and no model is asked when it is due."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, PrivateAttr, StringConstraints

from freehold.ledger.events import Json, ReminderSet
from freehold.times.reading import read_when
from freehold.tools.tool import Result, Tool, ToolContext


class Remind(Tool, frozen=True):
    """Set a reminder for the user."""

    name = "remind"
    # It starts no agent and reaches only its owner, who can undo it. The shipped policy still asks
    # where nobody is watching a run that has read untrusted content.
    declared_effect = "workspace"
    grants = frozenset({"schedules"})

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
    when: str = Field(description="In the user's words, with any repeat")

    _time: Json = PrivateAttr(default_factory=dict)

    def canonical(self, context: ToolContext) -> "Remind":
        """Read the time now, so that nobody is asked to approve one that cannot be read."""
        now = datetime.now(ZoneInfo(context.services.schedules.zone_of(context.owner)))
        self._time.update(read_when(self.when, now, context.owner.language).model_dump(mode="json"))
        return self

    def preview(self, context: ToolContext) -> str:
        return f"Remind you {self.when}:\n\n{self.text}"

    async def run(self, context: ToolContext) -> Result:
        write, add = context.services.database.write, context.services.schedules.add_reminder
        schedule_id, when = await write(add, context.owner, self.text, self._time, context.labels)
        fact = ReminderSet(schedule=schedule_id, text=self.text, when=when)
        return Result(f"Done. The reminder is set: {when}.", facts=[fact])
