"""Parse an English phrase into what it says about the day, the time and the repetition."""

import re
from dataclasses import dataclass

from freehold.times.vocabulary import MONTHS, UNITS, WEEKDAYS

#: The hour that each part of the day stands for, where no time is given.
DAY_PARTS = {"morning": 9, "noon": 12, "afternoon": 15, "evening": 19, "night": 21, "midnight": 0}

_MONTH, _WEEKDAY, _UNIT, _PART = (f"({'|'.join(n)})" for n in (MONTHS, WEEKDAYS, UNITS, DAY_PARTS))
_AMOUNT = r"\d{1,5}(?:\.\d+)?"
_SPAN = rf"{_AMOUNT} (?:andhalf )?(?:{'|'.join(UNITS)})(?: andhalf)?"
_SPANS = rf"({_SPAN}(?: (?:and )?{_SPAN})*)"
_HOUR_WORD = "(?:oclock|hour)"
_NEAR_DAYS = ("today", "tomorrow", "overmorrow")
_FILLERS = {"at", "on", "of", "and", "this", "for", "|"}


class NotUnderstood(Exception):
    """The phrase has words that were not understood. They are the exception's argument."""


@dataclass(frozen=True)
class TimeOfDay:
    hour: int
    minute: int
    #: Whether the time could be before or after noon, as "8" or "8:30" can and "08:30" cannot.
    twelve_hour: bool


