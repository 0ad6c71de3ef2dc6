"""The settings for running several processes on one database."""

from typing import Annotated

from pydantic import Field

from freehold.settings.values import Table


class ClusterSettings(Table):
    #: A process that is silent for this long has its runs taken over.
    lease_seconds: Annotated[float, Field(ge=2, le=3600)] = 20
    drain_seconds: Annotated[float, Field(ge=0, le=86_400)] = 20
