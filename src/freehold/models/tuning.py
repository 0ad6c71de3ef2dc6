"""The fields of a request that set how a model samples, and whether and how long it thinks."""

from pydantic import BaseModel

from freehold.ledger.events import Json
from freehold.models.apis.probe import Traits
from freehold.settings.models import Sampling, Tuning

#: A model with fewer parameters than this is small.
SMALL_PARAMETERS = 14e9
#: A small model may think for this many tokens, if its settings give no budget.
_CPU_BUDGET, _SMALL_BUDGET = 256, 1024
#: This ends thinking that is cut off. After a bare closing tag, a model writes nonsense.
_TIME_IS_UP = "\n\nI have no more time to think, so I will reply now.\n"


class Card(BaseModel, frozen=True):
    plain: Sampling = Sampling()
    #: The sampling to use while the model thinks, if it differs.
    thinking: Sampling | None = None


def sampling(settings: Tuning, card: Card, *, think: bool) -> Json:
    recommended = card.thinking if think and card.thinking else card.plain
    chosen = settings.model_dump(include={*Sampling.model_fields}, exclude_none=True)
    return recommended.model_dump(exclude_none=True) | chosen


def thinking_switch(settings: Tuning, traits: Traits, *, think: bool, small: bool) -> Json:
    if traits.is_native:
        # Ollama refuses the switch for a model that cannot think.
        switch = {"chat_template_kwargs": {"enable_thinking": think}} if traits.can_think else {}
        return switch | ({"reasoning_effort": "low"} if traits.always_thinks and not think else {})
    if traits.server == "ollama":
        # Ollama lets a model think unless it is told not to.
        return {"reasoning_effort": "none"} if traits.can_think and not think else {}
    if traits.server == "other":
        return {}
    # Templates that know these then show a turn the same way once it is in the past.
    arguments = {"preserve_thinking": True, "preserve_reasoning": True}
    if small or settings.thinking != "auto" or think != traits.thinks_by_default:
        arguments["enable_thinking"] = think
    return {"chat_template_kwargs": arguments}


def thinking_budget(settings: Tuning, traits: Traits, *, small: bool, on_cpu: bool) -> Json:
    tokens = settings.thinking_budget
    if traits.server == "vllm" and tokens:
        # vLLM refuses this field unless it was started for it, so there is no default.
        return {"thinking_token_budget": tokens}
    if not tokens and small and traits.can_think:
        tokens = _CPU_BUDGET if on_cpu else _SMALL_BUDGET
    if traits.server == "llama" and tokens:
        return {"thinking_budget_tokens": tokens, "reasoning_budget_message": _TIME_IS_UP}
    return {}
