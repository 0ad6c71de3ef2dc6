"""The typed contents of `freehold.toml`."""

import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    IPvAnyNetwork,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from freehold.errors import FreeholdError, describe
from freehold.home import DATABASE_VARIABLE, MIRROR, machine_secret
from freehold.settings import automation, sharing, stores
from freehold.settings.abilities import BrowserSettings, DocumentSettings, ResearchSettings
from freehold.settings.channels import CHANNELS, CHAT_SERVICES, ChannelTables
from freehold.settings.forms import about
from freehold.settings.hosts import Host
from freehold.settings.images import ImageSettings
from freehold.settings.model_servers import ModelServerSettings, prefix_of
from freehold.settings.models import (
    BUILT_IN_ARTIFACTS,
    BUILT_IN_PROFILE,
    EMBEDDED,
    MODES,
    RESERVED_ARTIFACTS,
    Adjustment,
    ArtifactSettings,
    BuiltIn,
    ChosenModel,
    CloudSettings,
    EngineSettings,
    Mode,
    ModelSettings,
    ModeRules,
    ModeSettings,
    Name,
    ProfileSettings,
)
from freehold.settings.monitoring import MonitoringSettings
from freehold.settings.page import FileOnly, Stored
from freehold.settings.servers import (
    HttpSettings,
    McpSettings,
    OpenApiSettings,
    PackageSettings,
    ServerName,
    ServerSettings,
    ServiceSettings,
)
from freehold.settings.speech import SpeechSettings
from freehold.settings.tasks import RepositorySettings, ReturnSettings, TaskSettings
from freehold.settings.texts import PageText, PolicyName
from freehold.settings.upkeep import BackupPlan, QuotaSettings, RetentionSettings
from freehold.settings.values import OutsideSecret, Secret, Table, Url, WebOrigin

SETTINGS_FILE = "freehold.toml"


class SandboxSettings(Table):
    max_seconds: PositiveFloat = 3600
    memory_mib: PositiveInt = 4096
    file_mib: PositiveInt = 4096
    output_mib: PositiveInt = 64
    #: The Linux user of each account. Once this is set, an account that it lacks runs no command.
    users: dict[str, str] | None = None


class Bucket(Table):
    url: Url
    bucket: Annotated[str, Field(min_length=1)]
    region: str = "us-east-1"
    access_key: Secret
    secret_key: Secret


class LibrarySettings(Table):
    s3: Bucket | None = None
    users: dict[str, Bucket] = {}
    signed_url_seconds: Annotated[int, Field(ge=1, le=3600)] = 300


class OidcSettings(Table):
    issuer: Url
    client_id: str
    client_secret: Secret
    groups: dict[str, str]
    admin_group: str | None = None
    groups_claim: str = "groups"
    scope: str = "openid profile email"
    label: str = "single sign-on"


class RunSettings(Table):
    #: The queues are made with this when a process starts.
    concurrency: FileOnly[PositiveInt] = 512
    per_minute: Annotated[
        PositiveInt, about("Requests a minute", "The most that one person may start.")
    ] = 2000
    approval_hours: Annotated[
        float,
        Field(gt=0, le=24 * 365),
        about("Hours to wait for an approval", "After this, the request lapses."),
    ] = 24 * 7
    chase_minutes: Annotated[
        list[Annotated[float, Field(gt=0, le=1e6)]],
        about("Reminders", "The minutes after which a person is reminded of a waiting request."),
    ] = [30, 240]


class ClusterSettings(Table):
    #: A process that is silent for this long has its runs taken over.
    lease_seconds: Annotated[float, Field(ge=2, le=3600)] = 20
    drain_seconds: Annotated[float, Field(ge=0, le=86_400)] = 20
    #: This home's files replace those that any other has published.
    main_home: bool = False


class NetworkSettings(Table):
    allow_hosts: list[Host] = []


class ToolSettings(Table):
    prompt_tokens: NonNegativeInt = Field(
        2000,
        title="Room for tool servers",
        description="The tokens of a prompt that their tools may take. "
        "The model looks up the rest when it needs them.",
    )


