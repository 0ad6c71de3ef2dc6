"""`freehold doctor`: try each configured path, and say how to mend what fails."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Finding, running_checks
from freehold.monitoring.checks.context import CheckContext
from freehold.monitoring.checks.home import DATABASE_REMEDY
from freehold.monitoring.checks.listing import checks_of
from freehold.monitoring.logs import start_logging

#: Findings that arrive within this time are printed in order, and the rest as they come.
_IN_ORDER_SECONDS = 3
_EXIT_TIMEOUT_SECONDS = 5
_STATUS_LABELS = {"ok": "ok", "note": "note", "fail": "FAIL"}


def doctor(*, thorough: bool = False) -> bool:
    with ExitStack() as stack:
        name, remedy = "settings", "Correct freehold.toml. See docs/settings.md."
        try:
            installation = Installation()
            _show(Finding(name=name, status="ok", detail=f"the home is {installation.home}"))
            name, remedy = "database", DATABASE_REMEDY
            vault = stack.enter_context(installation.vault())
        except (FreeholdError, OSError) as error:
            return _show(Finding(name=name, status="fail", detail=str(error), remedy=remedy))
        home, settings = installation.home, installation.settings
        start_logging(home, settings, tell)
        vault.mask_logs()
        vault.mask_settings(settings)
        host = installation.host()
        context = CheckContext(home, settings, vault, host.address if host else None)
        return asyncio.run(_examine(context, thorough))


async def _examine(context: CheckContext, thorough: bool) -> bool:
    # With the usual few threads, some checks that hang would leave none for the others.
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(64))
    async with context, running_checks(context, checks_of(context), thorough=thorough) as tasks:
        done, late = await asyncio.wait(tasks, timeout=_IN_ORDER_SECONDS)
        passed = [_show(task.result()) for task in tasks if task in done]
        passed += [_show(await task) for task in asyncio.as_completed(late)]
    # A thread that is stuck in a dead store cannot be ended, and Python would wait for it.
    forced_exit = loop.call_later(_EXIT_TIMEOUT_SECONDS, os._exit, int(not all(passed)))
    await loop.shutdown_default_executor()
    forced_exit.cancel()
    return all(passed)


def _show(finding: Finding | None) -> bool:
    if finding is None:
        return True
    lines = [f"{_STATUS_LABELS[finding.status]:6}{finding.name}: {finding.detail}"]
    if finding.remedy:
        lines.append(f"      To mend: {finding.remedy}")
    elif finding.untried:
        lines.append(f"      With --all, it {finding.untried}.")
    print(inert("\n".join(lines)), flush=True)
    return finding.status != "fail"
