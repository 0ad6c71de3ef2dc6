"""One model on one server: learn what the server can do, build requests for it, and send them."""

import asyncio
import math
import time
from contextlib import nullcontext, suppress
from dataclasses import replace

import aiohttp

from freehold.errors import ModelError
from freehold.ledger.events import Dialect, Json, ModelReplied, Spent
from freehold.models import transport, tuning
from freehold.models.apis.api import Api
from freehold.models.apis.ollama import traits as ollama_traits
from freehold.models.apis.ollama.chat import grammar_to_steer_by
from freehold.models.apis.ollama.steering import Steering
from freehold.models.apis.probe import Probe, Traits
from freehold.models.apis.prompted import plain_text
from freehold.models.apis.refusals import NoImages, Overflow
from freehold.models.apis.request import Request, has_images
from freehold.models.apis.stream import Listener, NullListener, ReplyParser
from freehold.models.apis.table import APIS
from freehold.models.local.prefixes.opening import Opening, Thread
from freehold.models.local.prefixes.slots import Slots
from freehold.models.location import Locator
from freehold.models.tokens import Budget
from freehold.settings.models import ModelSettings

_TRAITS_SECONDS = 300
_START_LENGTH = 200
_PING_SECONDS = 120
#: OpenRouter refuses a lower limit.
_PING_TOKENS = 16
#: The limit on a reply where one is needed and the model's window is not known.
_FALLBACK_OUTPUT = 4096
#: Ollama drops a model and its cache after five idle minutes. This is asked for where that hurts.
_KEEP_LOADED = "24h"
#: OpenAI has these options only on chat completions.
_CHAT_OPTIONS = ("stop", "seed", "presence_penalty", "frequency_penalty", "logit_bias")


