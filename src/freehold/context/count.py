"""How large the next request is, and whether the server read all of the last one."""

from dataclasses import replace

from freehold.context.prompt import Prompt
from freehold.errors import ModelError
from freehold.ledger.events import ModelReplied, ModelRequested
from freehold.models import tokens
from freehold.models.apis.request import REASONING, Request
from freehold.models.endpoint import Endpoint

# No Ollama has served a smaller window, and a smaller count is no real prompt's.
_SMALLEST_WINDOW = 2048
_SMALLEST_PROMPT = 256
# What a template may drop from each earlier reply, such as an empty think block.
_SLACK_PER_REPLY = 6


async def count(endpoint: Endpoint, prompt: Prompt, request: Request, threshold: float) -> int:
    """Count a request from the server's last count. Near the threshold, ask its tokeniser."""
    known, new, new_bytes = 0, request.estimate, len(request.prompt)
    if measured := _measured(endpoint, prompt, request):
        asked, known = measured
        new = round((request.estimate - asked.estimate) * max(1, known / asked.estimate))
        new_bytes -= asked.bytes
    # A token is at least a byte, so below this no tokeniser could disagree.
    if known + max(new, new_bytes) <= threshold:
        return known + new
    return await endpoint.count(request) or known + new


def check_not_truncated(
    endpoint: Endpoint, prompt: Prompt, request: Request, reply: ModelReplied
) -> None:
    """Raise if the usage shows that the server dropped old messages, as Ollama silently does."""
    read = reply.prompt_tokens or 0
    traits = endpoint.traits
    never_truncates = traits.is_native or traits.server in ("llama", "vllm", "sglang")
    if never_truncates or endpoint.settings.location == "cloud":
        return
    if any("reasoning" in key for key in set[str]().union(*request.messages) - {REASONING}):
        return  # The template may rightly have dropped a client's own reasoning fields.
    if read < _SMALLEST_PROMPT or request.estimate < _SMALLEST_WINDOW:
        return
    earlier = 0
    if request.dialect.reasoning_field:
        bare = request.dialect.model_copy(update={"reasoning_field": None})
        least = tokens.at_least(replace(request, dialect=bare).prompt)
    elif measured := _measured(endpoint, prompt, request):
        asked, earlier = measured
        least = earlier + tokens.at_least(request.prompt[asked.bytes :]) - _slack(prompt)
    else:
        least = tokens.at_least(request.prompt)
    if read < least:
        remedy = "raise OLLAMA_CONTEXT_LENGTH on that server, or set context to its window"
        # One count says little about the window. A chat that outgrew it has just filled it.
        if earlier >= _SMALLEST_WINDOW / 2 and endpoint.traits.window is None:
            next_power_of_two = 1 << (max(read, earlier) - 1).bit_length()
            window = max(next_power_of_two, 4096)
            endpoint.limit_window(window)
            remedy += f". If you retry, Freehold will keep to {window}"
        raise ModelError(
            f"The server of {endpoint.name} read only {read} of at least {least} prompt tokens, so "
            f"the reply was discarded. Ollama silently truncates to its context window: {remedy}."
        )


def _measured(
    endpoint: Endpoint, prompt: Prompt, request: Request
) -> tuple[ModelRequested, int] | None:
    if prompt.measured is None:
        return None
    asked, reported = prompt.measured
    same_model = asked.model == endpoint.name and asked.options["model"] == request.options["model"]
    same = same_model and asked.dialect == request.dialect
    # Some gateways report made-up usage.
    return prompt.measured if same and 0 < asked.estimate < 20 * reported else None


def _slack(prompt: Prompt) -> int:
    """Return how many tokens a template may drop from the replies of the latest two turns."""
    replies = questions = 0
    for message in reversed(prompt.history):
        if message["role"] == "assistant":
            replies += 1
        elif message["role"] == "user":
            questions += 1
            if questions == 2:
                break
    return _SLACK_PER_REPLY * replies
