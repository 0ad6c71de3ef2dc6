"""The tables that say which models there are, how each is run, and what may be spent."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from freehold.needs import CHAT, Capability, Latency
from freehold.settings.forms import about
from freehold.settings.values import MEMBERS, Location, Secret, Table, Url

#: The profile of a home whose settings name no model.
EMBEDDED = "embedded"
#: The settings cannot give these names to artifacts of their own.
RESERVED_ARTIFACTS = ("default", "small", "tiny")
BUILT_IN_ARTIFACTS = (*RESERVED_ARTIFACTS, "smollm3")

#: These engine options keep people's cached prefixes apart, so a profile cannot change them.
_OWN_FLAGS = {
    *("host", "port", "api-key", "api-key-file", "model", "model-path", "served-model-name"),
    *("parallel", "ctx-size", "context-length", "model-draft", "spec-draft-model"),
    *("slot-save-path", "cache-ram", "kv-unified", "config"),
}

ApiName = Literal["openai", "anthropic", "ollama", "responses"]
#: The API of these hosts, where the settings name none. Any other is taken to speak "openai".
_HOST_APIS: dict[str | None, ApiName] = {
    "api.anthropic.com": "anthropic",
    "api.openai.com": "responses",
}
Mode = Literal["desktop", "compute", "studio"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Window = Annotated[int, Field(ge=1024)]
Dollars = Annotated[float, Field(ge=0, le=1e9)]


class Price(Table):
    """A model's prices, in dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None


#: For a model that turns out to run in the cloud, and whose price nobody has given. It is on the
#: high side, so that the caps stop a run too early and not too late.
ASSUMED_PRICE = Price(input=3, output=15)


class Sampling(Table):
    """How a model samples. What is left out comes from a built-in model's card, or the server."""

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0, le=1 << 20)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None


class Tuning(Sampling):
    """How a model is prompted and sampled. An admin can also set these on the page."""

    #: A small model gets a short prompt, few tools and step-by-step guidance.
    size: Literal["auto", "small", "large"] = "auto"
    thinking: Literal["auto", "off", "on"] = "auto"
    #: The most tokens of thinking in one reply, where the server can enforce that.
    thinking_budget: Annotated[int, Field(ge=1, le=1 << 20)] | None = None


class Offer(Tuning):
    """What routing knows of a model, whoever runs it."""

    capabilities: list[Capability] = [CHAT]
    #: A `background` model is too slow to be chosen for someone who waits.
    latency: Latency = "interactive"
    context: Window | None = None
    max_output: PositiveInt | None = None
    #: How many requests the model takes at once.
    parallel: PositiveInt | None = None


class ModelSettings(Offer):
    url: Url
    api: ApiName = Field(
        default_factory=lambda given: _HOST_APIS.get(urlsplit(given["url"]).hostname, "openai")
    )
    model: str | None = None
    api_key: Secret | None = None
    location: Location = "local"
    groups: list[str] = Field(
        default_factory=lambda given: [MEMBERS] if given.get("location") == "local" else []
    )
    price: Price | None = None
    tool_calls: Literal["auto", "native", "prompted"] = "auto"
    replay_reasoning: bool | None = None
    opens_thinking: bool = False
    first_token_timeout: PositiveFloat = 900
    stall_timeout: PositiveFloat = 180

    @model_validator(mode="after")
    def _check_location_and_price(self) -> Self:
        self.require_location(self.url)
        if self.location == "cloud" and self.price is None:
            raise ValueError('price is required where location is "cloud"')
        return self


class ArtifactSettings(Table):
    """A model's weights, which are one file or a whole checkpoint."""

    repository: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")] | None = None
    file: Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")] | None = None
    revision: str = "main"
    path: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.repository) == bool(self.path) or (self.file and self.path):
            raise ValueError("give either repository, with file for a GGUF, or path")
        return self


class ProfileSettings(Offer):
    #: The weights to run. By default they are the built-in ones that this home has chosen.
    artifact: str | None = None
    engine: Literal["auto", "embedded", "llama-server", "sglang"] = "auto"
    program: str | None = None
    groups: list[str] = [MEMBERS]
    cache: Literal["f16", "q8_0", "q4_0", "fp8_e4m3"] | None = None
    #: A number selects that one GPU.
    gpu: bool | NonNegativeInt = True
    speculation: Literal["none", "ngram", "draft", "mtp"] | None = None
    draft: str | None = None
    threads: PositiveInt | None = None
    memory_mib: PositiveInt | None = None
    token_map: str | None = None
    flags: dict[Annotated[str, Field(pattern="^[a-z][a-z0-9-]*$")], str | bool | int | float] = {}

    @model_validator(mode="after")
    def _check_engine_options(self) -> Self:
        sglang = self.engine == "sglang"
        if bool(self.draft) != (self.speculation == "draft"):
            raise ValueError('draft goes with speculation = "draft"')
        if self.token_map and not (sglang and self.speculation == "mtp"):
            raise ValueError('token_map goes with sglang and speculation = "mtp"')
        if self.flags and self.engine in ("auto", "embedded"):
            raise ValueError("flags go with the engines llama-server and sglang")
        if taken := sorted(self.flags.keys() & _OWN_FLAGS):
            raise ValueError(f"flags: Freehold sets {', '.join(taken)} itself")
        if sglang and self.gpu is False:
            raise ValueError("sglang needs a GPU")
        if sglang and self.artifact in (None, *RESERVED_ARTIFACTS):
            raise ValueError("sglang needs an artifact of your own")
        if sglang and self.speculation == "ngram":
            raise ValueError('sglang has no recipe for speculation = "ngram"')
        if self.cache in (("q8_0", "q4_0") if sglang else ("fp8_e4m3",)):
            raise ValueError(f"this engine has no cache format {self.cache}")
        return self


class EngineSettings(Table):
    memory_mib: PositiveInt | None = None
    idle_minutes: PositiveFloat = 30
    memory_cache_mib: NonNegativeInt | None = None
    disk_cache_mib: NonNegativeInt = 8192


class ModeSettings(Table):
    #: These are patterns of names, which may hold `*`.
    profiles: list[str] = ["*"]
    #: How many requests all the models on this machine take at once.
    concurrency: PositiveInt | None = None
    background: bool = True


MODES: dict[Mode, ModeSettings] = {
    "desktop": ModeSettings(concurrency=1, background=False),
    "compute": ModeSettings(),
    "studio": ModeSettings(profiles=[], concurrency=1, background=False),
}


class CloudSettings(Table):
    escalate_to: Annotated[
        list[str],
        about(
            "Models to ask for help", "Cloud models, in the order to try them.", choices="models"
        ),
    ] = []
    task_dollars: Annotated[
        Dollars, about("Dollars for one job", "A task or a request, with its subagents.")
    ] = 5
    agent_dollars: Annotated[
        Dollars, about("Dollars a day for one agent", "For all who use it.")
    ] = 10
    day_dollars: Annotated[Dollars, about("Dollars a day in all", "For everyone together.")] = 30
    person_dollars: Annotated[
        Dollars | None, about("Dollars a day for one person", "Empty sets no limit of its own.")
    ] = None
    person_tokens: Annotated[
        NonNegativeInt | None, about("Tokens a day for one person", "Empty sets no limit.")
    ] = None