class Phrase:
    """A parsed phrase. Each part is cut out as it is read, and leftover words are an error."""

    def __init__(self, english: str) -> None:
        text = re.sub(r"(?<=\d),(?=\d (?:hour|minute|day))", ".", english)
        text = re.sub(r"(?<=\d)\.(?= |$)(?<!\.\d\.)(?<!\.\d\d\.)", " th", text.rstrip(".!") + " ")
        self._text = " ".join(re.sub(r"[,!\"]|(?<!\d)\.", " ", text).split())
        if re.search(rf"^\d+$|for {_SPAN}|every second \w+day", self._text):
            raise NotUnderstood([self._text])  # These would be mistaken for a time or an interval.
        #: The time from now, as an amount of each unit.
        self.delay = self._delay()
        #: A count and a unit, as in "every 2 hours".
        self.interval = self._interval()
        self.repeats = bool(self._take_all("every") or self.interval)
        self.next_week = bool(self._take("next week|week next"))
        self.is_next = bool(self._take("next"))
        #: Which occurrence of the weekday in the month is meant. -1 is the last.
        self.nth = self._nth()
        self.year, self.month, self.day = self._date()
        #: Weekdays are counted from Sunday, which is 0.
        self.weekdays = self._weekdays()
        near_day = self._take("|".join(_NEAR_DAYS))
        self.days_ahead = _NEAR_DAYS.index(near_day[0]) if near_day else None
        day_part = self._take(f"(?:evening at (?=midnight))?{_PART}")
        self.day_part = day_part[1] if day_part else None
        # "am" must follow a time, because anywhere else it is the German for "on".
        am_or_pm = self._take(r"(?:(?<=\d )|(?<=oclock ))(?:am|pm)")
        self.am_or_pm = am_or_pm[0] if am_or_pm else None
        if self.days_ahead is None and self.day_part and self._take("this") and not self.weekdays:
            self.days_ahead = 0
        self.clock = self._clock()
        if leftover := [word for word in self._text.split() if word not in _FILLERS]:
            raise NotUnderstood(leftover)

    @property
    def has_time(self) -> bool:
        return bool(self.clock or self.day_part or self.am_or_pm)

    @property
    def has_day(self) -> bool:
        return bool(self.weekdays or self.day or self.next_week or self.days_ahead is not None)

    def _take(self, pattern: str) -> re.Match[str] | None:
        """Cut the first match of the pattern out of the phrase, and return it."""
        if found := re.search(rf"(?<!\S)(?:{pattern})(?!\S)", self._text):
            # The filler keeps what stood before and after it from being read together.
            self._text = f"{self._text[: found.start()]}|{self._text[found.end() :]}"
        return found

    def _take_all(self, pattern: str) -> list[re.Match[str]]:
        matches = []
        while found := self._take(pattern):
            matches.append(found)
        return matches

    def _delay(self) -> dict[str, float]:
        self._text = re.sub(rf"\bin {_UNIT}\b", r"in 1 \1", self._text)
        self._text = re.sub(r"^(in \d+ hour \d\d)$", r"\1 minute", self._text)
        found = self._take(f"in {_SPANS}(?: later)?") or self._take(f"{_SPANS} (?:later|in)")
        # Alone, "20 minutes" is a delay, but the French "18 heures" is a time of day.
        if not found and not re.fullmatch(r"\d+ hour", self._text):
            found = self._take(f"^{_SPANS}$")
        delay: dict[str, float] = {}
        for span in re.findall(_SPAN, found[1] if found else ""):
            amount, unit = span.replace("andhalf", "").split()
            delay[unit] = delay.get(unit, 0) + float(amount) + (0.5 if "andhalf" in span else 0)
        return delay

    def _interval(self) -> tuple[int, str] | None:
        found = self._take(rf"every (?:(\d{{1,4}}) )?{_UNIT}")
        return (int(found[1] or 1), found[2]) if found else None

    def _nth(self) -> int | None:
        found = self._take(rf"(?:([1-4]) th|(last))(?= {_WEEKDAY})") if self.repeats else None
        return int(found[1] or -1) if found else None

    def _date(self) -> tuple[int | None, int | None, int | None]:
        """Return the year, the month and the day. The last day of a month is -1."""
        if found := self._take(r"(\d{4})[-/](\d\d?)[-/](\d\d?)"):
            return int(found[1]), int(found[2]), int(found[3])
        if found := self._take(r"(\d\d?)\.(\d\d?)\.(\d{4})?"):
            return int(found[3]) if found[3] else None, int(found[2]), int(found[1])
        year = r"(?: (?:of )?(?P<year>\d{4}))?"
        day, month = r"(?P<day>\d\d?)(?: th)?", f"(?P<month>{_MONTH})"
        for pattern in (rf"{day} (?:of )*{month}{year}", rf"{month} (?:of )?{day}{year}"):
            if found := self._take(pattern):
                named = int(found["year"]) if found["year"] else None
                return named, MONTHS.index(found["month"]) + 1, int(found["day"])
        ordinal = self._take(r"(\d\d?) th(?: of of month)?")
        if found := ordinal or self._take(r"(?:of|on|day) (\d\d?)(?= at| of|$)"):
            return None, None, int(found[1])
        return None, None, -1 if self.repeats and self._take("last day") else None

    def _weekdays(self) -> list[int]:
        days = {WEEKDAYS.index(found[0]) for found in self._take_all(_WEEKDAY)}
        if self.repeats and self._take("weekday"):
            days |= {1, 2, 3, 4, 5}
        if self.repeats and self._take("weekend"):
            days |= {0, 6}
        return sorted(days)

    def _clock(self) -> TimeOfDay | None:
        if found := self._take(r"([12]?[05]|30)(?: minute)? (past|to) (\d\d?)|halfto (\d\d?)"):
            self._take(_HOUR_WORD)
            hour, minute = int(found[3] or found[4]), int(found[1] or 30)
            if found[2] != "past":
                hour, minute = hour - 1 or 12, 60 - minute
            return TimeOfDay(hour, minute, 1 <= hour <= 12)
        found = self._take(rf"(\d\d?)[:.](\d\d)(?::\d\d)?(?: {_HOUR_WORD})?") or self._take(
            rf"(\d\d?)(?: {_HOUR_WORD})?(?: (\d\d|andhalf)(?: minute)?)?"
        )
        if not found:
            return None
        hour, minute = int(found[1]), 30 if found[2] == "andhalf" else int(found[2] or 0)
        return TimeOfDay(hour, minute, hour <= 12 and not found[1].startswith("0"))
