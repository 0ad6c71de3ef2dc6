"""Decide whether a call waits for a service that is down, or fails at once."""

import errno
from pathlib import Path

from freehold.errors import DiskFull, Outage, Service
from freehold.ledger.events import RunStarted
from freehold.store.disk import Disk
from freehold.tools.builtin.library import LibraryTool
from freehold.tools.calls import Call, Calls
from freehold.tools.judging import JudgedCall

#: A call that fails so often, while its server answers probes, is itself at fault.
_MAX_UNANSWERED_TRIES = 3
#: A route that is busy gets longer. These tries span a minute, the usual window of a rate limit.
_MAX_BUSY_TRIES = 6


def should_wait(outage: Outage, started: RunStarted, calls: Calls, call: Call) -> bool:
    """Return whether the run should wait. If not, the model is told that the call failed."""
    if not started.can_wait or is_call_at_fault(outage, call):
        return False
    # Someone in a chat is better served by hearing that one of many tools is down. If the model
    # then tries again, it evidently needs that tool.
    if _is_tool_outage(outage) and started.is_attended:
        return outage.is_certain and calls.has_failed_before(call)
    return True


def is_call_at_fault(outage: Outage, call: Call) -> bool:
    """Return whether this call keeps failing on a server that is otherwise up.

    Only the tries that follow a successful probe count, so a server that is down uses up none.
    """
    if not call.follows_a_probe:
        return False
    failures = call.failures_after_probes + 1
    if not outage.is_certain:
        return failures >= _MAX_UNANSWERED_TRIES
    return _is_tool_outage(outage) and failures >= _MAX_BUSY_TRIES


def _is_tool_outage(outage: Outage) -> bool:
    return any(service.kind in ("tools", "search", "images") for service in outage.services)


def had_no_effect(outage: Outage, judged: JudgedCall) -> bool:
    """Return whether the failed call certainly did nothing, so that it can be made again."""
    if judged.tool_call.effect == "read":
        return True
    kinds = {service.kind for service in outage.services}
    if kinds == {"images"}:
        return not outage.was_sent
    if judged.spec.server:
        return kinds == {"tools"} and not outage.was_sent
    if kinds in ({"model"}, {"responses"}):
        return True  # A command-line agent reports an outage only before it has done anything.
    return kinds == {"store"} and isinstance(judged.tool_call, LibraryTool)


def full_disk() -> Outage:
    return Outage("Freehold's disk is full. Free some space.", Service("disk"))


def require_room(home: Path) -> None:
    if Disk.of(home).spare <= 0:
        raise full_disk()


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, DiskFull) or getattr(error, "errno", None) == errno.ENOSPC
