"""The tool that runs Python code in the sandbox."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from freehold import workspace
from freehold.ledger.events import FilesChanged
from freehold.tools.builtin.shell import MAX_ARGUMENT, report, start
from freehold.tools.tool import Result, SystemText, Tool, ToolContext
from freehold.workspace.sandbox import Launch

_SCRIPT = str(Path(workspace.__file__).with_name("notebook.py"))
_WAIT = 60
_NAMED = 10


class Python(Tool, frozen=True):
    """Run Python code to calculate or to work on files. Print the result."""

    name = "python"
    declared_effect = "workspace"
    timeout_seconds = _WAIT + 30

    code: Annotated[SystemText, Field(max_length=MAX_ARGUMENT)]

    def canonical(self, context: ToolContext) -> Self:
        context.services.commands.sandbox.require(context.workspace)
        return self

    async def run(self, context: ToolContext) -> Result:
        launch = Launch(
            [sys.executable, "-P", _SCRIPT, self.code],
            readable=[_SCRIPT],
            environment={"PYTHONDONTWRITEBYTECODE": "1", "MPLBACKEND": "agg"},
        )
        return await report(context, await start(context, launch), _WAIT, quiet=True)

    def describe_changes(self, result: Result, changes: FilesChanged | None) -> Result:
        """Say what the code wrote. Without that, a model takes silence for failure."""
        notes = []
        if changes and (written := [*changes.created, *changes.changed]):
            notes.append(f"Wrote {', '.join(written[:_NAMED])}.")
        if changes and changes.removed:
            notes.append(f"Removed {', '.join(changes.removed[:_NAMED])}.")
        if result.text.strip():
            text = f"{result.text}\n[{' '.join(notes)}]" if notes else result.text
        else:
            text = " ".join(["It worked.", *(notes or ["It printed nothing and changed no file."])])
        return replace(result, text=text)
