"""Ask a server what it is, how large its window is, and how many tokens a prompt has."""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote

import aiohttp
import orjson

from freehold.ledger.events import Json, Template
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.templates import SYSTEM_OVERRIDE

_TIMEOUT = 10
LOAD_TIMEOUT = 600
_SAMPLE: Json = {"messages": [{"role": "user", "content": "Hello"}]}


@dataclass
class Traits:
    server: Literal["llama", "vllm", "sglang", "ollama", "other"] = "other"
    window: int | None = None
    max_output: int | None = None
    #: How many requests the server works on at once, if it makes the rest wait.
    slots: int | None = None
    parameters: int | None = None
    #: The template lists the tools, and also shows earlier calls.
    template_has_tools: bool = True
    template_is_smollm3: bool = False
    #: The template refuses a user's message that follows a tool's result.
    template_alternates: bool = False
    #: A request can turn the model's thinking on and off.
    can_think: bool = False
    thinks_by_default: bool = True
    #: The template shows earlier turns' reasoning, so sending it back keeps the prompt stable.
    template_keeps_reasoning: bool = False
    #: The template ends in `<think>`, so the reply begins inside it.
    template_opens_thinking: bool = False
    sees_images: bool = True
    #: The server is an Ollama, and is spoken to in its own API.
    is_native: bool = False
    #: The server has no fitting template for the model, so Freehold must write prompts in this one.
    missing_template: Template | None = None
    #: The model's thinking can be kept short, but not turned off.
    always_thinks: bool = False
    #: The model can continue a reply, and the server lists the likeliest tokens.
    can_be_steered: bool = False
    #: The server has only its latest prompt cached, and reuses any start of it.
    caches_one_prompt: bool = False
    #: Whether the model runs on the CPU alone, if the server has said.
    on_cpu: bool | None = None
    stop_words: list[str] = field(default_factory=list)


class Probe:
    def __init__(
        self, http: aiohttp.ClientSession, url: str, headers: dict[str, str], model: str
    ) -> None:
        self._http = http
        self.url = url
        self._root = url.removesuffix("/v1")
        self._headers = headers
        self.model = model
        #: What a llama-server in router mode needs in each request, to pass it on.
        self._routing: Json = {}

    async def traits(self, *, local: bool) -> Traits:
        """Tell llama-server, vLLM, SGLang and Ollama apart, and learn what the server can do."""
        if local and (traits := _of_llama(await self._llama_properties())):
            await self._learn_thinking(traits)
            match entry_in(await self.ask("/models", base=self.url), self.model):
                case {"meta": {"n_params": int(parameters)}}:
                    traits.parameters = parameters
            return traits
        listing = await self.ask("/models", base=self.url)
        if window := window_in(listing, self.model):
            if not local:
                return Traits(window=window)
            traits = Traits("vllm", window)
            match listing:
                case {"data": [{"owned_by": "sglang"}, *_]}:
                    traits.server = "sglang"
            await self._learn_thinking(traits)
            return traits
        match await self.ask("/api/ps") if local else None:
            case {"models": _}:
                return Traits("ollama")  # `ollama_traits` learns the rest.
        return Traits()

    async def count(self, server: str, body: bytes) -> int | None:
        """Return the exact number of tokens in a request's prompt, if the server can tell."""
        with suppress(aiohttp.ClientError, TimeoutError):
            fields, answer = _template_inputs(body), None
            if server in ("vllm", "sglang"):
                answer = await self.ask("/tokenize", fields)
            elif server == "llama" and (prompt := await self._rendered(fields)):
                answer = await self._tokenised(prompt)
            match answer:
                case {"count": int(count)}:
                    return count
                case {"tokens": list(tokens)}:
                    return len(tokens)
        return None

    async def tokens_before(self, marker: str, body: bytes) -> list[int]:
        """Return the tokens of a llama-server's prompt up to the marker, if it has the marker."""
        text, found, _ = (await self._rendered(_template_inputs(body))).partition(marker)
        if found:
            match await self._tokenised(text):
                case {"tokens": list(tokens)}:
                    return tokens
        return []

    async def ask(
        self,
        path: str,
        body: Json | None = None,
        *,
        base: str | None = None,
        seconds: float = _TIMEOUT,
    ) -> Any:
        """Return the JSON at a path, or None if this kind of server has no such thing."""
        async with self._http.request(
            "GET" if body is None else "POST",
            (base or self._root) + path,
            data=None if body is None else io.BytesIO(orjson.dumps(body)),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=seconds),
            allow_redirects=False,
        ) as response:
            if response.status in (429, 502, 503, 504):  # Busy, or still loading its weights.
                response.raise_for_status()
            return json_or_none(await response.read()) if response.status == 200 else None

    async def _llama_properties(self) -> Any:
        match properties := await self.ask("/props"):
            case {"role": "router"}:
                # It runs a server for each of its models, and loads the one that is asked about.
                self._routing = {"model": self.model}
                path = f"/props?model={quote(self.model, safe='')}"
                return await self.ask(path, seconds=LOAD_TIMEOUT)
        return properties

    async def _tokenised(self, text: str) -> Any:
        return await self.ask("/tokenize", {"content": text, "add_special": True} | self._routing)

    async def _rendered(self, fields: Json) -> str:
        match await self.ask("/apply-template", fields | self._routing):
            case {"prompt": str(prompt)}:
                return prompt
        return ""

    async def _learn_thinking(self, traits: Traits) -> None:
        """Compare what the template makes of one message by default, and with each switch."""
        usual = await self._render_sample(traits.server, think=None)
        on = await self._render_sample(traits.server, think=True)
        off = await self._render_sample(traits.server, think=False)
        traits.can_think = on != off
        traits.thinks_by_default = not (traits.can_think and usual == off)
        traits.template_opens_thinking = on.rstrip().endswith("<think>")

    async def _render_sample(self, server: str, *, think: bool | None) -> str:
        """Return a short prompt as the server renders it: as text if possible, else as tokens."""
        fields = {} if think is None else {"chat_template_kwargs": {"enable_thinking": think}}
        if server == "llama":
            return await self._rendered(_SAMPLE | fields)
        asked = _SAMPLE | fields | {"model": self.model, "return_token_strs": True}
        match await self.ask("/tokenize", asked):
            case {"token_strs": list(pieces)}:
                return "".join(map(str, pieces)).replace("Ċ", "\n")  # Byte-level BPE's newline.
            case {"tokens": list(tokens)}:
                return str(tokens)
        return ""


