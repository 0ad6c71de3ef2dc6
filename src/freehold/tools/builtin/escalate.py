"""The tool by which a model says that it is unsure. Routing decides what comes of that."""

from pydantic import Field

from freehold.errors import Forbidden
from freehold.ledger.events import Escalated
from freehold.tools.tool import Result, Tool, ToolContext


class Escalate(Tool, frozen=True):
    """Ask for a stronger model to take over, if you are unsure that you can do this well."""

    name = "escalate"
    declared_effect = "read"
    grants = frozenset()

    reason: str = Field(min_length=1, max_length=500)

    async def run(self, context: ToolContext) -> Result:
        if context.labels.data_class == "local-only" or context.started.needs.location == "local":
            raise Forbidden("This work must stay on local models. Do the best that you can.")
        return Result(
            "Asked. Whichever model reads this is the one to finish the work.",
            facts=[Escalated(reason=f"The model says that it is unsure: “{self.reason}”")],
        )
