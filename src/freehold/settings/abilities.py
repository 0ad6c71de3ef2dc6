"""The settings of the browser, the document toolchain and searching the web."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from freehold.errors import FieldError
from freehold.settings.forms import about, advanced
from freehold.settings.page import FileOnly
from freehold.settings.values import Table, Url


class BrowserSettings(Table):
    #: The browser's program. By default it is the first Chromium or Chrome on the PATH.
    program: FileOnly[str | None] = None
    max_running: Annotated[
        PositiveInt, about("Browsers at once", "Each person who is browsing needs one.")
    ] = 4
    idle_minutes: Annotated[
        PositiveFloat, about("Idle minutes", "A browser that is unused for this long is closed.")
    ] = 10
    waiting_minutes: Annotated[
        PositiveFloat,
        about("Minutes to wait", "How long a half-filled form stays open for an approval."),
    ] = 240
    load_seconds: Annotated[
        float, Field(gt=0, le=60), about("Seconds to load", "How long a page may take to load.")
    ] = 15
    download_mib: Annotated[
        PositiveInt, about("Largest download", "The most that one file may have, in MiB.")
    ] = 256
    download_seconds: Annotated[
        float, Field(gt=0, le=600), about("Seconds to download", "How long one file may take.")
    ] = 120


class DocumentSettings(Table):
    seconds: Annotated[
        float, Field(gt=0, le=600), about("Seconds for each", "How long making one file may take.")
    ] = 180
    at_once: Annotated[PositiveInt, about("Documents at once", "Further ones wait their turn.")] = 2
    pages_shown: Annotated[
        int,
        Field(ge=0, le=20),
        about("Pages shown", "How many pages the model is shown as pictures, to check its work."),
    ] = 4


class ResearchSettings(Table):
    # It passes each query on to the internet, so it always counts as cloud.
    searxng: Annotated[
        Url | None,
        about("SearXNG address", "Your own search server, such as http://127.0.0.1:8888."),
    ] = None
    tool: Annotated[
        Annotated[str, Field(pattern=r"^\S+__\S+$")] | None,
        advanced("Search tool", "Or a tool server's tool that searches, written SERVER__TOOL."),
    ] = None
    argument: Annotated[
        str, advanced("Its argument", "The name of that tool's argument for the query.")
    ] = "query"

    @model_validator(mode="after")
    def _one_provider(self) -> Self:
        if self.searxng and self.tool:
            raise FieldError("tool", "give searxng or tool, and not both")
        return self
