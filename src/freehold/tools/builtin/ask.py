"""The tool that asks a person."""

from pydantic import Field

from freehold.tools.tool import Question, Tool, ToolContext


class AskUser(Tool, frozen=True):
    """Ask the user something that you cannot go on without, and wait for the answer."""

    name = "ask_user"
    declared_effect = "read"
    grants = frozenset()

    question: str = Field(min_length=1, max_length=10_000)

    async def run(self, context: ToolContext) -> Question:
        return Question(self.question)
