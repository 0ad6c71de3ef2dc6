"""The settings of the browser."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from freehold.settings.values import Table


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
