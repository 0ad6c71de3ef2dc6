"""The tool that proposes a schedule."""

from typing import Self

from pydantic import Field

from freehold.tools.tool import Result, Tool, ToolContext


class ProposeSchedule(Tool, frozen=True):
    """Have `text` done on a schedule, once the user approves. Give `cron` or `at`."""

    name = "schedule"
    cue = r"\b(?:every|each|daily|weekly|monthly|schedule)\b"
    declared_effect = "lasting"
    grants = frozenset({"schedules"})

    title: str = Field(min_length=1, max_length=200)
    text: str = Field(min_length=1, max_length=10_000, description="The whole job")
    cron: str = Field("", max_length=200, description="Five fields, such as 30 7 * * 1-5")
    at: str = Field("", max_length=40, description="One local time, such as 2031-05-04T09:00")
    timezone: str = Field("", max_length=100, description="By default, the user's")
    agent: str = Field("", max_length=200, description="By default, you")

    def canonical(self, context: ToolContext) -> Self:
        timezone = self.timezone or context.services.schedules.zone_of(context.owner)
        agent = self.agent or context.started.agent
        filled = self.model_copy(update={"timezone": timezone, "agent": agent})
        filled.preview(context)  # Nobody should be asked to approve one that cannot be kept.
        return filled

    def preview(self, context: ToolContext) -> str:
        description = context.services.schedules.describe(context.owner, self.arguments)
        return f"{description}\n\n{self.text}"

    async def run(self, context: ToolContext) -> Result:
        schedules, started = context.services.schedules, context.started
        made = await context.services.database.write(
            schedules.adopt, started.owner, self.arguments, context.labels
        )
        return Result(f"Scheduled. It can be changed or paused on [its page](/schedules/{made}).")
