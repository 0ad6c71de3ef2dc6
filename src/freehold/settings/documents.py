"""The settings of the document toolchain."""

from typing import Annotated

from pydantic import Field, PositiveInt

from freehold.settings.values import Table


class DocumentSettings(Table):
    #: The time limit for making or rendering one file.
    seconds: Annotated[float, Field(gt=0, le=600)] = 180
    at_once: PositiveInt = 2
    #: The most pictures in one result.
    pages_shown: Annotated[int, Field(ge=0, le=20)] = 4
