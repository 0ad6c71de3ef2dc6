"""The id of the run that the current task works on, which the log adds to each line."""

from contextvars import ContextVar

run_id: ContextVar[str | None] = ContextVar("run_id", default=None)