class SubagentSettings(Table):
    depth: Annotated[
        NonNegativeInt, about("Depth", "How often work may be passed on. 0 allows no subagents.")
    ] = 2
    count: Annotated[NonNegativeInt, about("Number", "The most that one request may have.")] = 8
    steps: Annotated[PositiveInt, about("Steps", "Of all its subagents together.")] = 150
    tokens: Annotated[PositiveInt, about("Tokens", "Of all its subagents together.")] = 2_000_000


class Settings(ChannelTables):
    default_model: str | None = None
    database: OutsideSecret | str | None = None
    secrets_key: OutsideSecret | None = None
    public_url: Annotated[
        Url | None,
        Stored("Public address", "Notifications"),
        Field(
            description="Links in notifications lead to it, so give the address that people open."
        ),
    ] = None
    #: The folders under which the page may use paths of this machine.
    roots: Annotated[list[str], Stored("Folders for the page", is_for_operator=True)] = []
    #: The folders to which the page may send backups, and which it may use for nothing else.
    backup_roots: Annotated[list[str], Stored("Folders for backups", is_for_operator=True)] = []
    #: The folders that were connected before there were roots. Each keeps only that use.
    imported_folders: Annotated[
        list[str], Stored("Folders from before the upgrade", is_for_operator=True)
    ] = []
    allowed_hosts: list[str] = []
    allowed_origins: Annotated[
        list[WebOrigin], Stored("Sites that may use your models", "Installation")
    ] = Field(
        [],
        title="Addresses of the sites",
        description="Pages of these sites, such as https://chat.example.com, may call Freehold's "
        "models from a browser. They still need a key, and never get anyone's sign-in.",
    )
    #: The proxies that are believed about a request's scheme, and about who sent it.
    trusted_proxies: list[IPvAnyNetwork] = [ip_network("127.0.0.0/8"), ip_network("::1")]
    oidc: OidcSettings | None = None
    library: LibrarySettings = LibrarySettings()
    model_servers: Annotated[dict[str, ModelServerSettings], Stored("Model servers")] = Field(
        default={}, description="Servers whose models are all offered."
    )
    models: Annotated[dict[str, ModelSettings], Stored("Single models", "Models")] = Field(
        default={}, description="One model of a server, with every detail set by hand."
    )
    artifacts: Annotated[dict[Name, ArtifactSettings], Stored("Weights", "Models")] = Field(
        default={}, description="The files of models that Freehold can run itself."
    )
    profiles: Annotated[dict[Name, ProfileSettings], Stored("Profiles", "Models")] = Field(
        default={}, description="The models that Freehold runs itself, and how it runs each."
    )
    engine: Annotated[EngineSettings, Stored("Memory for models", "Models")] = Field(
        default=EngineSettings(), description="What the models that Freehold runs may take."
    )
    modes: Annotated[dict[Mode, ModeSettings], Stored("Host modes", "Models")] = Field(
        default={}, description="What the modes desktop, compute and studio allow."
    )
    host_mode: Annotated[Mode, Stored("Host mode")] = Field(
        default="compute", description="How much of this machine Freehold may use."
    )
    chosen_model: Annotated[ChosenModel | None, Stored("Default model")] = Field(
        default=None, description="The model that an admin made the default."
    )
    built_in_model: Annotated[BuiltIn | None, Stored("Built-in model")] = Field(
        default=None, description="The built-in weights that an admin chose."
    )
    adjustments: Annotated[dict[str, Adjustment], Stored("Adjustments of models")] = Field(
        default={}, description="What was set for each model on the Models page."
    )
    cloud: Annotated[
        CloudSettings,
        Stored("Cloud spending", "Limits"),
        Field(description="What cloud models may cost, and which ones may be asked for help."),
    ] = CloudSettings()
    sandbox: SandboxSettings = SandboxSettings()
    runs: Annotated[
        RunSettings,
        Stored("Requests and approvals", "Limits"),
        Field(description="How fast people may start work, and how long it waits for them."),
    ] = RunSettings()
    cluster: ClusterSettings = ClusterSettings()
    retention: Annotated[
        RetentionSettings,
        Stored("Deleting old data", "Limits"),
        Field(description="Older data is deleted as soon as you save, and cannot be brought back."),
    ] = RetentionSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    network: NetworkSettings = NetworkSettings()
    tools: Annotated[ToolSettings, Stored("Tools in the prompt", "Limits")] = Field(
        ToolSettings(), description="How much of each prompt describes tools."
    )
    subagents: Annotated[
        SubagentSettings,
        Stored("Subagents", "Limits"),
        Field(description="How much of one request an agent may pass on to other agents."),
    ] = SubagentSettings()
    tasks: Annotated[
        TaskSettings,
        Stored("Tasks", "Tasks"),
        Field(description="Long jobs that Freehold works on in the background."),
    ] = TaskSettings()
    repositories: Annotated[
        dict[str, RepositorySettings],
        Stored("Repositories", "Tasks"),
        Field(
            description="Git repositories that tasks can work on. A task gets a copy of its own."
        ),
    ] = {}
    returns: Annotated[
        dict[str, ReturnSettings],
        Stored("Return addresses", "Tasks"),
        Field(description="Services that are told when a task is ready or needs someone."),
    ] = {}
    inbox: Annotated[
        automation.InboxSettings,
        Stored("Inbox", "Automation"),
        Field(description="Which agent takes the work that arrives in the inbox."),
    ] = automation.InboxSettings()
    schedules: Annotated[
        automation.ScheduleSettings,
        Stored("Schedules", "Automation"),
        Field(description="The household's time zone, and when a failing schedule is paused."),
    ] = automation.ScheduleSettings()
    alerts: Annotated[
        automation.AlertSettings,
        Stored("Alerts", "Automation"),
        Field(description="How alerts from Alertmanager are investigated."),
    ] = automation.AlertSettings()
    webhooks: Annotated[
        dict[Name, automation.WebhookSettings],
        Stored("Webhooks", "Automation"),
        Field(description="Let another service start work, by calling /hooks/webhooks/NAME."),
    ] = {}
    programs: Annotated[
        dict[Name, automation.ProgramSettings],
        Stored("Command-line agents", "Automation"),
        Field(description="Claude Code or Codex, which a schedule can run in the sandbox."),
    ] = {}
    research: Annotated[
        ResearchSettings,
        Stored("Web search", "Abilities"),
        Field(description="Where searches go. For DuckDuckGo, see Admin > Research."),
    ] = ResearchSettings()
    browser: Annotated[
        BrowserSettings,
        Stored("Browser", "Limits"),
        Field(description="The limits of the browser that agents use."),
    ] = BrowserSettings()
    documents: Annotated[
        DocumentSettings,
        Stored("Making documents", "Limits"),
        Field(description="The limits on making slides, sheets, letters and diagrams."),
    ] = DocumentSettings()
    images: Annotated[
        ImageSettings,
        Stored("Images", "Abilities"),
        Field(description="The server that makes and edits pictures."),
    ] = ImageSettings()
    speech: Annotated[
        SpeechSettings,
        Stored("Speech", "Abilities"),
        Field(
            description="Dictation and reading aloud, with the built-in models or with a server."
        ),
    ] = SpeechSettings()
    gpus: Annotated[
        dict[Name, Annotated[PositiveInt, about("Jobs at once", "Further ones wait.")]],
        Stored("Shared GPUs", "Abilities"),
        Field(description="Name a GPU here, so that speech and images take turns on it."),
    ] = {}
    embeddings: Annotated[
        stores.EmbeddingSettings,
        Stored("Search by meaning", "Knowledge"),
        Field(
            description="The model that indexes documents and memories. A change indexes all anew."
        ),
    ] = stores.EmbeddingSettings()
    rerank: Annotated[
        stores.RerankSettings,
        Stored("Reranking", "Knowledge"),
        Field(description="The model that puts the best results of a search first."),
    ] = stores.RerankSettings()
    collections: Annotated[
        dict[str, stores.CollectionSettings],
        Stored("Folders and Paperless", "Knowledge"),
        Field(description="Documents that Freehold keeps in step with, and answers from."),
    ] = {}
    knowledge: Annotated[
        stores.KnowledgeSettings,
        Stored("Reading files", "Limits"),
        Field(description="The limits on turning one file into text."),
    ] = stores.KnowledgeSettings()
    memory: Annotated[
        stores.MemorySettings,
        Stored("Memory", "Knowledge"),
        Field(description="How much of what Freehold remembers comes with each message."),
    ] = stores.MemorySettings()
    skills: Annotated[
        stores.SkillSettings,
        Stored("Learning skills", "Knowledge"),
        Field(description="When Freehold looks back over a chat to propose a skill."),
    ] = stores.SkillSettings()
    keyless_search: Annotated[bool, Stored("Searching with DuckDuckGo")] = False
    #: Scans are read in these languages, besides each person's own.
    languages: Annotated[
        list[Annotated[str, Field(pattern="^[a-z]{2,3}$")]], Stored("Languages")
    ] = []
    quotas: Annotated[QuotaSettings, Stored("Quotas")] = QuotaSettings()
    backups: Annotated[BackupPlan | None, Stored("Nightly backups")] = None
    mcp: Annotated[dict[ServerName, McpSettings], Stored("MCP servers")] = Field(
        {}, description="Programs and addresses that offer tools by the Model Context Protocol."
    )
    openapi: Annotated[dict[ServerName, OpenApiSettings], Stored("OpenAPI services")] = Field(
        {}, description="Web services with an OpenAPI document. Each operation becomes a tool."
    )
    http: Annotated[dict[ServerName, HttpSettings], Stored("Single requests")] = Field(
        {}, description="Requests to any web service, each of which you describe as a tool."
    )
    packages: Annotated[dict[ServerName, PackageSettings], Stored("Packages")] = Field(
        {}, description="Who gets the tools of Python packages that are installed beside Freehold."
    )
    services: Annotated[dict[ServerName, ServiceSettings], Stored("Services")] = Field(
        {},
        description="Ready-made tools for Home Assistant, a folder of notes, Frigate, "
        "Prometheus, Loki and OSV.",
    )
    agents: Annotated[dict[str, PageText], Stored("Agents")] = Field(
        {}, description="The agents that were written on the page."
    )
    imported_agents: Annotated[
        dict[str, str], Stored("Agents from before the upgrade", is_for_operator=True)
    ] = Field({}, description="The digest of each agent's file that the page has taken over.")
    policies: Annotated[dict[PolicyName, PageText], Stored("Policies")] = Field(
        {}, description="The policies that were saved on the page."
    )

    _partly_set: set[str] = PrivateAttr(default_factory=set)

    @property
    def partly_set(self) -> set[str]:
        """The sections in which the file has only a joined machine's own limit. They stay open."""
        return self._partly_set

    @property
    def servers(self) -> dict[str, ServerSettings]:
        return {**self.mcp, **self.openapi, **self.http, **self.packages, **self.services}

    @model_validator(mode="after")
    def _check_server_names(self) -> Self:
        names = [*self.mcp, *self.openapi, *self.http, *self.packages, *self.services]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tool servers are named {twice[0]}")
        return self

    @field_validator("database", mode="plain")
    @classmethod
    def _address_or_secret(cls, value: Any) -> OutsideSecret | str:
        return value if isinstance(value, str) else OutsideSecret.model_validate(value)

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if not (self.models or self.profiles or self.model_servers):
            self.profiles[EMBEDDED] = BUILT_IN_PROFILE  # It does not count as set in the file.
        if both := self.models.keys() & self.profiles.keys():
            raise ValueError(f"{min(both)} names both a model and a profile")
        if reserved := self.artifacts.keys() & {*RESERVED_ARTIFACTS}:
            raise ValueError(f"artifacts.{min(reserved)}: that is the name of a built-in one")
        if not self.model_servers:  # Only a server knows which models it has.
            _require_among("default_model", [self.default_model], [*self.profiles, *self.models])
        self._require_cloud_models("cloud.escalate_to", self.cloud.escalate_to)
        if tool := self.research.tool:
            server = self.servers.get(tool.partition("__")[0])
            if server is None or server.location != "cloud":
                raise ValueError(
                    'research.tool: it must be of a tool server with location = "cloud"'
                )
        for name, program in self.programs.items():
            self._require_cloud_models(f"programs.{name}.model", [program.model])
        for name, profile in self.profiles.items():
            used = [profile.artifact, profile.draft]
            _require_among(f"profiles.{name}", used, [*self.artifacts, *BUILT_IN_ARTIFACTS])
        for name, mode in self.modes.items():
            whole = [pattern for pattern in mode.profiles or () if "*" not in pattern]
            _require_among(f"modes.{name}.profiles", whole, self.profiles)
        return self

    def _require_cloud_models(self, key: str, names: Iterable[str]) -> None:
        """Only a server knows which models it has, so any name that begins with its own passes."""
        single = [name for name, model in self.models.items() if model.location == "cloud"]
        servers = [f"{prefix}..." for prefix in self._cloud_servers]
        unlisted = [name for name in names if not self.cloud_server_of(name)]
        _require_among(key, unlisted, [*single, *servers])

    @property
    def _cloud_servers(self) -> dict[str, ModelServerSettings]:
        return {prefix_of(n): t for n, t in self.model_servers.items() if t.location == "cloud"}

    def cloud_server_of(self, model: str) -> ModelServerSettings | None:
        """Return the cloud server that a model's name begins with, unless it is a single model."""
        prefix = "".join(model.partition("/")[:2])
        return None if model in self.models else self._cloud_servers.get(prefix)

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        services = {output.service for output in self.outputs.values()}
        if (self.bots or any(CHANNELS[name].notifies for name in services)) and not self.public_url:
            raise ValueError(
                "public_url is required, for the links in notifications. "
                "Set the Public address first"
            )
        if missing := services.intersection(CHAT_SERVICES) - self.bots.keys():
            raise ValueError(f"an output to {min(missing)} needs the table [{min(missing)}]")
        for key, table in self._routes.items():
            _require_among(f"{key}.outputs", getattr(table, "outputs", None) or (), self.outputs)
        return self

    @model_validator(mode="after")
    def _check_gpus(self) -> Self:
        speech = {f"speech.{name}": service for name, service in self.speech}
        for key, service in {"images": self.images, **speech}.items():
            if service.gpu is not None and service.gpu not in self.gpus:
                raise ValueError(f"{key}.gpu: {service.gpu} is not in the table [gpus]")
        return self

    @property
    def named_agents(self) -> dict[str, str]:
        """The agents to which work is routed, by the key that names each."""
        return {f"{key}.agent": table.agent for key, table in self._routes.items() if table.agent}

    @property
    def _routes(self) -> dict[str, automation.Routed]:
        return {
            "alerts": self.alerts,
            **{f"alerts.routes.{n}": route for n, route in enumerate(self.alerts.routes)},
            **{f"inbox.rules.{n}": rule for n, rule in enumerate(self.inbox.rules)},
            **{f"webhooks.{name}": hook for name, hook in self.webhooks.items()},
        }

    def mode(self, name: Mode) -> ModeRules:
        given = self.modes.get(name, ModeSettings())
        return MODES[name].model_copy(update=given.model_dump(exclude_none=True))

    def database_url(self, home: Path) -> str | None:
        if isinstance(self.database, OutsideSecret):
            return self.database.read(home, "database")
        return self.database


def _require_among(key: str, given: Iterable[str | None], known: Collection[str]) -> None:
    choices = ", ".join(known) or "none configured"
    for name in given:
        if name is not None and name not in known:
            raise ValueError(f"{key}: {name} must be one of {choices}")


def load_settings(home: Path) -> Settings:
    """Read `freehold.toml`. A home that has a mirror takes most of it from the main home's."""
    path = home / SETTINGS_FILE
    with settings_errors(path):
        own = sharing.read(path)
        if machine_secret():
            own.setdefault("database", {"env": DATABASE_VARIABLE})
        settings = Settings.model_validate(own)
    if not (home / MIRROR).exists():
        return settings
    with settings_errors(path := home / MIRROR / SETTINGS_FILE):
        published = sharing.read(path)
        settings = Settings.model_validate(sharing.joined(published, own))
    settings.partly_set.update(sharing.partly_set(published, own))
    return settings


@contextmanager
def settings_errors(path: Path) -> Iterator[None]:
    """Report bad TOML or invalid settings as a fault in the file at `path`."""
    try:
        yield
    except tomllib.TOMLDecodeError as error:
        raise FreeholdError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise FreeholdError(f"{path}: {describe(error.errors())}.") from error
