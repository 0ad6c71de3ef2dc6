"""Learn what a model on an Ollama can do, and choose the window to ask for."""

import re
from typing import Any

from freehold.ledger.events import Json
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.probe import LOAD_TIMEOUT, Probe, Traits, entry_in, window_in
from freehold.settings.models import ModelSettings

_SMALL_WINDOW, _USUAL_WINDOW, _LARGE_WINDOW = 8_192, 16_384, 32_768
_GIB = 1 << 30
#: From the first of these versions Ollama lists the likeliest tokens. From the second it runs
#: llama-server, which keeps several prompts cached.
_LISTS_CANDIDATES, _CACHES_SEVERAL = (0, 12, 11), (0, 30)
#: A model with such layers cannot go back to an earlier place in its cached prompt.
_CANNOT_REWIND = ("ssm.", "shortconv.", "attention.sliding_window")
#: These built-in renderers leave a last message of the assistant's open, for the model to continue.
_CONTINUING_RENDERERS = ("qwen3", "lfm2", "laguna")
_CHATML = (
    "{{- range .Messages }}<|im_start|>{{ .Role }}\n"
    "{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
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
    running = await probe.ask("/api/ps")
    if is_native:
        in_use = max(window_in(running, probe.model) or 0, earlier.window or 0)
        traits.window = _window(shown, settings, in_use)
        on_cpu = _is_on_cpu(running, probe.model)
        traits.on_cpu = earlier.on_cpu if on_cpu is None else on_cpu
        _learn_prompting(traits, shown, settings, await _version(probe))
    else:
        # On `/v1` the server chooses the window, as it loads the model.
        traits.window = window_in(running, probe.model)
        traits.window = traits.window or window_in(await _load(probe, {}), probe.model)
    return traits


async def runs_on_cpu(probe: Probe, window: int | None) -> bool | None:
    """Load the model, and return whether no part of it went to a GPU."""
    return _is_on_cpu(await _load(probe, {"options": {"num_ctx": window}}), probe.model)


async def _load(probe: Probe, fields: Json) -> Any:
    """Load the model with a request that has no prompt. Return the list of loaded models."""
    await probe.ask("/api/generate", {"model": probe.model} | fields, seconds=LOAD_TIMEOUT)
    return await probe.ask("/api/ps")


def _is_on_cpu(running: Any, model: str) -> bool | None:
    return not entry.get("size_vram") if (entry := entry_in(running, model)) else None


async def _version(probe: Probe) -> tuple[int, ...]:
    stated = _table(await probe.ask("/api/version")).get("version")
    return tuple(map(int, re.findall(r"\d{1,6}", str(stated))))


def _window(shown: Json, settings: ModelSettings, in_use: int) -> int:
    """Each change of the window loads the model again, so a larger one that is in use is kept."""
    facts = _facts(shown)
    own = [value for value in _parameters(shown, "num_ctx") if isinstance(value, int)]
    wanted = settings.context or max(in_use, *own, _SMALL_WINDOW if own else _affordable(facts))
    return min(wanted, _number(facts, "context_length") or wanted)


def _affordable(facts: Json) -> int:
    """Return a window whose cache takes a fair share of memory beside the weights."""
    heads = _number(facts, "attention.head_count") or 1
    width = _number(facts, "attention.key_length")
    width = width or (_number(facts, "embedding_length") or 0) // heads
    cached_heads = _number(facts, "attention.head_count_kv")
    layers = _number(facts, "block_count")
    if not (width and cached_heads and layers):
        return _USUAL_WINDOW
    token_bytes = layers * cached_heads * width * 4  # A key and a value, of two bytes each.
    share = (_number(facts, "parameter_count") or 0) // 3  # It is about half of the weights' size.
    if _LARGE_WINDOW * token_bytes <= max(share, _GIB):
        return _LARGE_WINDOW
    return _USUAL_WINDOW if _USUAL_WINDOW * token_bytes <= max(share, 3 * _GIB) else _SMALL_WINDOW


def _learn_prompting(
    traits: Traits, shown: Json, settings: ModelSettings, version: tuple[int, ...]
) -> None:
    facts, template = _facts(shown), str(shown.get("template"))
    found = re.search(r"^RENDERER (\S+)", str(shown.get("modelfile")), re.MULTILINE)
    renderer = found[1] if found else ""
    traits.always_thinks = facts.get("architecture") in ("gptoss", "gpt-oss")
    traits.stop_words = [word for word in _parameters(shown, "stop") if isinstance(word, str)]
    if not (renderer or traits.sees_images or settings.tool_calls == "native"):
        if facts.get("architecture") == "smollm3":
            traits.missing_template, traits.template_has_tools = "smollm3", False
            traits.template_is_smollm3 = traits.template_opens_thinking = traits.can_think = True
        elif template in (_NO_TEMPLATE, _CHATML) and not shown.get("system"):
            traits.missing_template = "chatml"  # Ollama's own cannot leave a reply open.
    # A template can leave the last message open only if it looks for it, or has no list of them.
    continues = "$last" in template or ".Response" in template or "{%" in template
    continues = renderer.startswith(_CONTINUING_RENDERERS) if renderer else continues
    continues = bool(traits.missing_template) or (continues and not traits.always_thinks)
    traits.can_be_steered = continues and version >= _LISTS_CANDIDATES
    can_rewind = not any(key.startswith(_CANNOT_REWIND) for key in facts)
    traits.caches_one_prompt = can_rewind and version < _CACHES_SEVERAL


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
