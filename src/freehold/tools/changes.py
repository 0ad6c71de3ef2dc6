"""Find out what a call did to the workspace, whichever tool it used."""

from dataclasses import replace

from freehold.ledger.events import FilesChanged
from freehold.tools.results import ResultFilter
from freehold.tools.tool import Result
from freehold.workspace.changes import WorkspaceSnapshot

_MAX_LISTED = 50


def with_changes(result: Result, before: WorkspaceSnapshot, result_filter: ResultFilter) -> Result:
    """Return the result with a `FilesChanged` event, if files changed since the snapshot."""
    changes = _changes_since(before, result_filter)
    result = result_filter.judged.tool_call.describe_changes(result, changes)
    return replace(result, facts=[*result.facts, changes]) if changes else result


def _changes_since(before: WorkspaceSnapshot, result_filter: ResultFilter) -> FilesChanged | None:
    if (found := before.changes()) is None:
        return FilesChanged(more=None)
    lists = found.created, found.changed, found.removed
    if not any(lists):
        return None
    created, changed, removed = (
        [result_filter.text(path) for path in paths[:_MAX_LISTED]] for paths in lists
    )
    more = sum(len(paths[_MAX_LISTED:]) for paths in lists)
    return FilesChanged(created=created, changed=changed, removed=removed, more=more)
