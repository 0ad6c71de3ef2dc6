"""Find the health checks. A feature adds a module here, with a function `checks`."""

import pkgutil
from importlib import import_module
from types import ModuleType

from freehold.errors import FreeholdError
from freehold.monitoring import checks as package
from freehold.monitoring.checks.check import Check, always_raising
from freehold.monitoring.checks.context import CheckContext


def features() -> list[ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    names.sort(key=lambda name: name != "home")  # The others rest on the home.
    modules = [import_module(f"{package.__name__}.{name}") for name in names]
    return [module for module in modules if hasattr(module, "checks")]


def checks_of(context: CheckContext) -> list[Check]:
    found: list[Check] = []
    for module in features():
        try:
            found += module.checks(context)
        except (FreeholdError, OSError) as error:
            name = module.__name__.rpartition(".")[2].replace("_", " ")
            remedy = "Correct that in the settings. Until then none of these can be tried."
            found.append(Check(name, always_raising(error), remedy))
    return found
