"""The log."""

import logging
from collections.abc import Callable
from logging.handlers import RotatingFileHandler
from pathlib import Path

from freehold.settings import Settings


class _Teller(logging.Handler):
    def __init__(self, tell: Callable[[str], None]) -> None:
        super().__init__()
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self._tell(record.getMessage().strip())


def start_logging(home: Path, settings: Settings, tell: Callable[[str], None]) -> None:
    """Freehold's own messages go to the terminal. Tracebacks go only to the log file."""
    file = RotatingFileHandler(home / "freehold.log", maxBytes=5 << 20, backupCount=1, delay=True)
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(file)
    logging.getLogger("freehold").setLevel(logging.INFO)
    logging.getLogger("freehold").addHandler(_Teller(tell))
    # With a full disk the log cannot be written either, and that is not worth a traceback.
    logging.raiseExceptions = False
