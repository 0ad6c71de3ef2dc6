"""The tables that say which models there are, how each is run, and what may be spent."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from freehold.needs import CHAT, Capability, Latency
from freehold.settings.page import FileOnly, HostPath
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
_HOST_APIS = {"api.anthropic.com": "anthropic", "api.openai.com": "responses"}
Mode = Literal["desktop", "compute", "studio"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Window = Annotated[int, Field(ge=1024)]
Dollars = Annotated[float, Field(ge=0, le=1e9)]
Repository = Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
HubFile = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]
BuiltIn = Literal["default", "small", "smollm3", "tiny"]

ADVANCED: dict[str, Any] = {"advanced": True}
GROUPS: dict[str, Any] = {"choices": "groups"}


def _advanced(default: Any, title: str, description: str) -> Any:
    return Field(default, title=title, description=description, json_schema_extra=ADVANCED)


class Price(Table):
    """A model's prices, in dollars for a million tokens."""

    input: Dollars = Field(title="Input price", description="Dollars per million tokens.")
    output: Dollars = Field(title="Output price", description="Dollars per million tokens.")
    cached: Dollars | None = Field(
        default=None, title="Price of cached input", description="Only if it is lower."
    )


#: For a model that turns out to run in the cloud, and whose price nobody has given. It is on the
#: high side, so that the caps stop a run too early and not too late.
ASSUMED_PRICE = Price(input=3, output=15)


class Sampling(Table):
    """How a model samples. What is left out comes from a built-in model's card, or the server."""

    temperature: Annotated[float, Field(ge=0, le=2)] | None = _advanced(
        None, "Temperature", "From 0 to 2. A higher one gives more varied answers."
    )
    top_p: Annotated[float, Field(gt=0, le=1)] | None = _advanced(
        None, "Top p", "Only the likeliest tokens, up to this share, are considered."
    )
    top_k: Annotated[int, Field(ge=0, le=1 << 20)] | None = _advanced(
        None, "Top k", "Only this many of the likeliest tokens are considered."
    )
    min_p: Annotated[float, Field(ge=0, le=1)] | None = _advanced(
        None, "Min p", "A token must be at least this likely, relative to the likeliest."
    )
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = _advanced(
        None, "Presence penalty", "From -2 to 2. A higher one discourages repeating."
    )


class Tuning(Sampling):
    """How a model is prompted and sampled. An admin can also set these on the page."""

    size: Literal["auto", "small", "large"] = _advanced(
        "auto", "Size", "A small model gets a short prompt, few tools and more guidance."
    )
    thinking: Literal["auto", "off", "on"] = _advanced(
        "auto", "Thinking", "Whether it thinks before it answers. A chat can still switch it."
    )
    thinking_budget: Annotated[int, Field(ge=1, le=1 << 20)] | None = _advanced(
        None, "Thinking budget", "The most tokens of thinking in a reply, if the server heeds it."
    )


class Adjustment(Tuning):
    """What an admin has set for one model on the Models page, in place of its settings."""

    price: Price | None = Field(
        default=None, title="Price", description="What the spending limits count."
    )
    hidden: bool | None = Field(
        default=None, title="Hidden", description="Whether a server's model is left out."
    )
    groups: list[str] | None = Field(
        default=None,
        title="Groups",
        description="Who may use a server's model, in place of the server's groups.",
        json_schema_extra=GROUPS,
    )
    context: Window | None = _advanced(None, "Window", "In tokens, for a server's model.")


class ChosenModel(Table):
    name: str = Field(title="Model", description="The model that new chats use.")
    instead_of: str | None = _advanced(
        None, "In place of", "The default_model at that time. The choice lapses when that changes."
    )


class Offer(Tuning):
    """What routing knows of a model, whoever runs it."""

    capabilities: list[Capability] = _advanced(
        [CHAT], "Capabilities", "The kinds of work that it is for, as agents name them."
    )
    latency: Latency = _advanced(
        "interactive", "Speed", "A background model is too slow for someone who waits."
    )
    context: Window | None = Field(
        default=None, title="Window", description="How many tokens it reads at once."
    )
    max_output: PositiveInt | None = _advanced(None, "Longest reply", "In tokens.")
    parallel: PositiveInt | None = _advanced(
        None, "Requests at once", "Further requests wait for their turn."
    )


