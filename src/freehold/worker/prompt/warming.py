"""Have the default model read the fixed start of its prompts while the machine is idle."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from freehold.accounts import groups, people
from freehold.accounts.people import Account
from freehold.agents import SUPERVISOR
from freehold.errors import FreeholdError
from freehold.models.apis.prompted import PERSONAL
from freehold.models.endpoint import Endpoint
from freehold.models.local.prefixes.opening import Opening
from freehold.models.model import Model
from freehold.services import Services
from freehold.settings.values import MEMBERS
from freehold.tools.builtin.escalate import Escalate
from freehold.tools.missing import NOBODY
from freehold.worker.guidance.isolated_calls import blank_questions
from freehold.worker.guidance.picking import listed_for_picking
from freehold.worker.guidance.primer import is_primed, primer_for
from freehold.worker.guidance.questions import filling, sorting
from freehold.worker.prompt.openings import opening_of_chat, opening_of_question
from freehold.worker.toolsets import Toolsets

_POLL_SECONDS = 0.5
#: Accounts, grants and tool servers change seldom, and looking at them costs a little.
_REVIEW_SECONDS = 30
#: A primer that another prompt has pushed out is read again once the model has been idle for the
#: first of these times. That keeps it busy for minutes, so it is done at most once in the second.
_IDLE_SECONDS, _REREADING_SECONDS = 120, 3600

log = logging.getLogger(__name__)


@dataclass
class PromptWarmer:
    services: Services
    toolsets: Toolsets
    _read: set[Opening] = field(default_factory=set)
    _reread_after: float = 0

    async def run_forever(self) -> None:
        last, due = None, 0.0
        clock = asyncio.get_running_loop().time
        while True:
            model = self.services.catalogue.models.get(self.services.catalogue.default)
            # A profile is never started for this, and a server is asked only once it is in use.
            endpoint = model.endpoint if model else None
            if endpoint is not last:
                self._read.clear()
                last, due = endpoint, 0
            if model and endpoint and clock() >= due and (endpoint.slots or endpoint.is_small):
                try:
                    await self._read_all(model, endpoint)
                except FreeholdError as error:
                    log.warning("The fixed prompts were not read ahead of time. %s", error)
                due = clock() + _REVIEW_SECONDS
            await asyncio.sleep(_POLL_SECONDS)

    async def _read_all(self, model: Model, endpoint: Endpoint) -> None:
        accounts = await self.services.database.read(_representative_accounts)
        first, later = list[Opening](), list[Opening]()
        agent, small = self.services.agents[SUPERVISOR], model.is_small
        readable = model.readable(picked=False)
        primer = await primer_for(endpoint) if small else ""
        now = time.monotonic()
        is_due = now > max(endpoint.idle_since + _IDLE_SECONDS, self._reread_after)
        if primer and is_due and not is_primed(endpoint.latest_start):
            self._read.clear()
            self._reread_after = now + _REREADING_SECONDS
        for account in filter(model.is_granted, accounts):
            offered = self.toolsets.for_agent(agent, account, readable, small=small)
            if not self.services.catalogue.can_escalate(account):
                offered = replace(offered, without=[Escalate.name])
            threshold = endpoint.budget.threshold if endpoint.budget else math.inf
            shared, tools = await self.toolsets.fixed_prompt(offered, threshold, refresh=False)
            first.append(opening_of_chat(endpoint, primer + shared, tools))
            later.append(opening_of_chat(endpoint, shared + PERSONAL, tools))
            # An Ollama would have to be kept busy for minutes, and may then keep only the latest.
            if small and sorting.can_sort(endpoint) and not endpoint.traits.is_native:
                questions = [
                    sorting.sorting_question(""),
                    sorting.sorting_question("", files=["file"]),
                ]
                if listed := listed_for_picking(await offered.others(), ""):
                    questions.append(sorting.picking_question("", "", listed, listed))
                questions += blank_questions() + (filling.blank_questions() if listed else [])
                first += [opening_of_question(endpoint, question) for question in questions]
        # Someone else's server would keep only the latest, so it gets no variants.
        for opening in dict.fromkeys(first + later if endpoint.slots else first):
            if opening not in self._read:
                await endpoint.warm(opening)
                self._read.add(opening)


def _representative_accounts(tx: sa.Connection) -> list[Account]:
    """Return an account for each set of groups, and one like the next member who will be added."""
    grants = groups.grants_of(tx, [MEMBERS])
    newcomer = NOBODY.model_copy(update={"groups": [MEMBERS], "grants": grants})
    accounts = [newcomer, *(account for account in people.everyone(tx) if not account.disabled)]
    return list({tuple(account.groups): account for account in accounts}.values())
