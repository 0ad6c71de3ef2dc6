"""Answer a client that asks a model alone. It manages its own context, so none is compacted."""

from dataclasses import replace

from freehold.errors import FreeholdError
from freehold.ledger.events import RunEnded
from freehold.models.apis.refusals import NoImages
from freehold.models.apis.request import Request, has_images
from freehold.models.endpoint import Endpoint
from freehold.worker.active_run import ActiveRun
from freehold.worker.model_caller import ChatRequest


async def complete(run: ActiveRun) -> None:
    state, prompt = run.claim.state, run.claim.prompt
    if state.asked and not state.reply:
        # Its client lost the connection, and a second reply would be paid for and not read.
        raise FreeholdError("Freehold restarted during this request. Send it again.")
    while (reply := state.reply) is None:
        if model := await run.router.choose_model():
            async with run.router.failover(model), run.router.slot(model) as endpoint:
                if not endpoint.dialect.images and any(map(has_images, prompt.messages)):
                    raise NoImages(f"The model {endpoint.name} cannot see images.")
                request = run.caller.request(
                    endpoint, prompt.messages, prompt.tools, **state.started.options
                )
                request = _within_window(request, endpoint)
                await run.caller.ask(endpoint, ChatRequest(request, request.estimate))
    await run.record(RunEnded(state="done", answer=reply.text, truncated=reply.truncated))


def _within_window(request: Request, endpoint: Endpoint) -> Request:
    """Lower a limit on the reply that the model has no room for.

    Claude Code asks for 32,000 tokens of any model, and vLLM would refuse that as an overflow.
    """
    asked, budget = request.options.get("max_tokens"), endpoint.budget
    if not (asked and budget):
        return request
    room = max(budget.window - request.estimate, budget.output)
    limit = min(asked, room, endpoint.traits.max_output or asked)
    if limit == asked:
        return request
    return replace(request, options=request.options | {"max_tokens": limit})
