"""Run `freehold` with a clock that a test sets: `python wrong_clock.py FILE COMMAND...`.

The file holds the seconds by which the clock is ahead. It is read at each look at the time.
"""

import datetime
import runpy
import sys
import time
from pathlib import Path


def _shift_clock(file):
    real_ns, real_datetime = time.time_ns, datetime.datetime

    class SameType(type):
        def __instancecheck__(cls, instance):
            return isinstance(instance, real_datetime)

    class Shifted(real_datetime, metaclass=SameType):
        @classmethod
        def now(cls, tz=None):
            return real_datetime.fromtimestamp(time.time(), tz)

    time.time_ns = lambda: real_ns() + int(file.read_text()) * 10**9
    time.time = lambda: time.time_ns() / 1e9
    import freehold.cli.serve  # noqa: F401 (Pydantic must see the real class as it builds models.)

    for name, module in list(sys.modules.items()):
        if name.startswith("freehold.") and getattr(module, "datetime", None) is real_datetime:
            module.datetime = Shifted


if __name__ == "__main__":
    _shift_clock(Path(sys.argv.pop(1)))
    runpy.run_module("freehold", run_name="__main__")
