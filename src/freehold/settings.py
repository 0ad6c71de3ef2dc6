"""The typed contents of `freehold.toml`."""

import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from freehold.errors import FreeholdError, describe
from freehold.home import read_text

MEMBERS = "members"
EMBEDDED = "embedded"


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    if parts.username or parts.query:
        raise ValueError("must hold no credentials or query; a key goes in api_key")
    return url.rstrip("/")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Url = Annotated[str, AfterValidator(_check_url)]


class Table(BaseModel, extra="forbid", strict=True):
    pass


class Secret(Table):
    """Where a secret is kept. The settings file itself can then be shared."""

    env: str | None = None
    file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_source(cls, value: Any) -> Any:
        if not isinstance(value, dict) or len(value) != 1:
            raise ValueError('write it as { env = "NAME" } or { file = "PATH" }')
        return value

    def reveal(self, home: Path, key: str) -> str:
        if self.file is not None:
            value, source = read_text(home / Path(self.file).expanduser()), f"the file {self.file}"
        else:
            value, source = os.environ.get(self.env or "", ""), f"the variable {self.env}"
        value = value.strip()
        if not value or not value.isprintable():
            raise FreeholdError(f"{key}: {source} must hold the secret, on one line.")
        return value


class Price(Table):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ModelSettings(Table):
    url: Url
    model: str | None = None
    api_key: Secret | None = None
    context: Annotated[int, Field(ge=1024)] | None = None
    max_output: PositiveInt | None = None
    location: Literal["local", "cloud"] = "local"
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
    def _state_what_cannot_be_guessed(self) -> Self:
        if "location" not in self.model_fields_set and not _is_loopback(self.url):
            raise ValueError(
                'location is required, "local" or "cloud", as the host is not loopback'
            )
        if self.location == "cloud" and self.price is None:
            raise ValueError('price is required where location is "cloud"')
        return self


class EngineSettings(Table):
    context: Annotated[int, Field(ge=1024)] | None = None
    threads: PositiveInt | None = None
    memory_cache_mib: NonNegativeInt | None = None
    disk_cache_mib: NonNegativeInt = 8192


class SandboxSettings(Table):
    max_seconds: PositiveFloat = 3600
    memory_mib: PositiveInt = 4096
    file_mib: PositiveInt = 4096
    output_mib: PositiveInt = 64
    #: Account to Linux user. Once this is set, an account that it lacks runs no command.
    users: dict[str, str] | None = None


class Bucket(Table):
    url: Url
    bucket: str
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
    concurrency: PositiveInt = 64
    per_minute: PositiveInt = 2000
    approval_hours: Annotated[float, Field(gt=0, le=24 * 365)] = 24 * 7


class Settings(Table):
    default_model: str | None = None
    database: Secret | str | None = None
    public_url: Url | None = None
    allowed_hosts: list[str] = []
    oidc: OidcSettings | None = None
    library: LibrarySettings = LibrarySettings()
    models: dict[str, ModelSettings] = {}
    engine: EngineSettings = EngineSettings()
    sandbox: SandboxSettings = SandboxSettings()
    runs: RunSettings = RunSettings()

    @field_validator("database", mode="plain")
    @classmethod
    def _address_or_secret(cls, value: Any) -> Secret | str:
        return value if isinstance(value, str) else Secret.model_validate(value)

    @model_validator(mode="after")
    def _default_exists(self) -> Self:
        names = list(self.models) or [EMBEDDED]
        if self.default_model not in (None, *names):
            raise ValueError(f"default_model: must be one of {', '.join(names)}")
        return self

    def database_url(self, home: Path) -> str | None:
        if isinstance(self.database, Secret):
            return self.database.reveal(home, "database")
        return self.database


def load_settings(home: Path) -> Settings:
    path = home / "freehold.toml"
    if not path.exists():
        return Settings()
    try:
        return Settings.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise FreeholdError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise FreeholdError(f"{path}: {describe(error.errors())}.") from error
