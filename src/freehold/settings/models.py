"""The tables that say which models there are, how each is run, and what may be spent."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from freehold.errors import FieldError
from freehold.needs import CHAT, Capability, Latency
from freehold.settings.forms import about, advanced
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
_HOST_APIS: dict[str | None, ApiName] = {
    "api.anthropic.com": "anthropic",
    "api.openai.com": "responses",
}
Mode = Literal["desktop", "compute", "studio"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Window = Annotated[int, Field(ge=1024)]
Dollars = Annotated[float, Field(ge=0, le=1e9)]
Repository = Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
HubFile = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]
BuiltIn = Literal["default", "small", "smollm3", "tiny"]


class Price(Table):
    """A model's prices, in dollars for a million tokens."""

    input: Annotated[Dollars, about("Input price", "Dollars per million tokens.")]
    output: Annotated[Dollars, about("Output price", "Dollars per million tokens.")]
    cached: Annotated[Dollars | None, about("Price of cached input", "Only if it is lower.")] = None


#: For a model that turns out to run in the cloud, and whose price nobody has given. It is on the
#: high side, so that the caps stop a run too early and not too late.
ASSUMED_PRICE = Price(input=3, output=15)


class Sampling(Table):
    """How a model samples. What is left out comes from a built-in model's card, or the server."""

    temperature: Annotated[
        Annotated[float, Field(ge=0, le=2)] | None,
        advanced("Temperature", "From 0 to 2. A higher one gives more varied answers."),
    ] = None
    top_p: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        advanced("Top p", "Only the likeliest tokens, up to this share, are considered."),
    ] = None
    top_k: Annotated[
        Annotated[int, Field(ge=0, le=1 << 20)] | None,
        advanced("Top k", "Only this many of the likeliest tokens are considered."),
    ] = None
    min_p: Annotated[
        Annotated[float, Field(ge=0, le=1)] | None,
        advanced("Min p", "A token must be at least this likely, relative to the likeliest."),
    ] = None
    presence_penalty: Annotated[
        Annotated[float, Field(ge=-2, le=2)] | None,
        advanced("Presence penalty", "From -2 to 2. A higher one discourages repeating."),
    ] = None


class Tuning(Sampling):
    """How a model is prompted and sampled. An admin can also set these on the page."""

    size: Annotated[
        Literal["auto", "small", "large"],
        advanced("Size", "A small model gets a short prompt, few tools and more guidance."),
    ] = "auto"
    thinking: Annotated[
        Literal["auto", "off", "on"],
        advanced("Thinking", "Whether it thinks before it answers. A chat can still switch it."),
    ] = "auto"
    thinking_budget: Annotated[
        Annotated[int, Field(ge=1, le=1 << 20)] | None,
        advanced(
            "Thinking budget", "The most tokens of thinking in a reply, if the server heeds it."
        ),
    ] = None


class Adjustment(Tuning):
    """What an admin has set for one model on the Models page, in place of its settings."""

    price: Annotated[Price | None, about("Price", "What the spending limits count.")] = None
    hidden: Annotated[bool | None, about("Hidden", "Whether a server's model is left out.")] = None
    groups: Annotated[
        list[str] | None,
        about(
            "Groups",
            "Who may use a server's model, in place of the server's groups.",
            choices="groups",
        ),
    ] = None
    relayed_groups: Annotated[
        list[str] | None,
        about(
            "Groups in the cloud",
            "Who may use a local server's model while that server passes it on to a cloud.",
            choices="groups",
        ),
    ] = None
    context: Annotated[Window | None, advanced("Window", "In tokens, for a server's model.")] = None


class ChosenModel(Table):
    name: Annotated[str, about("Model", "The model that new chats use.")]
    instead_of: Annotated[
        str | None,
        advanced(
            "In place of", "The default_model at that time. The choice lapses when that changes."
        ),
    ] = None


