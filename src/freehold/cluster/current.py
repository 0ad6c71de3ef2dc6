"""What the running task is at work on, for the log."""

from contextvars import ContextVar

run_id: ContextVar[str | None] = ContextVar("run_id", default=None)
