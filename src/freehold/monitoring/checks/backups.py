"""Check that there is a recent good backup."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.context import CheckContext
from freehold.store.backup_history import read_history
from freehold.store.schema import DAY_MS, HOUR_MS, MINUTE_MS, now

_OLD_MS = 2 * DAY_MS
_HOW = "Set up nightly backups under Admin > Backups, or run: freehold backup FILE"


def checks(context: CheckContext) -> Iterator[Check]:
    remedy = "Mend that cause, and press Back up now under Admin > Backups."
    yield Check("backups", partial(asyncio.to_thread, _last_good, context.home), remedy)


def _last_good(home: Path) -> str:
    history = read_history(home)
    last = history.last_good
    age = now() - last.taken_at if last else 0
    if not last:
        found = "there is no good backup yet"
    elif age < -HOUR_MS:
        found = "the last good backup is dated in the future, so its age is unknown"
    else:
        found = f"the last good backup is {_in_words(age)} old"
    if history.problem:
        raise FreeholdError(f"{found}. {history.problem}")
    if not last or not -HOUR_MS <= age <= _OLD_MS:
        raise CheckNote(f"{found}. {_HOW}")
    # One that was made by hand is often carried off the machine, which is as it should be.
    if last.nightly and not Path(last.path).is_file():
        raise CheckNote(f"{found}, but {last.path} is not there now. Is its disk connected?")
    return f"{found}: {last.path}"


def _in_words(age: int) -> str:
    for unit, length in (("day", DAY_MS), ("hour", HOUR_MS), ("minute", MINUTE_MS)):
        if (count := age // length) >= 1:
            return f"{count} {unit}{'s' if count > 1 else ''}"
    return "less than a minute"
