"""Read what a server's list says about one model. Each provider has its own fields."""

import re
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from freehold.ledger.events import Json
from freehold.models import relays
from freehold.settings.models import Price

#: Most lists do not say what a model is for, and then only its name tells.
_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|whisper|transcribe|moderation|dall-e|realtime|minilm|prompt-guard|orpheus"
    r"|(^|[/_-])(tts|audio|image|imagen|imagine|sora|veo|lyria|bge|e5|gte|aqa)([:_-]|$)"
    r"|^(davinci|babbage)-|^gpt-3\.5-turbo-instruct",
    re.IGNORECASE,
)
_CHAT_TYPES = ("llm", "vlm", "chat")
_OTHER_TYPES = (
    *("embeddings", "embedding", "rerank", "image", "audio", "video", "transcribe"),
    *("moderation", "language", "code"),
)
_WINDOWS = ("context_length", "context_window", "max_context_length", "max_input_tokens")
_MAX_ID = 130


class Listed(BaseModel):
    """A chat model, as its server lists it."""

    id: str
    window: int | None = None
    price: Price | None = None
    #: The rest is known only of Ollama's models. This is the size of the weights, in bytes.
    size: int | None = None
    has_tools: bool = True
    relay: relays.RelayTarget | None = None

    @property
    def title(self) -> str:
        """The id without what only a program needs, such as the folder of a file."""
        if self.id.lower().endswith(".gguf"):
            return re.split(r"[/\\]", self.id)[-1][: -len(".gguf")] or self.id
        return self.id.removeprefix("models/") or self.id


def of_openai(entry: Any) -> Listed | None:
    """Read an entry of `/v1/models`. Return None unless it is a chat model."""
    if not isinstance(entry, dict) or not _is_usable(entry.get("id")) or not _can_chat(entry):
        return None
    windows = (entry.get(key) for key in _WINDOWS)
    window = next((one for one in windows if isinstance(one, int) and one >= 1024), None)
    return Listed(id=entry["id"], window=window, price=_price_in(entry))


def of_ollama(entry: Json, shown: Json) -> Listed | None:
    """Read an entry of `/api/tags`, and the model's `/api/show` if Ollama answered that."""
    name = entry.get("name") or entry.get("model")
    if not (isinstance(name, str) and _is_usable(name)):
        return None
    described = {key: value for part in (entry, shown) for key, value in part.items() if value}
    able = described.get("capabilities")
    if not isinstance(able, list):
        able = [] if _NOT_FOR_CHAT.search(name) else ["completion", "tools"]
    if "completion" not in able:
        return None
    relay = relays.ollama_relay(name, described) or relays.relay_by_tag(name)
    size = entry["size"] if isinstance(entry.get("size"), int) else None
    return Listed(id=name, size=size, has_tools="tools" in able, relay=relay)


def _is_usable(name: Any) -> bool:
    return (
        isinstance(name, str) and name.isprintable() and 0 < len(Listed(id=name).title) <= _MAX_ID
    )


def _can_chat(entry: Json) -> bool:
    match entry:
        case {"type": str(kind)} if kind in (*_CHAT_TYPES, *_OTHER_TYPES):  # LM Studio, Together
            return kind in _CHAT_TYPES
        case {"capabilities": {"completion_chat": bool(can_chat)}}:  # Mistral
            return can_chat
        case {"architecture": {"output_modalities": list(outputs)}}:  # OpenRouter
            return "text" in outputs
    return not _NOT_FOR_CHAT.search(Listed(id=entry["id"]).title)


def _price_in(entry: Json) -> Price | None:
    # OpenRouter gives -1 for a model whose price varies, which `Price` refuses.
    with suppress(TypeError, ValueError):
        match pricing := entry.get("pricing", entry):
            case {"prompt": prompt, "completion": completion}:  # OpenRouter, for one token
                cached = pricing.get("input_cache_read")
                return Price(
                    input=_per_million(prompt),
                    output=_per_million(completion),
                    cached=_per_million(cached) if cached else None,
                )
            case {"input": prompt, "output": completion} if prompt and completion:  # Together
                return Price(input=float(prompt), output=float(completion))
            case {"prompt_text_token_price": prompt, "completion_text_token_price": completion}:
                # xAI gives cents for 100 million tokens.
                cached = pricing.get("cached_prompt_text_token_price")
                return Price(
                    input=prompt / 1e4,
                    output=completion / 1e4,
                    cached=cached / 1e4 if cached else None,
                )
    return None


def _per_million(dollars: Any) -> float:
    return round(float(dollars) * 1e6, 6)
