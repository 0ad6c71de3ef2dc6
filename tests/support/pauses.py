"""An installation that tries again at once, so that many tries take seconds and not minutes."""

_QUICK = """
import runpy
from freehold.models.local.engines import runtime
from freehold.worker import outages

outages._LONGEST_PAUSE, outages._LOOK_SECONDS, outages._LONGEST_PROBE_PAUSE = 0, 0.02, 0.2
runtime._LONGEST_PAUSE = 0.2
runpy.run_module("freehold", None, "__main__")
"""


def without_pauses(freehold):
    freehold.program[1:] = ["-c", _QUICK]
    return freehold
