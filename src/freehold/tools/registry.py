"""Find the built-in tools: every tool that a module under `builtin/` defines."""

import importlib
import pkgutil

from freehold.tools import builtin
from freehold.tools.finding import CALL_TOOL, FindTools
from freehold.tools.tool import Tool

#: Tools that a feature gives only to certain runs. The packages above this one define them.
FEATURE_TOOLS = ("checkpoint", "report", "verdict", "propose_skill", "hand_over", "run_program")


def _discover() -> dict[str, type[Tool]]:
    found: dict[str, type[Tool]] = {}
    for module in pkgutil.walk_packages(builtin.__path__, f"{builtin.__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            is_tool = isinstance(value, type) and issubclass(value, Tool) and "name" in vars(value)
            if not is_tool or value.__module__ != module.name:
                continue
            if value.name in (*found, *FEATURE_TOOLS, FindTools.name, CALL_TOOL):
                raise ValueError(f"{module.name}: there is already a tool named {value.name}.")
            found[value.name] = value
    return dict(sorted(found.items()))


BUILT_IN = _discover()