class ModelSettings(Offer):
    url: Url = Field(title="Address", description="Its server's address, usually ending in /v1.")
    api: ApiName = Field(
        default_factory=lambda given: _HOST_APIS.get(urlsplit(given["url"]).hostname, "openai"),
        title="Protocol",
        description="By default it goes by the host.",
    )
    model: str | None = Field(
        default=None, title="Model id", description="What its server calls it, if not by this name."
    )
    api_key: Secret | None = Field(
        default=None, title="API key", description="If the server needs one."
    )
    location: Location = Field(
        default="local",
        title="Where it runs",
        description="Local means on your own machines. Local-only data never goes to the cloud.",
    )
    groups: list[str] = Field(
        default_factory=lambda given: [MEMBERS] if given.get("location") == "local" else [],
        title="Groups",
        description="Who may use it.",
        json_schema_extra=GROUPS,
    )
    price: Price | None = Field(
        default=None,
        title="Price",
        description="The spending limits count it.",
        json_schema_extra={"shown_if": {"location": ["cloud"]}},
    )
    tool_calls: Literal["auto", "native", "prompted"] = _advanced(
        "auto", "Tool calls", "Choose prompted if the model's template leaves tools out."
    )
    replay_reasoning: bool | None = _advanced(
        None, "Send reasoning back", "Whether it is shown its earlier reasoning."
    )
    opens_thinking: bool = _advanced(
        False, "Replies begin with thinking", "For a server that does not mark where that begins."
    )
    first_token_timeout: PositiveFloat = _advanced(
        900, "Wait for a reply", "The seconds to wait for a reply to begin."
    )
    stall_timeout: PositiveFloat = _advanced(
        180, "Wait within a reply", "The seconds of silence that are allowed in a reply."
    )

    @model_validator(mode="after")
    def _check_location_and_price(self) -> Self:
        self.require_location(self.url)
        if self.location == "cloud" and self.price is None:
            raise ValueError('price is required where location is "cloud"')
        return self


class ArtifactSettings(Table):
    """A model's weights, which are one file or a whole checkpoint."""

    repository: Repository | None = Field(
        default=None,
        title="Repository",
        description="On the model hub, such as unsloth/Qwen3.5-9B-GGUF.",
    )
    file: HubFile | None = Field(
        default=None,
        title="File",
        description="A GGUF in the repository, or the first part of one.",
    )
    projector: HubFile | None = _advanced(
        None, "Vision projector", "The file in the repository that lets the model see images."
    )
    revision: str = _advanced("main", "Revision", "A branch, tag or commit of the repository.")
    path: HostPath | None = Field(
        default=None,
        title="Path",
        description="In place of a repository: weights on Freehold's machine.",
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.repository) == bool(self.path) or (
            (self.file or self.projector) and self.path
        ):
            raise ValueError("give either repository, with file for a GGUF, or path")
        return self


class ProfileSettings(Offer):
    artifact: str | None = Field(
        default=None,
        title="Weights",
        description="The name of the weights to run. By default they are the built-in ones.",
    )
    engine: Literal["auto", "embedded", "llama-server", "sglang"] = _advanced(
        "auto", "Engine", "By default it is llama-server if that finds a GPU, or else the embedded."
    )
    program: FileOnly[str | None] = None
    groups: list[str] = Field(
        default=[MEMBERS], title="Groups", description="Who may use it.", json_schema_extra=GROUPS
    )
    cache: Literal["f16", "q8_0", "q4_0", "fp8_e4m3"] | None = _advanced(
        None, "Cache format", "A smaller one saves memory."
    )
    gpu: bool | NonNegativeInt = _advanced(
        True, "GPU", "Whether it may use the GPUs, or the number of the one to use."
    )
    speculation: Literal["none", "ngram", "draft", "mtp"] | None = _advanced(
        None, "Speculation", "How it guesses tokens ahead, which can make it faster."
    )
    draft: str | None = _advanced(
        None, "Draft weights", "The smaller weights that do the guessing."
    )
    threads: PositiveInt | None = _advanced(None, "Threads", "By default there is one per core.")
    memory_mib: PositiveInt | None = _advanced(
        None, "Memory", "The MiB that it counts for. By default that is measured."
    )
    #: SGLang loads this with PyTorch, which can run code that the file holds.
    token_map: FileOnly[str | None] = None
    flags: FileOnly[
        dict[Annotated[str, Field(pattern="^[a-z][a-z0-9-]*$")], str | bool | int | float]
    ] = {}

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


#: The profile of a home whose file names no model. Unlike any other, nobody has asked for it.
BUILT_IN_PROFILE = ProfileSettings()


class EngineSettings(Table):
    memory_mib: PositiveInt | None = Field(
        default=None,
        title="Memory for models",
        description="The MiB that loaded models share. By default it is 80% of the machine's.",
    )
    idle_minutes: PositiveFloat = Field(
        default=30,
        title="Minutes until an idle model stops",
        description="The default model stays loaded unless you set this.",
    )
    memory_cache_mib: NonNegativeInt | None = _advanced(
        None, "Memory for cached chats", "In MiB. By default it is an eighth, and at most 4096."
    )
    disk_cache_mib: NonNegativeInt = _advanced(8192, "Disk for cached chats", "In MiB.")


class ModeSettings(Table):
    profiles: list[str] = Field(
        default=["*"],
        title="Models that may be loaded",
        description="The names of profiles. A * stands for any text.",
    )
    concurrency: PositiveInt | None = Field(
        default=None,
        title="Requests at once",
        description="For all the models on this machine together.",
    )
    background: bool = Field(
        default=True, title="Background work runs", description="Otherwise it waits."
    )


MODES: dict[Mode, ModeSettings] = {
    "desktop": ModeSettings(concurrency=1, background=False),
    "compute": ModeSettings(),
    "studio": ModeSettings(profiles=[], concurrency=1, background=False),
}


class CloudSettings(Table):
    #: The cloud models to try, in order. With none, no run escalates.
    escalate_to: list[str] = []
    task_dollars: Dollars = 5
    agent_dollars: Dollars = 10
    day_dollars: Dollars = 30
    person_dollars: Dollars | None = None
    person_tokens: NonNegativeInt | None = None
