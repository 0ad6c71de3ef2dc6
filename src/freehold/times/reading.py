"""Work out the time that plain words mean, such as "tomorrow at 9" or "jeden Montag um 7"."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from freehold.errors import Invalid
from freehold.times.phrase import DAY_PARTS, NotUnderstood, Phrase
from freehold.times.vocabulary import LANGUAGES, to_english
from freehold.times.when import When

MAX_CHARACTERS = 200

_EXAMPLES = (
    'Write only the time, like "in 20 minutes", "tomorrow at 9am", "3 March at 14:30" or '
    '"every Monday at 7pm".'
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_DEFAULT_TIME = time(9)
#: Without am or pm, an hour up to this one is taken to be in the afternoon.
_LAST_AFTERNOON_HOUR = 5
_MIN_INTERVAL_MINUTES = 5


def read_when(words: str, now: datetime, language: str | None = None) -> When:
    """Return the time that the words mean in the zone of `now`, which must be a `ZoneInfo`.

    `language` is the person's, and is tried straight after English. Words that are in the past, or
    that are only partly understood, raise `Invalid` with a message that says what to write.
    """
    words, zone = words.strip(), str(now.tzinfo)
    if len(words) > MAX_CHARACTERS:
        raise Invalid(f"That is too long for a time. {_EXAMPLES}")
    # Naming the person's own zone changes nothing. Any other zone is not understood.
    words = re.sub(rf" \(?({re.escape(zone)}|{re.escape(now.tzname() or zone)})\)?$", "", words)
    try:
        if _ISO.fullmatch(words):
            at = _from_iso(words, now)
        elif (phrase := _parse(words, language)).repeats:
            return When(cron=_cron(phrase, now), timezone=zone)
        else:
            at = _single_time(phrase, now)
        if at.timestamp() <= now.timestamp():
            raise Invalid(f'"{words}" has passed: it is now {now:%A} {now.day} {now:%B %Y, %H:%M}.')
        return When(at=at.replace(microsecond=0), timezone=zone)
    except (ValueError, OverflowError) as error:
        raise Invalid(f'"{words}" is not a day and time that exists. {_EXAMPLES}') from error


def _parse(words: str, language: str | None) -> Phrase:
    preferred = [language.split("-")[0].lower()] if language else []
    for code in dict.fromkeys(["en", *preferred, *LANGUAGES]):
        english = to_english(words, code)
        # In English, "2 hours" alone is a delay. Only the likes of "19h" are a time of day.
        if code == "en" and preferred != ["nl"]:  # In Dutch, "half 7" is half past six.
            english = re.sub(r"\bhalf (?=\d)", "30 past ", english)
        if code == "en" and not re.fullmatch(r"(1[3-9]|2[0-3]) ?h", words):
            english = re.sub(r"^(\d+ hour)$", r"in \1", english)
        with suppress(NotUnderstood):
            phrase = Phrase(english)
            if phrase.delay or phrase.interval or phrase.has_day:
                return phrase
            # The Italian "alle 18:30" is not the German for "every 18:30".
            if phrase.has_time and not (code == "de" and re.match(r"alle \d", words.lower())):
                return phrase
    raise Invalid(f'The time "{words}" was not understood. {_EXAMPLES}')


def _from_iso(words: str, now: datetime) -> datetime:
    at = datetime.fromisoformat(words)
    if at.tzinfo is None:
        return _local_time(at.date(), at.time(), now)
    # Models add a Z by habit, also to a time that they mean as local.
    if words.endswith("Z") and at.astimezone(now.tzinfo).utcoffset():
        raise Invalid(f"Give the local time in {now.tzinfo}, with no Z at its end.")
    return at.astimezone(now.tzinfo)


def _local_time(day: date, clock: time, now: datetime) -> datetime:
    at = datetime.combine(day, clock, now.tzinfo)
    if at.astimezone(UTC).astimezone(now.tzinfo).time() != clock:
        raise Invalid(
            f"The clocks go forward on {day.day} {day:%B} and skip {clock:%H:%M}. "
            "Give a time an hour later."
        )
    return at


def _single_time(phrase: Phrase, now: datetime) -> datetime:
    if phrase.delay and phrase.has_day:
        raise Invalid(f"Give either a delay or a day, and not both. {_EXAMPLES}")
    if phrase.delay.keys() & {"second", "minute", "hour"}:
        if phrase.has_time or phrase.delay.keys() - _SECONDS.keys():
            raise Invalid(f"Give either a delay or a time of day, and not both. {_EXAMPLES}")
        seconds = sum(_SECONDS[unit] * amount for unit, amount in phrase.delay.items())
        # Counted in UTC, so that a change of the clocks does not lengthen or shorten it.
        return (now.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(now.tzinfo)
    days, clocks = _possible_days(phrase, now.date()), _possible_clocks(phrase)
    if phrase.delay and not phrase.has_time:
        clocks = [now.time()]
    elif phrase.has_day and days[0] != now.date():
        clocks = clocks[:1]
    at_night = _is_past_midnight(phrase, clocks[0])
    if at_night and phrase.has_day and not (phrase.days_ahead == 0 and now.time() < clocks[0]):
        days = [day + timedelta(1) for day in days]
    for day in days:
        # Said just after midnight, "today at 3" still means the afternoon.
        nearest_first = clocks if phrase.has_day else sorted(clocks)
        for clock in nearest_first if day == now.date() else clocks[:1]:
            if datetime.combine(day, clock, now.tzinfo).timestamp() > now.timestamp():
                return _local_time(day, clock, now)
    return datetime.combine(days[0], clocks[0], now.tzinfo)


def _is_past_midnight(phrase: Phrase, clock: time) -> bool:
    """Return whether the time is in the night after the day named, as "tonight at 1" is."""
    return phrase.day_part in ("evening", "night", "midnight") and clock.hour < 12


def _possible_days(phrase: Phrase, today: date) -> list[date]:
    """Return the days that the phrase can mean, with the earliest first."""
    if len(phrase.weekdays) > 1:
        raise Invalid('Give one day, or begin with "every" if it is to repeat.')
    if phrase.delay:
        return [_add_delay(today, phrase.delay)]
    if phrase.days_ahead is not None:
        days = [today + timedelta(phrase.days_ahead)]
        if phrase.day and days[0] not in _dates(phrase, today):
            raise Invalid(f"That names two different days. Today is {today:%A %d %B %Y}.")
    elif phrase.day:
        days = _dates(phrase, today)
    elif phrase.weekdays:
        first = 7 - today.weekday() if phrase.next_week else int(phrase.is_next)
        fortnight = (today + timedelta(first + n) for n in range(14))
        return [day for day in fortnight if day.isoweekday() % 7 in phrase.weekdays]
    elif phrase.next_week:
        return [today + timedelta(7)]
    else:
        return [today, today + timedelta(1)]
    if phrase.weekdays and days[0].isoweekday() % 7 not in phrase.weekdays:
        raise Invalid(f"{days[0].day} {days[0]:%B %Y} is a {days[0]:%A}. Give only one of them.")
    return days


def _dates(phrase: Phrase, today: date) -> list[date]:
    """Return the next date with the phrase's day, and with its month and year if it has them."""
    if phrase.year:
        return [date(phrase.year, phrase.month or 0, phrase.day or 0)]
    for ahead in range(8 * 12 + 1):  # 29 February can be eight years away.
        year, month = divmod(today.year * 12 + today.month - 1 + ahead, 12)
        if phrase.month in (None, month + 1):
            with suppress(ValueError):
                if (day := date(year, month + 1, phrase.day or 0)) >= today:
                    return [day]
    raise ValueError("no such date")


