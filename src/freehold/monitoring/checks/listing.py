"""The list of health checks.

A feature adds a module with a function `checks`, and names it here.
"""

from freehold.errors import FreeholdError
from freehold.monitoring.checks import (
    abilities,
    backups,
    home,
    knowledge,
    library,
    models,
    scans,
    servers,
    sign_on,
    tasks,
    tool_names,
    unattended,
)
from freehold.monitoring.checks.check import Check, always_raising
from freehold.monitoring.checks.context import CheckContext

#: If a feature's settings are too broken to list its checks, it fails under its name here.
FEATURES = {
    "home": home.checks,
    "backups": backups.checks,
    "library": library.checks,
    "tool servers": servers.checks,
    "tool names": tool_names.checks,
    "single sign-on": sign_on.checks,
    "tasks": tasks.checks,
    "models": models.checks,
    "knowledge": knowledge.checks,
    "scans": scans.checks,
    "abilities": abilities.checks,
    "unattended work": unattended.checks,
}


def checks_of(context: CheckContext) -> list[Check]:
    found: list[Check] = []
    for name, checks in FEATURES.items():
        try:
            found += checks(context)
        except (FreeholdError, OSError) as error:
            remedy = "Correct that in freehold.toml. Until then none of these can be tried."
            found.append(Check(name, always_raising(error), remedy))
    return found
