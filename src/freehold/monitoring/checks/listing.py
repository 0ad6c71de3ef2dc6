"""Find the health checks. A feature adds a module here, with a function `checks`."""

import pkgutil
from importlib import import_module

from freehold.errors import FreeholdError
from freehold.monitoring import checks as package
from freehold.monitoring.checks.check import Check, always_raising
from freehold.monitoring.checks.context import CheckContext


def checks_of(context: CheckContext) -> list[Check]:
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    found: list[Check] = []
    for name in sorted(names, key=lambda name: name != "home"):  # The others rest on the home.
        module = import_module(f"{package.__name__}.{name}")
        try:
            found += module.checks(context) if hasattr(module, "checks") else []
        except (FreeholdError, OSError) as error:
            remedy = "Correct that in freehold.toml. Until then none of these can be tried."
            found.append(Check(name.replace("_", " "), always_raising(error), remedy))
    return found
