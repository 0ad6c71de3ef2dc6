"""Learn what a model on an Ollama can do, and choose the window to ask for."""

import re
from typing import Any

from freehold.ledger.events import Json, Template
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.probe import Probe, Traits, window_in
from freehold.settings.models import ModelSettings

_LOAD_TIMEOUT = 600
#: A model gets the first of these windows whose cache fits its allowance, or else the last.
_WINDOWS = (32_768, 16_384, 8_192)
#: The cache may take this many bytes, or a quarter of a byte for each parameter if that is more.
_CACHE_BYTES = 2 << 30
#: Ollama gives this template to a GGUF whose own it does not recognise.
_NO_TEMPLATE = "{{ .Prompt }}"


async def learn(probe: Probe, settings: ModelSettings, earlier: Traits) -> Traits:
    """Return the model's traits. For the native API that does not load the model."""
    shown = _table(await probe.ask("/api/show", {"model": probe.model}))
    facts = _facts(shown)
    # Some other servers imitate a part of Ollama's API, but do not describe a model as it does.
    is_real = "architecture" in facts or not settings.url.endswith("/v1")
    is_open = settings.api == "openai" and "api" not in settings.model_fields_set
    is_native = settings.api == "ollama" or (is_open and is_real)
    traits = Traits("ollama", is_native=is_native, parameters=_number(facts, "parameter_count"))
    if isinstance(able := shown.get("capabilities"), list):
        traits.template_has_tools, traits.sees_images = "tools" in able, "vision" in able
        traits.can_think = "thinking" in able
    if settings.location == "cloud" or shown.get("remote_host"):
        traits.window = _number(facts, "context_length")
        return traits
    traits.slots = 1
    loaded = window_in(await probe.ask("/api/ps"), probe.model)
    if is_native:
        traits.window = _window(shown, settings, max(loaded or 0, earlier.window or 0))
        traits.stop_words = [word for word in _parameters(shown, "stop") if isinstance(word, str)]
        _learn_template(traits, shown)
    elif not loaded:
        # On `/v1` the server chooses the window as it loads. A request without a prompt does that.
        await probe.ask("/api/generate", {"model": probe.model}, seconds=_LOAD_TIMEOUT)
        traits.window = window_in(await probe.ask("/api/ps"), probe.model)
    else:
        traits.window = loaded
    return traits


def _window(shown: Json, settings: ModelSettings, in_use: int) -> int:
    """Each change of the window loads the model again, so a larger one that is in use is kept."""
    facts = _facts(shown)
    own = [value for value in _parameters(shown, "num_ctx") if isinstance(value, int)]
    wanted = settings.context or max(in_use, *own, _WINDOWS[-1] if own else _affordable(facts))
    return min(wanted, _number(facts, "context_length") or wanted)


def _affordable(facts: Json) -> int:
    heads = _number(facts, "attention.head_count") or 1
    width = _number(facts, "attention.key_length")
    width = width or (_number(facts, "embedding_length") or 0) // heads
    cached_heads = _number(facts, "attention.head_count_kv")
    layers = _number(facts, "block_count")
    if not (width and cached_heads and layers):
        return _WINDOWS[1]
    token_bytes = layers * cached_heads * width * 4  # A key and a value, of two bytes each.
    allowance = max(_CACHE_BYTES, (_number(facts, "parameter_count") or 0) // 4)
    return next((size for size in _WINDOWS if size * token_bytes <= allowance), _WINDOWS[-1])


def _learn_template(traits: Traits, shown: Json) -> None:
    architecture = _facts(shown).get("architecture")
    traits.always_thinks = architecture in ("gptoss", "gpt-oss")
    traits.missing_template = None if traits.sees_images else _missing_template(shown)
    if architecture == "smollm3":
        traits.missing_template, traits.template_has_tools = "smollm3", False
        traits.template_is_smollm3 = traits.template_opens_thinking = traits.can_think = True


def _missing_template(shown: Json) -> Template | None:
    has_renderer = re.search(r"^RENDERER ", str(shown.get("modelfile")), re.MULTILINE)
    return "chatml" if shown.get("template") == _NO_TEMPLATE and not has_renderer else None


def _facts(shown: Json) -> Json:
    """Return the model's own metadata, without the prefix that each key has."""
    return {key.partition(".")[2]: value for key, value in _table(shown.get("model_info")).items()}


def _parameters(shown: Json, name: str) -> list[Any]:
    values = re.findall(rf"^{name} +(.+)$", str(shown.get("parameters")), re.MULTILINE)
    return [*map(json_or_none, values)]


def _number(facts: Json, name: str) -> int | None:
    return value if isinstance(value := facts.get(name), int) and value > 0 else None


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
