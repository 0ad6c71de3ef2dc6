"""Plan pulls, carry them out in the background, and say how far each is."""

import asyncio
import logging
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from freehold.cluster.background import cancel_and_wait
from freehold.cluster.bus import Bus
from freehold.errors import Conflict, FreeholdError, Invalid
from freehold.models.changes import ModelChanges
from freehold.models.local.download import DownloadProgress
from freehold.models.pulling.hub import plan_from_hub
from freehold.models.pulling.ollama import plan_for_ollama
from freehold.models.pulling.plan import Plan
from freehold.store.schema import new_id

_MAX_AT_ONCE, _MAX_REMEMBERED = 4, 20

log = logging.getLogger(__name__)


class Pull(BaseModel):
    id: str
    #: The Ollama that fetches it, or None for a GGUF that Freehold will run itself.
    server: str | None
    progress: DownloadProgress
    state: Literal["running", "done", "failed"] = "running"
    #: The name under which the model is offered, once it is done.
    model: str | None = None
    problem: str | None = None


async def plan_pull(home: Path, changes: ModelChanges, name: str, server: str | None) -> Plan:
    """Find out what a name stands for, and whether it fits. Nothing is downloaded."""
    if server is None:
        return await plan_from_hub(home, changes, name.strip())
    if server not in (servers := changes.catalogue.servers):
        problem = f"There is no server {server}. The servers are: {', '.join(servers) or 'none'}."
        raise Invalid.at("server", problem)
    return await plan_for_ollama(changes, servers[server], name.strip())


def require_room(plan: Plan) -> None:
    if plan.fit.verdict == "no_room":
        raise Invalid.at("name", plan.fit.words)


class Pulls:
    """A pull runs in the process that was asked for it, and any process can list or cancel it."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._pulls: dict[str, tuple[Pull, Plan, asyncio.Task[None]]] = {}
        bus.on("pulls", lambda: [pull.model_dump() for pull in self._here])
        #: Stop a pull and delete what it has fetched, or forget one that has ended.
        self.cancel = bus.broadcast("cancel pull", self._cancel_here)

    async def everywhere(self) -> list[Pull]:
        answers = (await self._bus.ask_all("pulls")).values()
        elsewhere = [Pull.model_validate(one) for answer in answers for one in answer or ()]
        return sorted([*self._here, *elsewhere], key=lambda pull: pull.id)

    def start(self, plan: Plan, server: str | None, author: str) -> Pull:
        require_room(plan)
        for earlier in self._here:
            if (earlier.progress.title, earlier.server) == (plan.title, server):
                if earlier.state == "running":
                    return earlier
                del self._pulls[earlier.id]
        ended = [pull for pull in self._here if pull.state != "running"]
        if len(self._pulls) - len(ended) >= _MAX_AT_ONCE:
            raise Conflict(
                f"At most {_MAX_AT_ONCE} models are pulled at once. Wait for one to end."
            )
        for old in ended[:-_MAX_REMEMBERED]:
            del self._pulls[old.id]
        progress = DownloadProgress(title=plan.title, done=0, total=plan.size or 0)
        pull = Pull(id=new_id(), server=server, progress=progress)
        self._pulls[pull.id] = pull, plan, asyncio.create_task(_carry_out(pull, plan, author))
        return pull

    async def close(self) -> None:
        await cancel_and_wait(task for _, _, task in self._pulls.values())

    @property
    def _here(self) -> tuple[Pull, ...]:
        return tuple(pull for pull, _, _ in self._pulls.values())

    async def _cancel_here(self, pull_id: str) -> None:
        if pull_id in self._pulls:
            _, plan, task = self._pulls.pop(pull_id)
            await cancel_and_wait([task])
            await plan.discard()


async def _carry_out(pull: Pull, plan: Plan, author: str) -> None:
    def show(progress: DownloadProgress) -> None:
        pull.progress = progress.model_copy(update={"title": plan.title})

    try:
        pull.model = await plan.carry_out(show, author)
    except (FreeholdError, OSError) as error:
        pull.problem = str(error)
    except Exception:
        log.exception("A pull met an internal error; see freehold.log.")
        pull.problem = "It met an internal error; see freehold.log."
    pull.state = "failed" if pull.problem else "done"
