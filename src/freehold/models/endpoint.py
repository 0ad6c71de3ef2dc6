"""A model's server, which speaks OpenAI's API or Anthropic's."""

import asyncio
import io
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Protocol
from urllib.parse import urlsplit

import aiohttp
import orjson

from freehold.errors import ModelError
from freehold.ledger.events import Dialect, Json, ModelReplied, Spent, Wording
from freehold.models import tuning
from freehold.models.apis import anthropic
from freehold.models.apis.anthropic_stream import AnthropicParser
from freehold.models.apis.probe import Probe, Traits
from freehold.models.apis.refusals import (
    BrokeOff,
    Failed,
    NoImages,
    Overflow,
    Rejected,
    Stalled,
    TransientError,
    error_in,
    refusal,
)
from freehold.models.apis.request import Request, has_images
from freehold.models.apis.stream import Listener, ReplyParser, Unheard
from freehold.models.budget import Budget
from freehold.models.local.prefixes.opening import Opening
from freehold.settings.models import ModelSettings

_TRAITS_SECONDS = 300
_GREETING_SECONDS = 120
#: OpenRouter refuses a lower limit.
_GREETING_TOKENS = 16
_MAX_RETRY_AFTER = 60
_PAID_OUTPUT = 4096
#: A model with fewer parameters calls tools only after the examples of the plain wording.
_TINY_PARAMETERS = 1e9
#: Many servers close a connection that has been idle for five.
_REUSE_SECONDS = 4
#: These refuse `max_tokens` for their reasoning models.
_OPENAI_PLATFORM = ("api.openai.com", ".openai.azure.com")


def open_session(*, reusing: bool = False) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_REUSE_SECONDS)
        if reusing
        else aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


@dataclass(frozen=True)
class Thread:
    """Whose conversation a request continues."""

    owner: str
    #: Empty for a one-off request, which starts from the opening and of which nothing is kept.
    id: str
    #: It is a chat, so what is cached for it may be kept on disk, and is deleted with it.
    saved: bool
    #: The fixed start of its prompts. A thread with no cached prefix of its own starts from there.
    opening: Opening | None = field(default=None, compare=False)


class Slots(Protocol):
    def holding(self, thread: Thread | None) -> AbstractAsyncContextManager[int | None]: ...

    async def warm(self, opening: Opening) -> None: ...


