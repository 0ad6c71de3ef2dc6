"""How long runs and files are kept."""

from typing import Annotated

from pydantic import Field

from freehold.settings.values import Table

Days = Annotated[float, Field(gt=0, le=36500)]


class RetentionSettings(Table):
    """Without a number, for ever."""

    #: Since a chat was last used. Its runs go together, as each one's prompt rests on the last.
    run_days: Days | None = None
    #: Since a file was stored.
    file_days: Days | None = None
