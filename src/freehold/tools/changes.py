"""Record what a call did to the workspace, whichever tool it used."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from freehold.ledger.events import FilesChanged
from freehold.tools.builtin.python import Python
from freehold.tools.builtin.shell import CheckCommand
from freehold.tools.judging import Judged
from freehold.tools.tool import Result, ToolCall
from freehold.workspace.changes import Snapshot

_LISTED = 50


@dataclass(frozen=True)
class Watch:
    """The workspace as it was before a call. There is no snapshot if the call cannot change it."""

    use: ToolCall
    before: Snapshot | None

    @classmethod
    async def begin(cls, judged: Judged) -> Self:
        use = judged.use
        # A tool server cannot reach the workspace. A background command writes while it is awaited.
        writes = use.effect != "read" or isinstance(use, CheckCommand)
        if judged.spec.server or not writes:
            return cls(use, None)
        return cls(use, await asyncio.to_thread(Snapshot, judged.context.workspace))

    def add_to(self, result: Result, mask: Callable[[str], str]) -> Result:
        """The result with the changes as a fact. `mask` takes secrets out of the names."""
        fact = self._fact(mask)
        if isinstance(self.use, Python):
            result = self.use.with_changes(result, fact)
        return replace(result, facts=[*result.facts, fact]) if fact else result

    def _fact(self, mask: Callable[[str], str]) -> FilesChanged | None:
        if self.before is None:
            return None
        if (found := self.before.changes()) is None:
            return FilesChanged(more=None)
        lists = found.created, found.changed, found.removed
        if not any(lists):
            return None
        created, changed, removed = ([mask(path) for path in paths[:_LISTED]] for paths in lists)
        more = sum(len(paths[_LISTED:]) for paths in lists)
        return FilesChanged(created=created, changed=changed, removed=removed, more=more)
