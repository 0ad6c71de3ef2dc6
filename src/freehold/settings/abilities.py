"""The settings of the browser, the document toolchain and searching the web."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from freehold.settings.values import Table, Url


class BrowserSettings(Table):
    #: The browser's program. By default it is the first Chromium or Chrome on the PATH.
    program: str | None = None
    max_running: PositiveInt = 4
    idle_minutes: PositiveFloat = 10
    #: A half-filled form lives only in its tab, so a browser stays this long for a decision.
    waiting_minutes: PositiveFloat = 240
    load_seconds: Annotated[float, Field(gt=0, le=60)] = 15
    download_mib: PositiveInt = 256
    download_seconds: Annotated[float, Field(gt=0, le=600)] = 120


class DocumentSettings(Table):
    #: The time limit for making or rendering one file.
    seconds: Annotated[float, Field(gt=0, le=600)] = 180
    at_once: PositiveInt = 2
    #: The most pictures in one result.
    pages_shown: Annotated[int, Field(ge=0, le=20)] = 4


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