def _add_delay(today: date, delay: dict[str, float]) -> date:
    months = delay.get("year", 0) * 12 + delay.get("month", 0)
    days = delay.get("week", 0) * 7 + delay.get("day", 0)
    if months % 1 or days % 1:
        raise Invalid('Give whole days or hours, like "in 10 days" or "in 36 hours".')
    year, month = divmod(today.year * 12 + today.month - 1 + int(months), 12)
    day = min(today.day, calendar.monthrange(year, month + 1)[1])
    return date(year, month + 1, day) + timedelta(days)


def _possible_clocks(phrase: Phrase) -> list[time]:
    """Return the times of day that the phrase can mean, with the likeliest first."""
    day_part, am_or_pm = phrase.day_part, phrase.am_or_pm
    if (clock := phrase.clock) is None:
        if am_or_pm:
            raise Invalid(f"The hour is missing. {_EXAMPLES}")
        return [time(DAY_PARTS[day_part]) if day_part else _DEFAULT_TIME]
    hour, minute = clock.hour, clock.minute
    early, late = hour % 12, hour % 12 + 12
    if not 1 <= hour <= 12:
        is_morning = am_or_pm == "am" or day_part == "morning"
        if (hour > 12 and is_morning) or (hour == 0 and am_or_pm == "pm"):
            raise ValueError("the hour is not in that half of the day")
        return [time(hour, minute)]
    if am_or_pm:
        hours = [early if am_or_pm == "am" else late]
    elif day_part in ("evening", "night", "midnight"):
        # "5 at night" is in the early morning, but "5 in the evening" is not.
        last_night_hour = 5 if day_part == "night" else 4
        hours = [early if hour == 12 or hour <= last_night_hour else late]
    elif day_part:
        hours = [hour if day_part == "morning" or (day_part == "noon" and hour > 9) else late]
    elif not clock.twelve_hour or hour == 12:
        hours = [hour]
    else:
        hours = [late, early] if hour <= _LAST_AFTERNOON_HOUR else [early, late]
    return [time(hour, minute) for hour in hours]