class Endpoint:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        name: str,
        settings: ModelSettings,
        key: str | None,
        reusing: aiohttp.ClientSession | None = None,
        locator: Locator | None = None,
    ) -> None:
        """With a `locator`, a request is sent only if the model runs where `settings` say."""
        self.name = name
        self.settings = settings
        self.traits = Traits()
        #: The slots, the card and the device are known only of an engine that Freehold starts.
        self.slots: Slots | None = None
        self.card = tuning.Card()
        self.on_cpu = False
        self.was_probed = False
        #: How the latest request began, and when it ended. Until it has, that time is infinite.
        self.latest_start, self.idle_since = "", math.inf
        self._http, self._reusing = http, reusing or http
        self._key, self._locator = key, locator
        self._headers = {"Content-Type": "application/json"} | self._api.headers(key)
        self.probe = Probe(http, settings.url, self._headers, settings.model or name)
        self._probing = asyncio.Lock()
        self._probe_after = 0.0
        # What the server's replies have shown, which outranks what it says of itself.
        self._seen_window: int | None = None
        self._refused_images = self._seen_reasoning = False

    async def connect(self) -> "Endpoint":
        """Learn the server's traits, unless that was done lately. It may have been restarted."""
        async with self._probing:
            # If it cannot be asked, the request itself will find out why.
            try:
                if time.monotonic() >= self._probe_after:
                    is_local = self.settings.location == "local"
                    traits = await APIS[self.settings.api].traits(self.probe, local=is_local)
                    if traits.server == "ollama":
                        traits = await ollama_traits.learn(self.probe, self.settings, self.traits)
                    if traits.server == "other" and self.traits.server != "other":
                        traits = self.traits  # A passing fault is likelier than a new server.
                    if traits.window != self.traits.window:
                        self._seen_window = None
                    self.traits, self._probe_after = traits, time.monotonic() + _TRAITS_SECONDS
                    self.was_probed = True
            except TimeoutError:
                self._probe_after = time.monotonic() + 5  # Other callers need not wait as well.
            except aiohttp.ClientError:
                pass
        return self

    @property
    def _api(self) -> Api:
        return APIS["ollama" if self.traits.is_native else self.settings.api]

    @property
    def budget(self) -> Budget | None:
        known = filter(None, (self.settings.context, self.traits.window, self._seen_window))
        window = min(known, default=None)
        if window is None:
            return None
        budget = Budget.of(window, self.settings.max_output)
        return replace(budget, output=min(budget.output, self.traits.max_output or budget.output))

    @property
    def is_small(self) -> bool:
        if self.settings.size != "auto":
            return self.settings.size == "small"
        parameters = self.traits.parameters or tuning.SMALL_PARAMETERS
        return self.on_cpu or parameters < tuning.SMALL_PARAMETERS

    def wants_thinking(self, switch: bool | None, *, after_failure: bool) -> bool:
        """Return whether the model should think. `switch` is the chat's choice, if it made one."""
        if switch is not None:
            return switch
        if self.settings.thinking != "auto":
            return self.settings.thinking == "on"
        if self.is_small:
            # On a CPU, thinking takes longer than several more tries without it.
            on_cpu = self.on_cpu or self.traits.on_cpu
            return after_failure and self.traits.can_think and not on_cpu
        return self.traits.thinks_by_default

    async def rereads_slowly(self) -> bool:
        """Return whether the server caches one prompt, and is on a CPU. This may load the model."""
        traits = self.traits
        if traits.caches_one_prompt and traits.on_cpu is None:
            with suppress(aiohttp.ClientError, TimeoutError):
                traits.on_cpu = await ollama_traits.runs_on_cpu(self.probe, traits.window)
        return traits.caches_one_prompt and bool(traits.on_cpu)

    @property
    def dialect(self) -> Dialect:
        return self._dialect_in(self._api)

    def _dialect_in(self, api: Api) -> Dialect:
        images = self.traits.sees_images and not self._refused_images
        return api.dialect(
            self.settings, self.probe.model, self.traits, small=self.is_small, images=images
        )

    def limit_window(self, window: int) -> None:
        self._seen_window = min(window, self._seen_window or window)

    def request(
        self,
        messages: list[Json],
        tools: list[Json],
        options: Json,
        owner: str,
        *,
        think: bool = True,
    ) -> Request:
        fixed: Json = {"model": self.probe.model}
        if limit := self.settings.max_output:
            fixed["max_tokens"] = min(limit, options.get("max_tokens") or limit)
        elif self.settings.location == "cloud" or self._api.needs_max_tokens:
            # With no limit on the reply there is none on its cost.
            usual = self.budget.output if self.budget else _FALLBACK_OUTPUT
            fixed["max_tokens"] = options.get("max_tokens") or usual
        settings, traits, small = self.settings, self.traits, self.is_small
        fixed |= tuning.thinking_switch(settings, traits, think=think, small=small)
        if traits.is_native and settings.location == "local":
            fixed |= {"num_ctx": traits.window, "own_stop": traits.stop_words}
            if small and traits.on_cpu and traits.can_be_steered:
                fixed["keep_alive"] = _KEEP_LOADED
        if self.traits.server == "sglang":
            fixed["return_cached_tokens_details"] = True
        if self.traits.server in ("vllm", "sglang"):
            fixed["cache_salt"] = owner  # A shared cache tells one person what another asked.
        usual_options = tuning.sampling(settings, self.card, think=think)
        if think:
            usual_options |= tuning.thinking_budget(
                settings, traits, small=small, on_cpu=self.on_cpu
            )
        api = self._api
        is_presumed = settings.api == "responses" and "api" not in settings.model_fields_set
        if is_presumed and not tools and any(map(options.get, _CHAT_OPTIONS)):
            api = APIS["openai"]
        return Request(messages, tools, usual_options | options | fixed, self._dialect_in(api))

    async def warm(self, opening: Opening) -> None:
        """Have the server read a fixed prompt ahead of time. A failure only costs time later."""
        if self.slots:
            await self.slots.warm(opening)
        elif self.is_small and self.traits.server in ("llama", "ollama"):
            one_token = opening.request.options | {"max_tokens": 1}
            with suppress(ModelError):
                await self.reply(replace(opening.request, options=one_token), NullListener(), None)

    def smallest_request(self) -> Request:
        """Return the cheapest request that every server takes. It holds nobody's data."""
        messages = [{"role": "user", "content": "Say hello."}]
        return self.request(messages, [], {"max_tokens": _PING_TOKENS}, "nobody")

    async def ping(self) -> None:
        """Raise `ModelError` unless the model answers the smallest request."""
        try:
            await asyncio.wait_for(
                self.reply(self.smallest_request(), NullListener(), None), _PING_SECONDS
            )
        except TimeoutError:
            raise ModelError(f"No reply in {_PING_SECONDS} s. Is its server overloaded?") from None

    async def ping_responses_api(self) -> Spent:
        """Send the smallest request through OpenAI's Responses API. Some models have no other."""
        request = self.smallest_request()
        body = {
            "model": request.options["model"],
            "input": [{"type": "message"} | message for message in request.messages],
            "max_output_tokens": request.options["max_tokens"],
            "store": False,
        }
        url, seconds = f"{self.settings.url}/responses", self.settings.first_token_timeout
        try:
            reply = await transport.post(self._http, url, self._headers, body, seconds)
        except (aiohttp.ClientError, TimeoutError) as cause:
            raise transport.explain(cause, self.settings) from None
        match reply:
            case {"usage": {"input_tokens": int(prompt), "output_tokens": int(output)}}:
                return Spent(prompt_tokens=prompt, output_tokens=output)
        return Spent()

    async def count(self, request: Request) -> int | None:
        if b'"url":"data:' in request.prompt and self.traits.server == "llama":
            return None  # Its tokeniser sees only a marker where the image is.
        return await self.probe.count(self.traits.server, request.body)

    async def reply(
        self, request: Request, listener: Listener, thread: Thread | None
    ) -> ModelReplied:
        """Stream one reply. Cancelling this closes the connection, which stops the server."""
        settings, opens_thinking = self.settings, self._opens_thinking(request)
        api = APIS[request.dialect.api]
        parser = api.parser(listener, self.probe.model, opens_thinking=opens_thinking)
        url, body = api.address(settings.url, request.dialect), request.body
        # llama-server drops some streams on a reused connection.
        http = self._reusing if self.was_probed and self.traits.server != "llama" else self._http

        async def send(body: bytes, parser: ReplyParser) -> None:
            await transport.stream(http, url, self._headers, body, parser, settings)

        self.latest_start = plain_text(request.messages[0].get("content"))[:_START_LENGTH]
        self.idle_since = math.inf
        try:
            async with (
                self._locator.requiring_location(settings.location)
                if self._locator
                else nullcontext(),
                self.slots.holding(thread) if self.slots else nullcontext() as slot,
            ):
                if slot is not None:
                    body = b'{"id_slot":%d,' % slot + body[1:]
                if grammar := grammar_to_steer_by(request):
                    await Steering(request, grammar, parser, send).run()
                else:
                    await send(body, parser)
            self._seen_reasoning |= parser.server_separates_reasoning
            return parser.finish()
        except (ModelError, aiohttp.ClientError, TimeoutError) as cause:
            error = transport.explain(cause, settings, started=parser.progress > 0)
            self._learn_from(error, request)
            message = f"The model {self.name} at {settings.url} {str(error).removesuffix('.')}."
            error.args = (message.replace(self._key, "[key]") if self._key else message,)
            raise error from None
        finally:
            self.idle_since = time.monotonic()

    def _opens_thinking(self, request: Request) -> bool:
        arguments = request.options.get("chat_template_kwargs", {})
        asked = arguments.get("enable_thinking", self.traits.thinks_by_default)
        opens = self.settings.opens_thinking or self.traits.template_opens_thinking
        if request.dialect.template and "response_format" in request.options:
            return False
        return asked and opens and not self._seen_reasoning

    def _learn_from(self, error: ModelError, request: Request) -> None:
        self._probe_after = 0
        # What is learnt here affects everyone, so it must be plausible for the refused request.
        if isinstance(error, NoImages) and any(map(has_images, request.messages)):
            self._refused_images = True
        most = len(request.prompt) + request.options.get("max_tokens", 0)
        if isinstance(error, Overflow) and error.window and error.window < most:
            self.limit_window(error.window)
