"""The child processes that run Whisper and Piper."""

import os
from importlib.util import find_spec
from pathlib import Path

from freehold.errors import Unavailable
from freehold.processes.on_demand import OnDemandProcess

THREADS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 4, 4)

_IDLE_SECONDS = 600
# Threads that spin while they wait take the CPU from the chat model.
_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}


def require_installed(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise Unavailable(
            "Speech is not installed. Run scripts/run, or in the clone: pip install '.[speech]'"
        )


class SpeechProcess(OnDemandProcess):
    def __init__(self, home: Path, name: str) -> None:
        module, log = f"freehold.media.speech.{name}_process", home / "models" / f"{name}.log"
        super().__init__(module, name.title(), log, _IDLE_SECONDS, environment=_ENVIRONMENT)