def _cron(phrase: Phrase, now: datetime) -> str:
    count, unit = phrase.interval or (1, "")
    if phrase.delay or phrase.days_ahead is not None or phrase.is_next or phrase.next_week:
        raise Invalid(f"A repeat cannot have a first day. {_EXAMPLES}")
    if unit in ("second", "minute", "hour"):
        if phrase.has_time or phrase.day:
            raise Invalid(f"Give either an interval or a time of day, and not both. {_EXAMPLES}")
        weekdays = ",".join(map(str, phrase.weekdays)) or "*"
        return f"{_short_interval(count * _SECONDS[unit], now)} * * {weekdays}"
    if count != 1:
        raise Invalid(
            f"Nothing can repeat every {count} {unit}s. Name the days, like "
            '"every Monday and Thursday at 9am", or give only the next time.'
        )
    clock = _possible_clocks(phrase)[0]
    if _is_past_midnight(phrase, clock) and not phrase.nth:
        phrase.weekdays = sorted((day + 1) % 7 for day in phrase.weekdays)
    return f"{clock.minute} {clock.hour} {_repeated_days(phrase, unit, now)}"


def _short_interval(seconds: int, now: datetime) -> str:
    """Return cron's minute and hour for an interval that is counted from now."""
    minutes, hours = seconds // 60, seconds // 3600
    if seconds % 60 == 0 and _MIN_INTERVAL_MINUTES <= minutes < 60 and 60 % minutes == 0:
        return f"{now.minute % minutes}-59/{minutes} *"
    if seconds % 3600 == 0 and hours and 24 % hours == 0:
        listed = ",".join(map(str, range(now.hour % hours, 24, hours)))
        return f"{now.minute} {'*' if hours == 1 else listed}"
    raise Invalid(
        "It can repeat every 5, 10, 15, 20 or 30 minutes, or every 1, 2, 3, 4, 6, 8 or 12 hours."
    )


def _repeated_days(phrase: Phrase, unit: str, now: datetime) -> str:
    """Return cron's day, month and weekday."""
    unclear = Invalid(f"It is not clear on which days it repeats. {_EXAMPLES}")
    if phrase.year or (phrase.nth and (unit != "month" or len(phrase.weekdays) != 1)):
        raise unclear
    if phrase.weekdays:
        if phrase.day or (unit in ("month", "year") and not phrase.nth):
            raise unclear
        nth = {None: "", -1: "L"}.get(phrase.nth, f"#{phrase.nth}")
        days = "1-5" if phrase.weekdays == [1, 2, 3, 4, 5] else ",".join(map(str, phrase.weekdays))
        return f"* * {days}{nth}"
    if phrase.month and unit in ("", "year"):
        return f"{phrase.day} {phrase.month} *"
    if not phrase.month and (unit == "month" or (phrase.day and not unit)):
        if (day := phrase.day or now.day) in (29, 30):
            raise Invalid(f'February has no day {day}. Write "the last day of every month".')
        return f"{'L' if day in (-1, 31) else day} * *"
    if phrase.day:
        raise unclear
    from_today = {"year": f"{now.day} {now.month} *", "week": f"* * {now.isoweekday() % 7}"}
    return from_today.get(unit, "* * *")
