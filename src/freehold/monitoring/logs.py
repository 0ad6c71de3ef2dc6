"""The log: a line of JSON for each message, in one file for all the processes of a home."""

import io
import json
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from filelock import FileLock, Timeout

from freehold.cluster import current
from freehold.settings import Settings
from freehold.vault import mask_credentials

MAX_BYTES = 5 << 20

#: A process can be paused while it has the lock, and the others must go on.
_LOCK_SECONDS = 0.05


def start_logging(home: Path, settings: Settings, tell: Callable[[str], None]) -> None:
    """Log to the home's file and to the terminal. Tracebacks appear only in JSON."""
    handlers: list[logging.Handler] = [_SharedFile(home / "freehold.log")]
    if settings.monitoring.log_format == "json" and not sys.stderr.isatty():
        handlers.append(logging.StreamHandler(sys.stderr))
        sys.stderr = _JsonStream(sys.stderr)
    else:
        logging.getLogger("freehold").addHandler(_TerminalHandler(tell))
    for handler in handlers:
        handler.setFormatter(_JsonFormatter())
        logging.getLogger().addHandler(handler)
    logging.getLogger("freehold").setLevel(logging.INFO)
    # With a full disk the log cannot be written either, and that is not worth a traceback.
    logging.raiseExceptions = False


def log_as(node_id: str) -> None:
    """Add this process's id to later log lines. It has none until it joins the cluster."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, _JsonFormatter):
            handler.formatter.node_id = node_id


def _line(level: str, logger: str, message: str, **more: str | None) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    fields = {"time": time, "level": level, "logger": logger, "message": message, **more}
    return json.dumps({name: value for name, value in fields.items() if value is not None})


class _JsonFormatter(logging.Formatter):
    node_id: str | None = None

    def format(self, record: logging.LogRecord) -> str:
        # The vault has masked `exc_text`, so the exception is not formatted afresh.
        trace = record.exc_text or (record.exc_info and self.formatException(record.exc_info))
        return _line(
            record.levelname.lower(),
            record.name,
            mask_credentials(record.getMessage().strip()),
            run_id=getattr(record, "run_id", None) or current.run_id.get(),
            node=self.node_id,
            traceback=mask_credentials(trace) if trace else None,
        )


class _SharedFile(logging.Handler):
    """Opens the file for each line, so that it never writes to one that was rotated away."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        # On network storage, appending is not atomic.
        self._lock = FileLock(f"{path}.lock")

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{self.format(record)}\n".encode()
        with suppress(OSError), ExitStack() as stack:
            with suppress(Timeout, OSError):
                stack.enter_context(self._lock.acquire(_LOCK_SECONDS, poll_interval=0.002))
                if self._path.stat().st_size + len(line) > MAX_BYTES:
                    self._path.replace(f"{self._path}.1")
            with self._path.open("ab", buffering=0) as file:
                file.write(line)


class _TerminalHandler(logging.Handler):
    def __init__(self, tell: Callable[[str], None]) -> None:
        super().__init__()
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        # A closed pipe or a full disk must not end the work that had something to say.
        with suppress(OSError):
            self._tell(mask_credentials(record.getMessage().strip()))


class _JsonStream(io.TextIOBase):
    """Stands in for standard error, so that what is only printed is JSON too.

    That stays unmasked and out of the file: the link for the first admin is among it.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if text.strip():
            self._stream.write(f"{_line('info', 'terminal', text.strip())}\n")
            self._stream.flush()
        return len(text)

    def fileno(self) -> int:
        return self._stream.fileno()
