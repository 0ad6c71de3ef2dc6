"""The tool with which a model keeps a checklist that the person can follow."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from freehold.ledger.events import PlanStep, PlanWritten
from freehold.tools.tool import Result, Tool, ToolContext

Step = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]


class Plan(Tool, frozen=True):
    """Show the user a checklist for work of three or more steps. Call it again as you go."""

    name = "plan"
    declared_effect = "read"
    grants = frozenset()

    steps: list[Step] = Field(min_length=1, max_length=30, description="All the steps, in order")
    done: list[int] = Field([], max_length=30, description="The numbers of those done, from 1")

    @model_validator(mode="after")
    def _done_are_steps(self) -> Self:
        if not all(1 <= number <= len(self.steps) for number in self.done):
            raise ValueError(f"done must hold numbers from 1 to {len(self.steps)}")
        return self

    async def run(self, context: ToolContext) -> Result:
        steps = [PlanStep(text=text, done=n in self.done) for n, text in enumerate(self.steps, 1)]
        following = next((step.text for step in steps if not step.done), None)
        text = f"The plan is saved. Next: {following}" if following else "Every step is done."
        return Result(text, facts=[PlanWritten(steps=steps)])