class Offer(Tuning):
    """What routing knows of a model, whoever runs it."""

    capabilities: Annotated[
        list[Capability],
        advanced("Capabilities", "The kinds of work that it is for, as agents name them."),
    ] = [CHAT]
    latency: Annotated[
        Latency, advanced("Speed", "A background model is too slow for someone who waits.")
    ] = "interactive"
    context: Annotated[Window | None, about("Window", "How many tokens it reads at once.")] = None
    max_output: Annotated[PositiveInt | None, advanced("Longest reply", "In tokens.")] = None
    parallel: Annotated[
        PositiveInt | None, advanced("Requests at once", "Further requests wait for their turn.")
    ] = None


class ModelSettings(Offer):
    url: Annotated[Url, about("Address", "Its server's address, usually ending in /v1.")]
    api: Annotated[ApiName, about("Protocol", "By default it goes by the host.")] = Field(
        default_factory=lambda given: _HOST_APIS.get(urlsplit(given["url"]).hostname, "openai")
    )
    model: Annotated[
        str | None, about("Model id", "What its server calls it, if not by this name.")
    ] = None
    api_key: Annotated[Secret | None, about("API key", "If the server needs one.")] = None
    location: Annotated[
        Location,
        about(
            "Where it runs",
            "Local means on your own machines. Local-only data never goes to the cloud.",
        ),
    ] = "local"
    groups: Annotated[list[str], about("Groups", "Who may use it.", choices="groups")] = Field(
        default_factory=lambda given: [MEMBERS] if given.get("location") == "local" else []
    )
    price: Annotated[
        Price | None,
        about("Price", "The spending limits count it.", shown_if={"location": ["cloud"]}),
    ] = None
    tool_calls: Annotated[
        Literal["auto", "native", "prompted"],
        advanced("Tool calls", "Choose prompted if the model's template leaves tools out."),
    ] = "auto"
    replay_reasoning: Annotated[
        bool | None, advanced("Send reasoning back", "Whether it is shown its earlier reasoning.")
    ] = None
    opens_thinking: Annotated[
        bool,
        advanced(
            "Replies begin with thinking", "For a server that does not mark where that begins."
        ),
    ] = False
    first_token_timeout: Annotated[
        PositiveFloat, advanced("Wait for a reply", "The seconds to wait for a reply to begin.")
    ] = 900
    stall_timeout: Annotated[
        PositiveFloat,
        advanced("Wait within a reply", "The seconds of silence that are allowed in a reply."),
    ] = 180

    @model_validator(mode="after")
    def _check_location_and_price(self) -> Self:
        self.require_location(self.url)
        if self.location == "cloud" and self.price is None:
            raise FieldError(
                "price",
                'price is required where location is "cloud"',
                on_page="is required for a model in the cloud",
            )
        return self


class ArtifactSettings(Table):
    """A model's weights, which are one file or a whole checkpoint."""

    repository: Annotated[
        Repository | None, about("Repository", "On the model hub, such as unsloth/Qwen3.5-9B-GGUF.")
    ] = None
    file: Annotated[
        HubFile | None, about("File", "A GGUF in the repository, or the first part of one.")
    ] = None
    projector: Annotated[
        HubFile | None,
        advanced("Vision projector", "The file in the repository that lets the model see images."),
    ] = None
    revision: Annotated[str, advanced("Revision", "A branch, tag or commit of the repository.")] = (
        "main"
    )
    path: Annotated[
        HostPath | None, about("Path", "In place of a repository: weights on Freehold's machine.")
    ] = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.repository) == bool(self.path) or (
            (self.file or self.projector) and self.path
        ):
            raise FieldError(
                "path" if self.path else "repository",
                "give either repository, with file for a GGUF, or path",
                on_page="Give either a repository, with the file of a GGUF, or a path",
            )
        return self