class Endpoint:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        name: str,
        settings: ModelSettings,
        key: str | None,
        reusing: aiohttp.ClientSession | None = None,
    ) -> None:
        self.name = name
        self.settings = settings
        self.traits = Traits()
        self.slots: Slots | None = None
        #: Entered around each request. It raises if the model does not run where `settings` say.
        self.guard: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
        #: These two are known only of an engine that Freehold starts.
        self.card = tuning.Card()
        self.on_cpu = False
        self.was_probed = False
        self._http, self._reusing = http, reusing or http
        self._key = key
        self._headers = {"Content-Type": "application/json"}
        if settings.api == "anthropic":
            self._headers |= {"anthropic-version": anthropic.VERSION, "x-api-key": key or ""}
        elif key:
            self._headers["Authorization"] = f"Bearer {key}"
        self.probe = Probe(http, settings.url, self._headers, settings.model or name)
        self._probing = asyncio.Lock()
        self._probe_after = 0.0
        # What the server's replies have shown, which outranks what it says of itself.
        self._seen_window: int | None = None
        self._seen_blind = self._seen_reasoning = False

    async def connect(self) -> "Endpoint":
        """Learn the server's traits, and again now and then, as it may be started anew."""
        async with self._probing:
            # If it cannot be asked, the request itself will find out why.
            try:
                if time.monotonic() >= self._probe_after:
                    traits = await (
                        self.probe.traits_of_anthropic()
                        if self.settings.api == "anthropic"
                        else self.probe.traits(local=self.settings.location == "local")
                    )
                    if traits.server == "other" and self.traits.server != "other":
                        traits = self.traits  # More likely a hiccup than another kind of server.
                    if traits.window != self.traits.window:
                        self._seen_window = None
                    self.traits, self._probe_after = traits, time.monotonic() + _TRAITS_SECONDS
                    self.was_probed = True
            except TimeoutError:
                self._probe_after = time.monotonic() + 5  # Those in the queue need not wait too.
            except aiohttp.ClientError:
                pass
        return self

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
        """The chat's switch decides, then the setting. A small model thinks only after failing."""
        if switch is not None:
            return switch
        if self.settings.thinking != "auto":
            return self.settings.thinking == "on"
        if self.is_small:
            # On a CPU, thinking takes longer than several more tries without it.
            return after_failure and self.traits.can_think and not self.on_cpu
        return self.traits.thinks_by_default

    @property
    def dialect(self) -> Dialect:
        settings, traits = self.settings, self.traits
        if settings.api == "anthropic":
            return Dialect(api="anthropic", images=not self._seen_blind)
        host = urlsplit(settings.url).hostname or ""
        mistral = host == "api.mistral.ai" or "stral" in (settings.model or self.name).lower()
        prompted = {"native": False, "prompted": True}.get(
            settings.tool_calls, not traits.template_has_tools
        )
        replay = (
            traits.template_keeps_reasoning
            if settings.replay_reasoning is None
            else settings.replay_reasoning
        )
        reasoning = "reasoning" if traits.server == "ollama" else "reasoning_content"
        return Dialect(
            api="openai-platform" if host.endswith(_OPENAI_PLATFORM) else "openai",
            prompted=prompted,
            grammar=prompted and traits.server == "llama",
            wording=self._wording if prompted else "plain",
            alternates=mistral or traits.template_alternates,
            reasoning_field=reasoning if replay else None,
            images=traits.sees_images and not self._seen_blind,
        )

    @property
    def _wording(self) -> Wording:
        if self.traits.template_is_smollm3:
            return "smollm3"
        is_tiny = (self.traits.parameters or _TINY_PARAMETERS) < _TINY_PARAMETERS
        return "hermes" if self.is_small and not is_tiny else "plain"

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
        fixed: Json = {"model": self.settings.model or self.name}
        if limit := self.settings.max_output:
            fixed["max_tokens"] = min(limit, options.get("max_tokens") or limit)
        elif self.settings.location == "cloud" or self.settings.api == "anthropic":
            # With no limit on the reply there is none on its cost.
            usual = self.budget.output if self.budget else _PAID_OUTPUT
            fixed["max_tokens"] = options.get("max_tokens") or usual
        settings, traits, small = self.settings, self.traits, self.is_small
        fixed |= tuning.thinking_switch(settings, traits, think=think, small=small)
        if self.traits.server == "sglang":
            fixed["return_cached_tokens_details"] = True
        if self.traits.server in ("vllm", "sglang"):
            fixed["cache_salt"] = owner  # A shared cache tells one person what another asked.
        usual_options = tuning.sampling(settings, self.card, think=think)
        if think:
            usual_options |= tuning.thinking_budget(
                settings, traits, small=small, on_cpu=self.on_cpu
            )
        return Request(messages, tools, usual_options | options | fixed, self.dialect)

    async def warm(self, opening: Opening) -> None:
        """Have the server read a fixed prompt ahead of time. A failure only costs time later."""
        if self.slots:
            await self.slots.warm(opening)
        elif self.is_small and self.traits.server in ("llama", "ollama"):
            one_token = opening.request.options | {"max_tokens": 1}
            with suppress(ModelError):
                await self.reply(replace(opening.request, options=one_token), Unheard(), None)

    def greeting(self) -> Request:
        """The cheapest request that every server takes. It holds nothing of anyone's."""
        messages = [{"role": "user", "content": "Say hello."}]
        return self.request(messages, [], {"max_tokens": _GREETING_TOKENS}, "nobody")

    async def greet(self) -> None:
        """Prove that the model answers."""
        try:
            await asyncio.wait_for(self.reply(self.greeting(), Unheard(), None), _GREETING_SECONDS)
        except TimeoutError:
            raise ModelError(
                f"No reply in {_GREETING_SECONDS} s. Is its server overloaded?"
            ) from None

    async def greet_by_responses(self) -> Spent:
        """Send the greeting through OpenAI's Responses API, which is all that some models have."""
        greeting = self.greeting()
        body = {
            "model": greeting.options["model"],
            "input": [{"type": "message"} | message for message in greeting.messages],
            "max_output_tokens": greeting.options["max_tokens"],
            "store": False,
        }
        url = f"{self.settings.url}/responses"
        try:
            async with (
                asyncio.timeout(self.settings.first_token_timeout),
                self._http.post(
                    url, json=body, headers=self._headers, allow_redirects=False
                ) as reply,
            ):
                if reply.status != 200:
                    raise await _refusal(reply)
                said = await _beginning_of(reply)
        except (aiohttp.ClientError, TimeoutError) as cause:
            raise self.explain(cause, started=False) from None
        with suppress(orjson.JSONDecodeError):
            match orjson.loads(said):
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
        parser = ReplyParser(listener, thinking=self._opens_thinking(request))
        if request.dialect.api == "anthropic":
            parser = AnthropicParser(listener, request.options["model"])
        try:
            holding = self.slots.holding(thread) if self.slots else nullcontext()
            async with self.guard(), holding as slot:
                named = b"" if slot is None else b'"id_slot":%d,' % slot
                await self._stream(
                    b"{" + named + request.body[1:] if named else request.body, parser
                )
            self._seen_reasoning |= parser.server_separates_reasoning
            return parser.finish()
        except (ModelError, aiohttp.ClientError, TimeoutError) as cause:
            error = self.explain(cause, started=parser.progress > 0)
            self._learn_from(error, request)
            message = (
                f"The model {self.name} at {self.settings.url} {str(error).removesuffix('.')}."
            )
            error.args = (message.replace(self._key, "[key]") if self._key else message,)
            raise error from None

    def _opens_thinking(self, request: Request) -> bool:
        arguments = request.options.get("chat_template_kwargs", {})
        asked = arguments.get("enable_thinking", self.traits.thinks_by_default)
        opens = self.settings.opens_thinking or self.traits.template_opens_thinking
        return asked and opens and not self._seen_reasoning

    def _learn_from(self, error: ModelError, request: Request) -> None:
        self._probe_after = 0
        # What is learnt binds everyone, so it must fit the request that was refused.
        self._seen_blind |= isinstance(error, NoImages) and any(map(has_images, request.messages))
        most = len(request.prompt) + request.options.get("max_tokens", 0)
        if isinstance(error, Overflow) and error.window and error.window < most:
            self.limit_window(error.window)

    async def _stream(self, body: bytes, parser: ReplyParser) -> None:
        path = "messages" if self.settings.api == "anthropic" else "chat/completions"
        url, loop = f"{self.settings.url}/{path}", asyncio.get_running_loop()
        # llama-server drops some streams on a reused connection.
        http = self._reusing if self.was_probed and self.traits.server != "llama" else self._http
        slack = self.settings.stall_timeout / 100
        async with (
            asyncio.timeout(self.settings.first_token_timeout) as deadline,
            # A redirect would take the prompt to a host that the operator never configured.
            http.post(
                url, data=io.BytesIO(body), headers=self._headers, allow_redirects=False
            ) as response,
        ):
            if response.status != 200 or response.content_type != "text/event-stream":
                raise await _refusal(response)
            async for data in response.content.iter_any():
                before = parser.progress
                parser.feed(data)
                due = loop.time() + self.settings.stall_timeout
                # A new timer for each chunk would cost more than reading it.
                if parser.progress > before and not due <= (deadline.when() or 0) <= due + slack:
                    deadline.reschedule(due + slack)

    def explain(self, error: Exception, *, started: bool) -> ModelError:
        """Say what a failed request means. With `started`, some of the reply had arrived."""
        match error:
            case Failed() | Rejected():
                return error
            case ModelError():
                return Failed(str(error))
            case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
                # Waiting mends neither a wrong certificate nor https on a port that speaks http.
                unsent = (
                    Failed(f"cannot be reached ({error}). Check its url and its certificate")
                    if isinstance(error, aiohttp.ClientSSLError)
                    else TransientError(
                        "cannot be reached. Check its url, and that its server is running"
                    )
                )
                unsent.was_free = True
                return unsent
            case TimeoutError() if started:
                seconds = self.settings.stall_timeout
                return Stalled(f"sent nothing more for {seconds:g} s (stall_timeout)")
            case TimeoutError():
                seconds = self.settings.first_token_timeout
                return Stalled(f"sent no first token within {seconds:g} s (first_token_timeout)")
            case aiohttp.InvalidURL() | aiohttp.ClientResponseError():
                return Failed("does not answer in HTTP. Check its url")
        return BrokeOff("closed the connection before the reply was complete")


