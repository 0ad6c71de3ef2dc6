"""When a schedule runs: by cron in a time zone, or once."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

from freehold.settings.automation import Zone

_LAST_YEAR = 2999
_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def _cron(text: str) -> str:
    fields = _CRON_ALIASES.get(text.strip().lower(), text).split()
    if len(fields) != 5:
        raise ValueError("must have five fields: minute, hour, day, month and weekday")
    try:
        next(CronSim(" ".join(fields), datetime.now(UTC)))
    except (CronSimError, ValueError) as error:
        raise ValueError(f"is not valid: {str(error).lower()}") from error
    except StopIteration:
        raise ValueError("names a day that never comes") from None
    return " ".join(fields)


def _require_year_in_range(at: datetime) -> datetime:
    if not 1970 < at.year <= _LAST_YEAR:
        raise ValueError(f"must be in a year between 1971 and {_LAST_YEAR}")
    return at


Cron = Annotated[str, Field(max_length=200), AfterValidator(_cron)]
Moment = Annotated[datetime, AfterValidator(_require_year_in_range)]


class When(BaseModel, extra="forbid"):
    cron: Cron | None = None
    #: A time with no offset is in `timezone`.
    at: Moment | None = None
    #: If it is left out, the owner's time zone is used.
    timezone: Zone | None = None

    @field_validator("at", mode="before")
    @classmethod
    def _has_a_time(cls, given: object) -> object:
        if isinstance(given, str) and ":" not in given:
            raise ValueError("give a day and a time, such as 2031-05-04 09:00")
        return given

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.cron is None) == (self.at is None):
            raise ValueError("give either cron or at")
        return self

    @property
    def words(self) -> str:
        how = CronSim(self.cron, datetime.now(UTC)).explain() if self.cron else "Once"
        return f"{how} ({self.timezone})"

    @property
    def summary(self) -> str:
        """The time in words, or for a cron schedule, how it repeats."""
        return in_words(self._local(self.at)) if self.at else self.words

    def times(self, after: datetime, count: int) -> list[datetime]:
        return list(itertools.islice(self._times(self._local(after)), count))

    def _times(self, after: datetime) -> Iterator[datetime]:
        # Two times of one zone compare by the wall clock, which is wrong in a repeated hour.
        latest = after.timestamp()
        for at in CronSim(self.cron, after) if self.cron else [self._local(self.at or after)]:
            if at.year > _LAST_YEAR:
                return
            if at.timestamp() > latest:
                latest = at.timestamp()
                yield at

    def _local(self, at: datetime) -> datetime:
        zone = ZoneInfo(self.timezone or "UTC")
        return at.replace(tzinfo=at.tzinfo or zone).astimezone(UTC).astimezone(zone)


def in_words(at: datetime) -> str:
    return f"{at:%A} {at.day} {at:%B %Y} at {at:%H:%M %Z}"
