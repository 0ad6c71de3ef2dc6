"""What a health check is, and how checks are run side by side."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from freehold.cluster.background import cancel_and_wait
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.monitoring.checks.context import CheckContext
from freehold.vault import INSTALLATION, mask_credentials

Status = Literal["ok", "note", "fail"]
#: A probe returns what it found, or None if that part is not set up. It raises to fail.
Probe = Callable[[], Awaitable[str | None]]

_CANCEL_SECONDS = 3

log = logging.getLogger(__name__)


class CheckNote(Exception):
    """A probe raises this if nothing failed, but it could not show that the feature works."""


@dataclass(frozen=True)
class ThoroughProbe:
    """A further probe that costs money or bothers people, and so runs only on request."""

    #: What the probe does, in words that follow "It", such as "sends a message".
    cost: str
    probe: Probe
    #: This is called after the ordinary probe, which may have been able to try everything.
    is_needed: Callable[[], bool] = lambda: True


@dataclass(frozen=True)
class Check:
    name: str
    probe: Probe
    remedy: str
    thorough_probe: ThoroughProbe | None = None
    #: The check's time limit, in multiples of `monitoring.check_seconds`.
    timeout_factor: int = 1
    #: The entry of the settings that is kept only if this passes, and the field that is at fault
    #: if it fails. The check's module names the entry's section in its `SECTIONS`.
    entry: Key | None = None
    field: str = ""
    #: This field is at fault instead, if the service answers that it refuses the secret.
    secret_field: str = ""


class Finding(BaseModel):
    name: str
    status: Status
    detail: str
    #: How to mend a failure.
    remedy: str | None = None
    #: What the thorough probe would do, if it was left out.
    untried: str | None = None
    seconds: float = 0


def always_raising(outcome: Exception) -> Probe:
    """Return a probe that tries nothing, and reports this note or failure."""

    async def probe() -> None:
        raise outcome

    return probe


@asynccontextmanager
async def running_checks(
    context: CheckContext, checks: Sequence[Check], *, thorough: bool
) -> AsyncIterator[list[asyncio.Task[Finding | None]]]:
    """Start the checks side by side and yield their tasks, which are cancelled at the end."""
    tasks = [asyncio.create_task(_run_check(context, check, thorough)) for check in checks]
    try:
        yield tasks
    finally:
        await cancel_and_wait(tasks)


async def _run_check(context: CheckContext, check: Check, thorough: bool) -> Finding | None:
    began, extra = time.monotonic(), check.thorough_probe
    seconds = context.settings.monitoring.check_seconds * check.timeout_factor
    status, detail = await _outcome(extra.probe if extra and thorough else check.probe, seconds)
    if not detail:
        return None
    return Finding(
        name=check.name,
        status=status,
        detail=mask_credentials(context.vault.mask(detail, INSTALLATION)),
        remedy=check.remedy if status == "fail" else None,
        untried=extra.cost if extra and not thorough and extra.is_needed() else None,
        seconds=round(time.monotonic() - began, 3),
    )


async def _outcome(probe: Probe, seconds: float) -> tuple[Status, str | None]:
    work = asyncio.ensure_future(probe())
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
            await asyncio.wait([work], timeout=_CANCEL_SECONDS)