def _template_inputs(body: bytes) -> Json:
    wanted = ("model", "messages", "tools", "chat_template_kwargs")
    return {key: value for key, value in orjson.loads(body).items() if key in wanted}


def _of_llama(props: Any) -> Traits | None:
    marks = ("default_generation_settings", "chat_template_caps")
    if not isinstance(props, dict) or props.keys().isdisjoint(marks):
        return None
    window = _field(props, "default_generation_settings", "n_ctx")
    slots, template = props.get("total_slots"), str(props.get("chat_template"))
    return Traits(
        "llama",
        window if isinstance(window, int) and window > 0 else None,
        slots=slots if isinstance(slots, int) and slots > 0 else None,
        template_has_tools=all(
            _field(props, "chat_template_caps", ability) is not False
            for ability in ("supports_tools", "supports_tool_calls")
        ),
        template_is_smollm3=SYSTEM_OVERRIDE in template,
        template_alternates="roles must alternate" in template,
        template_keeps_reasoning=bool(
            _field(props, "chat_template_caps", "supports_preserve_reasoning")
        ),
        sees_images=_field(props, "modalities", "vision") is not False,
    )


def _field(props: Json, table: str, name: str) -> Any:
    return props[table].get(name) if isinstance(props.get(table), dict) else None


def entry_in(listing: Any, model: str) -> Json:
    """Return the model's entry in the reply to `/v1/models` or to Ollama's `/api/ps`, if any."""
    match listing:
        case {"data": [dict(only)]}:  # SGLang and llama-server serve one model under any name.
            return only
        case {"data": list(listed)} | {"models": list(listed)}:
            names = (model, f"{model}:latest")
            entries = (entry for entry in listed if isinstance(entry, dict))
            return next((e for e in entries if e.get("id", e.get("name")) in names), {})
    return {}


def window_in(listing: Any, model: str) -> int | None:
    entry = entry_in(listing, model)
    window = entry.get("max_model_len") or entry.get("context_length")
    return window if isinstance(window, int) else None
