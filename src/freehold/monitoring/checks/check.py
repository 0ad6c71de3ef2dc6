"""What a health check is, and how checks are run side by side."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from freehold.errors import FreeholdError
from freehold.monitoring.checks.subject import CheckContext
from freehold.vault import INSTALLATION, mask_credentials

Status = Literal["ok", "note", "fail"]
#: A trial returns what it found, or None if that part is not set up. It raises to fail.
Trial = Callable[[], Awaitable[str | None]]

_PARTING_SECONDS = 3

log = logging.getLogger(__name__)


class CheckNote(Exception):
    """A trial raises this if nothing failed, but it could not show that the feature works."""


@dataclass(frozen=True)
class Extra:
    """A fuller trial that costs money or bothers people, and so runs only on request."""

    #: What the trial does, in words that follow "It", such as "sends a message".
    cost: str
    trial: Trial
    #: This is called after the ordinary trial, which may have been able to try everything.
    is_needed: Callable[[], bool] = lambda: True


@dataclass(frozen=True)
class Check:
    name: str
    trial: Trial
    remedy: str
    extra: Extra | None = None
    #: The check's time limit, in multiples of `monitoring.check_seconds`.
    patience: int = 1


class Finding(BaseModel):
    name: str
    status: Status
    detail: str
    #: How to mend a failure.
    remedy: str | None = None
    #: What the fuller trial would do, if it was left out.
    untried: str | None = None
    seconds: float = 0


def noted(text: str) -> Trial:
    async def trial() -> None:
        raise CheckNote(text)

    return trial


@asynccontextmanager
async def trying(
    subject: CheckContext, checks: Sequence[Check], *, thorough: bool
) -> AsyncIterator[list[asyncio.Task[Finding | None]]]:
    tasks = [asyncio.create_task(_try(subject, check, thorough)) for check in checks]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _try(subject: CheckContext, check: Check, thorough: bool) -> Finding | None:
    began, extra = time.monotonic(), check.extra
    seconds = subject.settings.monitoring.check_seconds * check.patience
    status, detail = await _outcome(extra.trial if extra and thorough else check.trial, seconds)
    if not detail:
        return None
    return Finding(
        name=check.name,
        status=status,
        detail=mask_credentials(subject.vault.mask(detail, INSTALLATION)),
        remedy=check.remedy if status == "fail" else None,
        untried=extra.cost if extra and not thorough and extra.is_needed() else None,
        seconds=round(time.monotonic() - began, 3),
    )


async def _outcome(trial: Trial, seconds: float) -> tuple[Status, str | None]:
    work = asyncio.ensure_future(trial())
    try:
        # Unlike `wait_for`, this does not depend on work that hangs again as it cleans up.
        if not (await asyncio.wait([work], timeout=seconds))[0]:
            return "fail", f"It gave no answer in {seconds:g} seconds (monitoring.check_seconds)."
        return "ok", work.result()
    except CheckNote as note:
        return "note", str(note)
    except (FreeholdError, OSError) as error:
        return "fail", str(error) or "It did not answer in time."
    except Exception as error:
        # A fault in one check must not hide what the others found.
        log.exception("A check met an internal error; see freehold.log.")
        return "fail", f"The check met an internal error, {type(error).__name__}. See freehold.log."
    finally:
        if work.cancel():
            await asyncio.wait([work], timeout=_PARTING_SECONDS)
