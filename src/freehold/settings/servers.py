"""The settings of tool servers."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from freehold.labels import DataClass
from freehold.settings.values import Credential, ExactUrl, HeaderName, Location, Secret, Table, Url


def check_name(name: str) -> str:
    if len(name) > 50 or not re.fullmatch("[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
        raise ValueError("a name has up to 50 letters and digits, with single _ or - between them")
    return name


ServerName = Annotated[str, AfterValidator(check_name)]
Values = dict[str, Credential | str]

_WEB = ("token", "headers", "query")
#: For each kind of service, the key that it needs, and those that it may have.
_SERVICE_KEYS: dict[str, tuple[str, tuple[str, ...]]] = {
    "prometheus": ("url", (*_WEB, "user", "password")),
    "loki": ("url", (*_WEB, "user", "password")),
    "frigate": ("url", (*_WEB, "user", "password")),
    "home-assistant": ("url", _WEB),
    "osv": ("url", _WEB),
    "notes": ("path", ()),
}
_OSV = {"url": "https://api.osv.dev", "location": "cloud", "data_class": "public"}


class ServerSettings(Table):
    description: str = ""
    location: Location = "local"
    groups: list[str] = []
    #: Names or patterns of tools, as the server names them.
    read_only: list[str] = []
    only: list[str] = ["*"]
    #: For a tool, the arguments that say where its effect lands.
    destinations: dict[str, list[str]] = {}
    #: The data class of what the server returns.
    data_class: DataClass = "private"
    timeout: Annotated[float, Field(gt=0, le=3600)] = 60

    @property
    def credentials(self) -> list[Credential]:
        values = [value for _, value in self]
        values += [inner for table in values if isinstance(table, dict) for inner in table.values()]
        return [value for value in values if isinstance(value, Credential)]

    @model_validator(mode="after")
    def _local_only_is_local(self) -> Self:
        if self.data_class == "local-only" and self.location == "cloud":
            raise ValueError('data_class cannot be "local-only" where location is "cloud"')
        return self


class WebSettings(ServerSettings):
    token: Credential | None = None
    headers: dict[HeaderName, Credential | str] = {}
    query: Values = {}


class OAuthSettings(Table):
    """The OAuth client for a provider that does not register clients by itself."""

    issuer: ExactUrl | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    client_metadata_url: ExactUrl | None = None
    scopes: list[str] | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("client_id needs issuer, the provider that it is registered with")
        if not self.client_id and (self.client_secret or self.grant == "client_credentials"):
            raise ValueError("client_id is required")
        return self


class McpSettings(WebSettings):
    url: ExactUrl | None = None
    oauth: OAuthSettings = OAuthSettings()
    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: Values = {}
    network: Literal["none", "public", "host"] = "none"
    mounts: list[str] = []
    writable: list[str] = []

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("give either url or command")
        of_url = {"token", "headers", "query", "oauth"}
        of_command = {"env", "network", "mounts", "writable"}
        if misplaced := self.model_fields_set & (of_command if self.url else of_url):
            raise ValueError(f"{min(misplaced)} goes with {'command' if self.url else 'url'}")
        if self.url:
            self.require_location(self.url)
        elif self.network != "none" and "location" not in self.model_fields_set:
            raise ValueError('location is required, "local" or "cloud", as it has a network')
        return self


class RestSettings(WebSettings):
    url: Url

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        self.require_location(self.url)
        return self


class OpenApiSettings(RestSettings):
    #: The OpenAPI document's address, or its path in the home.
    document: str | None = None


class HttpTool(Table):
    request: str
    description: str
    #: Each parameter is a description of a required text, or a JSON Schema.
    parameters: dict[str, str | dict[str, Any]] = {}
    optional: list[str] = []
    body: Literal["json", "form"] = "json"

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if not re.fullmatch(r"(GET|POST|PUT|PATCH|DELETE) /[^\s?#]*(\?[^\s{}#]+)?", self.request):
            raise ValueError('request: write it like "GET /things/{id}", with {} only in the path')
        if unknown := {*self.optional} - self.parameters.keys():
            raise ValueError(f"optional: {min(unknown)} is not among the parameters")
        return self


class HttpSettings(RestSettings):
    tools: dict[str, HttpTool]


class ServiceSettings(RestSettings):
    kind: Literal["prometheus", "loki", "home-assistant", "frigate", "osv", "notes"]
    url: Url = ""
    user: str = ""
    password: Credential | None = None
    #: The path is absolute, or relative to the home.
    path: str = ""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_osv_defaults(cls, given: Any) -> Any:
        return _OSV | given if isinstance(given, dict) and given.get("kind") == "osv" else given

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        needed, optional = _SERVICE_KEYS[self.kind]
        if not getattr(self, needed):
            raise ValueError(f"{self.kind} needs {needed}")
        if "read_only" in self.model_fields_set:
            raise ValueError("read_only does not go here, as a service's tools say that themselves")
        for key in sorted(self.model_fields_set - {*ServerSettings.model_fields, "kind", needed}):
            if key not in optional:
                raise ValueError(f"{key} does not go with {self.kind}")
        if bool(self.user) != bool(self.password) or (self.user and self.token):
            raise ValueError("give user and password together, and then no token")
        if self.url:
            self.require_location(self.url)
        return self


class PackageSettings(ServerSettings):
    #: A package counts as cloud by default, since nothing says where its code connects to.
    location: Location = "cloud"
    #: Arguments that Freehold fills in, and that the model never sees.
    arguments: Values = {}
