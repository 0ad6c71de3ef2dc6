"""OpenAI's Chat Completions API, with the quirks of the many servers that speak it."""

from urllib.parse import urlsplit

import orjson

from freehold.ledger.events import CallsNeed, Dialect, Json, Wording
from freehold.models.apis import signatures
from freehold.models.apis.api import Api, RequestParts
from freehold.models.apis.grammar import calls_or_text, grammar_for
from freehold.models.apis.probe import Probe, Traits
from freehold.models.apis.prompted import STOP
from freehold.models.apis.refusals import error_in, refusal
from freehold.models.apis.stream import Listener, ReplyParser, bounded_count
from freehold.settings.models import ModelSettings

#: These hosts refuse `max_tokens` for their reasoning models.
_PLATFORM_HOSTS = ("api.openai.com", ".openai.azure.com")
_DEEPSEEK_HOST = "api.deepseek.com"
#: These hosts refuse an earlier call that comes without this, also if they did not write it.
_CALLS_NEED: dict[str, CallsNeed] = {
    _DEEPSEEK_HOST: "reasoning",
    "generativelanguage.googleapis.com": "signature",
}
#: A model with fewer parameters calls tools only after the examples of the plain wording.
_TINY_PARAMETERS = 1e9
_SGLANG_TIERS = ("device", "host", "storage")


class OpenAiApi(Api):
    provider, path = "openai", "chat/completions"

    def __init__(self, output_limit: str = "max_tokens") -> None:
        self._output_limit = output_limit

    def body(self, request: RequestParts) -> bytes:
        dialect, tools = request.dialect, request.tools
        fields = request.options | {"stream": True, "stream_options": {"include_usage": True}}
        if self._output_limit != "max_tokens" and "max_tokens" in fields:
            fields[self._output_limit] = fields.pop("max_tokens")
        if dialect.prompted and tools:
            fields = {"stop": [STOP]} | fields
            fields.pop("tool_choice", None)
            if grammar := grammar_of(request):
                fields["grammar"] = grammar
        # The prompt is large and already serialised, so the two objects are joined as bytes.
        return orjson.dumps(fields)[:-1] + b"," + request.prompt[1:]

    def parser(self, listener: Listener, model: str, *, opens_thinking: bool) -> ReplyParser:
        return OpenAiParser(listener, model=model, opens_thinking=opens_thinking)

    async def traits(self, probe: Probe, *, local: bool) -> Traits:
        return await probe.traits(local=local)

    def dialect(
        self, settings: ModelSettings, model: str, traits: Traits, *, small: bool, images: bool
    ) -> Dialect:
        return dialect_of(settings, model, traits, small=small, images=images)


def grammar_of(request: RequestParts) -> str | None:
    """Return the grammar for prompted calls, unless the request has a constraint of its own."""
    dialect, tools = request.dialect, request.tools
    is_free = request.options.keys().isdisjoint(("response_format", "grammar"))
    if not (dialect.prompted and dialect.grammar and tools and is_free):
        return None
    if dialect.wording == "plain":
        return grammar_for(tools)
    return None if request.thinks else calls_or_text(tools)


def dialect_of(
    settings: ModelSettings, model: str, traits: Traits, *, small: bool, images: bool
) -> Dialect:
    host = urlsplit(settings.url).hostname or ""
    is_mistral = host == "api.mistral.ai" or "stral" in model.lower()
    prompted = settings.tool_calls == "prompted"
    if settings.tool_calls == "auto":
        prompted = not traits.template_has_tools
    replays_all = settings.replay_reasoning
    if replays_all is None:
        replays_all = traits.template_keeps_reasoning
    # A model that thinks between its calls loses its plan without that reasoning.
    wants_it = traits.server in ("ollama", "vllm", "sglang") or host == _DEEPSEEK_HOST
    replays_calls = wants_it and settings.replay_reasoning is None and not (prompted or is_mistral)
    reasoning_field = "reasoning" if traits.server == "ollama" else "reasoning_content"
    return Dialect(
        api="openai-platform" if host.endswith(_PLATFORM_HOSTS) else "openai",
        prompted=prompted,
        grammar=prompted and traits.server == "llama",
        wording=_wording(traits, small=small) if prompted else "plain",
        alternates=is_mistral or traits.template_alternates,
        reasoning_field=reasoning_field if replays_all or replays_calls else None,
        reasoning_of="calls" if replays_calls else "all",
        calls_need=_CALLS_NEED.get(host),
        images=images,
    )


class OpenAiParser(ReplyParser):
    def _read_event(self, event: Json) -> None:
        if error := error_in(event):
            raise refusal("failed in mid-reply", error, 500)
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            self._note_usage(
                prompt_tokens=usage.get("prompt_tokens"),
                output_tokens=usage.get("completion_tokens"),
                cached_tokens=(event.get("timings") or {}).get("cache_n", cached),
            )
        if "sglext" in event and (hits := (event["sglext"] or {}).get("cached_tokens_details")):
            self._usage["cache_hits"] = {t: bounded_count(hits.get(t) or 0) for t in _SGLANG_TIERS}
        if choices := event.get("choices"):
            self._finish_reason = choices[0].get("finish_reason") or self._finish_reason
            self._read_delta(choices[0].get("delta") or {})

    def _read_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if isinstance(content, list):
            # Mistral's reasoning models send content as parts, with their thinking nested in some.
            thoughts = [part["thinking"] for part in content if part.get("type") == "thinking"]
            self._add_text(_text_in(content), "".join(map(_text_in, thoughts)))
        else:
            self._add_text(content, delta.get("reasoning_content") or delta.get("reasoning"))
        for detail in delta.get("reasoning_details") or ():
            signatures.add_detail(self._signed, detail)
        for part in delta.get("tool_calls") or ():
            function = part.get("function") or {}
            self._add_to_call(
                part.get("index"), part.get("id"), function.get("name"), function.get("arguments")
            )
            if extra := part.get("extra_content"):
                self._signed.append(signatures.of_call(len(self._calls) - 1, extra))


def _wording(traits: Traits, *, small: bool) -> Wording:
    if traits.template_is_smollm3:
        return "smollm3"
    is_tiny = (traits.parameters or _TINY_PARAMETERS) < _TINY_PARAMETERS
    return "hermes" if small and not is_tiny else "plain"


def _text_in(parts: str | list[Json]) -> str:
    if isinstance(parts, str):
        return parts
    return "".join(part["text"] for part in parts if part.get("type") == "text")
