"""The settings of searching the web."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from freehold.settings.values import Table, Url


class ResearchSettings(Table):
    #: A SearXNG server. It passes each query on to the internet, so it always counts as cloud.
    searxng: Url | None = None
    #: A tool server's tool, as SERVER__TOOL, and the name of its argument for the query.
    tool: Annotated[str, Field(pattern=r"^\S+__\S+$")] | None = None
    argument: str = "query"

    @model_validator(mode="after")
    def _one_provider(self) -> Self:
        if self.searxng and self.tool:
            raise ValueError("give searxng or tool, and not both")
        return self
