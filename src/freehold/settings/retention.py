"""How long runs and files are kept."""

from typing import Annotated

from pydantic import Field

from freehold.settings.values import Table

Days = Annotated[float, Field(gt=0, le=36500)]


class RetentionSettings(Table):
    """If a number of days is not set, that kind of data is kept for ever."""

    #: The days since a chat's last use. Its runs go together, as each prompt rests on the last.
    run_days: Days | None = None
    #: The days since a file was stored.
    file_days: Days | None = None
