"""Move a run to the process that has its browser, its command, or its tool server's question."""

from contextlib import suppress
from dataclasses import dataclass

import orjson

from freehold.browser.browsers import affinity_key
from freehold.cluster.node import Node
from freehold.errors import Unavailable
from freehold.runs.state import RunState
from freehold.tools.builtin.browser import BrowserTool
from freehold.tools.builtin.shell import CheckCommand, StopCommand
from freehold.tools.calls import Call
from freehold.tools.toolbox import Toolbox
from freehold.workspace.commands import Commands


class MoveToNode(Exception):
    """The run is between two steps, and another process must take the next."""

    def __init__(self, node_id: str | None) -> None:
        self.node_id = node_id


@dataclass(frozen=True)
class NodeAffinity:
    node: Node
    commands: Commands
    toolbox: Toolbox

    def __post_init__(self) -> None:
        self.node.bus.on("has command", self.commands.knows)
        self.node.bus.on("has question", self.toolbox.holds)

    async def require_this_node(self, run: RunState) -> None:
        if self.node.draining:
            raise MoveToNode(None)
        if self.node.bus.peers and run.calls.open and not run.calls.blocked:
            with suppress(Unavailable):  # Then the call says what is missing.
                if (node_id := await self._needed_by(run, run.calls.first)) != self.node.id:
                    raise MoveToNode(node_id)

    async def _needed_by(self, run: RunState, call: Call) -> str:
        if call.proposed.name == BrowserTool.name:
            return await self.node.pin(affinity_key(run.started.account or run.started.owner))
        if call.asked and call.resumes and not self.toolbox.holds(run.id):
            return await self._node_that_has("has question", run.id)
        if call.proposed.name in (CheckCommand.name, StopCommand.name):
            with suppress(ValueError, TypeError, KeyError):
                command_id = str(orjson.loads(call.proposed.arguments)["id"])
                if not self.commands.knows(command_id):
                    return await self._node_that_has("has command", command_id)
        return self.node.id

    async def _node_that_has(self, topic: str, name: str) -> str:
        answers = await self.node.bus.ask_all(topic, name)
        return next((node_id for node_id, has in answers.items() if has), self.node.id)
