"""Read what Ollama and LiteLLM say about the models that they pass on to another host."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from freehold.ledger.events import Json
from freehold.settings.model_servers import is_private_host
from freehold.settings.models import Price

_OLLAMA_CLOUD = "ollama.com"
_UNKNOWN_HOST = "another host"
#: Ollama sends a model with such a tag to its cloud, also if the model was never pulled.
_CLOUD_TAG = re.compile(r":([^/:]*-)?cloud$", re.IGNORECASE)
_CLOUD_NAME = re.compile(r"-cloud:latest$")
#: Given no address, LiteLLM looks for these providers on the operator's own machine.
_SELF_HOSTED = ("ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile")


@dataclass(frozen=True)
class RelayTarget:
    """Where a server sends a model's requests, and what it knows of that model."""

    host: str
    window: int | None = None
    price: Price | None = None


def relay_by_tag(model: str) -> RelayTarget | None:
    return RelayTarget(_OLLAMA_CLOUD) if _CLOUD_TAG.search(model.strip()) else None


def ollama_entry(models: list[Any], model: str) -> Json:
    """Find a model in the list from `/api/tags`. The result is empty if it is not there."""
    for entry in models:
        if isinstance(entry, dict):
            names = (_full_name(str(entry.get(key))) for key in ("name", "model"))
            if _full_name(model) in names:
                return entry
    return {}


def ollama_relay(model: str, described: Json) -> RelayTarget | None:
    """Read a model's entry in `/api/tags`, merged with the answer from `/api/show`."""
    host = described.get("remote_host")
    if not (host or described.get("remote_model") or _CLOUD_NAME.search(_full_name(model))):
        return None
    facts = described.get("model_info")
    window = None
    if isinstance(facts, dict):
        window = facts.get(f"{facts.get('general.architecture')}.context_length")
    return RelayTarget(_host_of(host) if host else _OLLAMA_CLOUD, _as_window(window))


def litellm_relay(model: str, deployments: list[Json]) -> RelayTarget | None:
    """Read the list from `/model/info`. Any deployment of a name may get the next request."""
    serving = [one for one in deployments if one.get("model_name") == model]
    serving = serving or [
        one for one in deployments if fnmatchcase(model, str(one.get("model_name")))
    ]
    # A name that is not listed may be an alias of any of them.
    for deployment in serving or deployments:
        if host := _outside_host(deployment["litellm_params"]):
            return RelayTarget(host, *_window_and_price(deployment.get("model_info")))
    return None


def _outside_host(parameters: Json) -> str | None:
    target = str(parameters.get("model"))
    provider = str(parameters.get("custom_llm_provider") or target.partition("/")[0])
    if relay_by_tag(target):
        return _OLLAMA_CLOUD
    if address := parameters.get("api_base"):
        host = _host_of(address)
        return None if host != _UNKNOWN_HOST and is_private_host(host) else host
    return None if provider in _SELF_HOSTED else provider


def _window_and_price(facts: Any) -> tuple[int | None, Price | None]:
    if not isinstance(facts, dict):
        return None, None
    costs = [facts.get(f"{side}_cost_per_token") for side in ("input", "output")]
    # LiteLLM gives zero for a model whose price it does not know.
    dollars = [round(c * 1e6, 6) for c in costs if isinstance(c, int | float) and 0 < c < 1]
    price = Price(input=dollars[0], output=dollars[1]) if len(dollars) == 2 else None
    return _as_window(facts.get("max_input_tokens")), price


def _as_window(tokens: Any) -> int | None:
    return tokens if isinstance(tokens, int) and tokens >= 1024 else None


def _full_name(model: str) -> str:
    """Normalise a name as Ollama does, which ignores case and has a default registry and tag."""
    name = model.strip().lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def _host_of(address: Any) -> str:
    """Keep only the host, because the rest of an address can hold a key."""
    text = str(address)
    try:
        return urlsplit(text if "//" in text else f"//{text}").hostname or _UNKNOWN_HOST
    except ValueError:
        return _UNKNOWN_HOST
