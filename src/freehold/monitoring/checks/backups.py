"""Check that there is a recent good backup."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.subject import CheckContext
from freehold.store.backup_history import read_history
from freehold.store.schema import now

_MINUTE_MS, _HOUR_MS, _DAY_MS = 60_000, 3_600_000, 86_400_000
_OLD_MS = 2 * _DAY_MS
_HOW = "Set up nightly backups under Admin → Backups, or run: freehold backup FILE"


def checks(subject: CheckContext) -> Iterator[Check]:
    remedy = "Mend that cause, and press Back up now under Admin → Backups."
    yield Check("backups", partial(asyncio.to_thread, _last_good, subject.home), remedy)


def _last_good(home: Path) -> str:
    history = read_history(home)
    last = history.last_good
    age = now() - last.taken_at if last else 0
    if not last:
        found = "there is no good backup yet"
    elif age < -_HOUR_MS:
        found = "the last good backup is dated in the future, so its age is unknown"
    else:
        found = f"the last good backup is {_in_words(age)} old"
    if history.problem:
        raise FreeholdError(f"{found}. {history.problem}")
    if not last or not -_HOUR_MS <= age <= _OLD_MS:
        raise CheckNote(f"{found}. {_HOW}")
    # One that was made by hand is often carried off the machine, which is as it should be.
    if last.nightly and not Path(last.path).is_file():
        raise CheckNote(f"{found}, but {last.path} is not there now. Is its disk connected?")
    return f"{found}: {last.path}"


def _in_words(age: int) -> str:
    for unit, length in (("day", _DAY_MS), ("hour", _HOUR_MS), ("minute", _MINUTE_MS)):
        if (count := age // length) >= 1:
            return f"{count} {unit}{'s' if count > 1 else ''}"
    return "less than a minute"