class ProfileSettings(Offer):
    artifact: Annotated[
        str | None,
        about("Weights", "The name of the weights to run. By default they are the built-in ones."),
    ] = None
    engine: Annotated[
        Literal["auto", "embedded", "llama-server", "sglang"],
        advanced(
            "Engine", "By default it is llama-server if that finds a GPU, or else the embedded."
        ),
    ] = "auto"
    program: FileOnly[str | None] = None
    groups: Annotated[list[str], about("Groups", "Who may use it.", choices="groups")] = [MEMBERS]
    cache: Annotated[
        Literal["f16", "q8_0", "q4_0", "fp8_e4m3"] | None,
        advanced("Cache format", "A smaller one saves memory."),
    ] = None
    gpu: Annotated[
        bool | NonNegativeInt,
        advanced("GPU", "Whether it may use the GPUs, or the number of the one to use."),
    ] = True
    speculation: Annotated[
        Literal["none", "ngram", "draft", "mtp"] | None,
        advanced("Speculation", "How it guesses tokens ahead, which can make it faster."),
    ] = None
    draft: Annotated[
        str | None, advanced("Draft weights", "The smaller weights that do the guessing.")
    ] = None
    threads: Annotated[
        PositiveInt | None, advanced("Threads", "By default there is one per core.")
    ] = None
    memory_mib: Annotated[
        PositiveInt | None,
        advanced("Memory", "The MiB that it counts for. By default that is measured."),
    ] = None
    #: SGLang loads this with PyTorch, which can run code that the file holds.
    token_map: FileOnly[str | None] = None
    flags: FileOnly[
        dict[Annotated[str, Field(pattern="^[a-z][a-z0-9-]*$")], str | bool | int | float]
    ] = {}

    @field_validator("engine")
    @classmethod
    def _no_sglang_on_the_page(cls, engine: str, info: ValidationInfo) -> str:
        # The page can name any weights, and SGLang loads them with PyTorch, outside the sandbox.
        if info.context and engine == "sglang":
            raise ValueError("can be sglang only in freehold.toml")
        return engine

    @model_validator(mode="after")
    def _check_engine_options(self) -> Self:
        sglang = self.engine == "sglang"
        if bool(self.draft) != (self.speculation == "draft"):
            raise FieldError(
                "draft",
                'draft goes with speculation = "draft"',
                on_page="is only for speculation by draft"
                if self.draft
                else "is required for speculation by draft",
            )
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
            raise FieldError(
                "cache",
                f"this engine has no cache format {self.cache}",
                on_page="is not a format that this engine has",
            )
        return self


#: The profile of a home whose file names no model. Unlike any other, nobody has asked for it.
BUILT_IN_PROFILE = ProfileSettings()


class EngineSettings(Table):
    memory_mib: Annotated[
        PositiveInt | None,
        about(
            "Memory for models",
            "The MiB that loaded models share. By default it is 80% of the machine's.",
        ),
    ] = None
    idle_minutes: Annotated[
        PositiveFloat,
        about(
            "Minutes until an idle model stops",
            "The default model stays loaded unless you set this.",
        ),
    ] = 30
    memory_cache_mib: Annotated[
        NonNegativeInt | None,
        advanced(
            "Memory for cached chats", "In MiB. By default it is an eighth, and at most 4096."
        ),
    ] = None
    disk_cache_mib: Annotated[NonNegativeInt, advanced("Disk for cached chats", "In MiB.")] = 8192


class ModeSettings(Table):
    """Changes to a mode's rules. What is left out stays as `MODES` has it."""

    profiles: Annotated[
        list[str] | None,
        about(
            "Models that may be loaded",
            "The names of profiles. A * stands for any text. "
            "By default studio allows none, and the other modes allow all.",
        ),
    ] = None
    concurrency: Annotated[
        PositiveInt | None,
        about(
            "Requests at once",
            "For all the models on this machine together. "
            "By default compute has no limit, and the other modes take one.",
        ),
    ] = None
    background: Annotated[
        bool | None,
        about("Background work runs", "Otherwise it waits. By default it runs only in compute."),
    ] = None


class ModeRules(Table):
    profiles: list[str]
    concurrency: int | None
    background: bool


MODES: dict[Mode, ModeRules] = {
    "desktop": ModeRules(profiles=["*"], concurrency=1, background=False),
    "compute": ModeRules(profiles=["*"], concurrency=None, background=True),
    "studio": ModeRules(profiles=[], concurrency=1, background=False),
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