async def _beginning_of(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(1 << 16)
    except asyncio.IncompleteReadError as short:
        return short.partial


async def _refusal(response: aiohttp.ClientResponse) -> ModelError:
    return refusal_of(response, await _beginning_of(response))


def retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds for which a server asks to be left alone, up to a minute."""
    with suppress(ValueError):
        seconds = float(headers.get("Retry-After-Ms", 0)) / 1000
        return max(0, min(seconds or float(headers.get("Retry-After", 0)), _MAX_RETRY_AFTER))
    return 0


def refusal_of(response: aiohttp.ClientResponse, body: bytes) -> ModelError:
    """Say what it means that a model's server answered with this, and not with a stream."""
    said = None
    with suppress(orjson.JSONDecodeError):
        said = error_in(orjson.loads(body))
    if response.status == 200 and not said:
        return ModelError(f"answered with {response.content_type}, not a stream. Check its url")
    said = said or " ".join(body[:300].decode(errors="replace").split()) or response.reason
    error = refusal(f"answered {response.status}", said, response.status)
    match response.headers.get("X-Should-Retry"):
        case "true" if not isinstance(error, TransientError):
            error = BrokeOff(str(error))
        case "false" if isinstance(error, TransientError):
            error = Failed(str(error))
    if isinstance(error, TransientError):
        error.retry_after = retry_after(response.headers)
    # A gateway that gave up waiting does not know what the model behind it went on to do.
    error.was_free = response.status not in (200, 502, 504, 524)
    return error
