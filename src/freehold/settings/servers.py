"""The settings of tool servers."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from freehold.errors import FieldError
from freehold.labels import DataClass
from freehold.settings.page import HostPath
from freehold.settings.values import Credential, ExactUrl, HeaderName, Location, Secret, Table, Url


def check_name(name: str) -> str:
    if len(name) > 50 or not re.fullmatch("[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
        raise ValueError("a name has up to 50 letters and digits, with single _ or - between them")
    return name


ServerName = Annotated[str, AfterValidator(check_name)]
Values = dict[str, Credential | str]

#: The sections of the settings whose entries are tool servers.
SERVER_SECTIONS = ("mcp", "openapi", "http", "packages", "services")
VARIABLE_NAME = "[A-Za-z_][A-Za-z0-9_]*"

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
_SERVICE_NAMES: dict[str, Any] = {
    "prometheus": "Prometheus",
    "loki": "Loki",
    "home-assistant": "Home Assistant",
    "frigate": "Frigate",
    "osv": "OSV, the database of vulnerabilities",
    "notes": "A folder of Markdown notes",
}
_OSV = {"url": "https://api.osv.dev", "location": "cloud", "data_class": "public"}
#: Every sandbox has these folders, so an argument that lies in one asks for nothing.
_IN_EVERY_SANDBOX = ("usr", "bin", "sbin", "lib", "lib64", "dev", "proc")
_ASKED_FIRST = (
    *("kind", "url", "path", "document", "token", "user", "password", "tools"),
    *("command", "env", "network", "mounts", "writable"),
)
_LOCATIONS: dict[str, Any] = {
    "labels": {"local": "On your own machines", "cloud": "On the internet"}
}
_ADVANCED: dict[str, Any] = {"advanced": True}


def whole_path(path: str) -> str:
    """Return the plain spelling of a path that starts with `/` or `~`. Links are not resolved."""
    return "/" + os.path.normpath(os.path.expanduser(path)).lstrip("/")  # noqa: PTH111


def path_named_by(argument: str) -> str | None:
    """Return the path of this machine that a program's argument names, also as `--option=PATH`."""
    word = re.sub(r"^--?[\w-]+=", "", argument)
    if not re.match(r"/|~(/|$)", word) or not word.isprintable():
        return None
    path = Path(whole_path(word))
    top = Path(*path.parts[:2])
    # A word such as /api/v1 is no path, since the machine has no folder /api.
    is_path = top.name not in _IN_EVERY_SANDBOX and os.path.lexists(top)
    return str(path) if is_path else None


def _for_kinds_with(key: str, **more: Any) -> dict[str, Any]:
    kinds = [kind for kind, (needed, others) in _SERVICE_KEYS.items() if key in (needed, *others)]
    return {"shown_if": {"kind": kinds}, **more}


def _address_first(schema: dict[str, Any]) -> None:
    """Order a form's fields so that it asks what the server is before it asks who gets it."""
    fields = schema["properties"]
    first = {key: fields[key] for key in _ASKED_FIRST if key in fields}
    schema["properties"] = first | fields


class ServerSettings(Table, json_schema_extra=_address_first):
    #: The keys that say who is at the other end, and so who receives the calls and the secrets.
    address_keys: ClassVar[tuple[str, ...]] = ()

    description: str = Field(
        "", title="What it is for", description="A few words that tell the model when to use it."
    )
    groups: list[str] = Field(
        [],
        title="Groups",
        description="Everyone in these groups gets its tools.",
        json_schema_extra={"choices": "groups"},
    )
    accounts: list[str] = Field(
        [],
        title="People",
        description="These people get its tools too.",
        json_schema_extra={"choices": "accounts"},
    )
    location: Location = Field(
        "local",
        title="Where it runs",
        description="Chats that are local-only use no server on the internet.",
        json_schema_extra=_LOCATIONS,
    )
    read_only: list[str] = Field(
        [],
        title="Tools that only read",
        description="These run without asking. Give their names, or patterns such as get_*.",
    )
    only: list[str] = Field(
        ["*"],
        title="Tools to offer",
        description="Names or patterns. The pattern * offers them all.",
        json_schema_extra=_ADVANCED,
    )
    destinations: dict[str, list[str]] = Field(
        {},
        title="Destinations",
        description="For a tool, the arguments that say where its effect lands, such as to and cc.",
        json_schema_extra=_ADVANCED,
    )
    data_class: DataClass = Field(
        "private",
        title="How private its answers are",
        description="Local-only answers never reach a cloud model.",
        json_schema_extra=_ADVANCED,
    )
    timeout: float = Field(
        60,
        gt=0,
        le=3600,
        title="Time limit",
        description="The seconds that one call may take.",
        json_schema_extra=_ADVANCED,
    )

    _is_stored: bool = PrivateAttr(default=False)

    @property
    def is_stored(self) -> bool:
        """Whether the entry is from the database, and so held to the limits of the page."""
        return self._is_stored

    @property
    def credentials(self) -> list[Credential]:
        values = [value for _, value in self]
        values += [inner for table in values if isinstance(table, dict) for inner in table.values()]
        return [value for value in values if isinstance(value, Credential)]

    @property
    def address(self) -> dict[str, Any]:
        """What makes this server the one that it is. With another address it is another server."""
        return self.model_dump(include={*self.address_keys}, exclude_defaults=True)

    @property
    def _given_keys(self) -> set[str]:
        """The keys that are set. A form may send a field that was left at its default."""
        if not self.is_stored:
            return self.model_fields_set
        return {*self.model_dump(exclude_defaults=True)}

    def _fault(self, field: str, *, in_file: str, on_page: str) -> FieldError:
        return FieldError(field, in_file, on_page=on_page)

    @model_validator(mode="after")
    def _note_origin(self, info: ValidationInfo) -> Self:
        if info.context:
            self._is_stored = True
            info.context.destinations.append(self.address)
        return self

    @model_validator(mode="after")
    def _local_only_is_local(self) -> Self:
        if self.data_class == "local-only" and self.location == "cloud":
            raise self._fault(
                "data_class",
                in_file='data_class cannot be "local-only" where location is "cloud"',
                on_page="cannot be local-only for a server on the internet",
            )
        return self


class WebSettings(ServerSettings):
    token: Credential | None = Field(
        None, title="Token", description="It is sent as Authorization: Bearer."
    )
    headers: dict[HeaderName, Credential | str] = Field(
        {},
        title="Headers",
        description="These are added to each request.",
        json_schema_extra=_ADVANCED,
    )
    query: Values = Field(
        {},
        title="Query parameters",
        description="These are added to the address of each request.",
        json_schema_extra=_ADVANCED,
    )

    @property
    def address(self) -> dict[str, Any]:
        # Behind a gateway, a header or a parameter can choose where a request goes.
        tables = {"headers": self.headers, "query": self.query}
        return super().address | {
            key: {name: value if isinstance(value, str) else None for name, value in table.items()}
            for key, table in tables.items()
            if table
        }

    @model_validator(mode="after")
    def _refuse_another_host(self, info: ValidationInfo) -> Self:
        if info.context and "host" in map(str.lower, self.headers):
            raise FieldError("headers", "The header Host can be set only in freehold.toml")
        return self


class OAuthSettings(Table):
    """The OAuth client for a provider that does not register clients by itself."""

    issuer: ExactUrl | None = Field(
        None, title="Provider", description="The address of the provider that you registered with."
    )
    client_id: str | None = Field(None, title="Client id", description="The provider gave you it.")
    client_secret: Secret | None = Field(
        None, title="Client secret", description="The provider may have given you one."
    )
    client_metadata_url: ExactUrl | None = Field(
        None, title="Client metadata", description="The address of a document that you host."
    )
    scopes: list[str] | None = Field(
        None, title="Scopes", description="These replace the scopes that the server asks for."
    )
    grant: Literal["authorization_code", "client_credentials"] = Field(
        "authorization_code",
        title="Who signs in",
        description="With client_credentials, no person has to.",
    )

    @model_validator(mode="after")
    def _check_keys(self, info: ValidationInfo) -> Self:
        if self.client_id and not self.issuer:
            problem = "client_id needs issuer, the provider that it is registered with"
            raise FieldError("issuer", "is required with a client id" if info.context else problem)
        if not self.client_id and (self.client_secret or self.grant == "client_credentials"):
            raise FieldError(
                "client_id", "is required" if info.context else "client_id is required"
            )
        return self


class McpSettings(WebSettings):
    address_keys = ("url", "oauth", "command", "env", "network", "mounts", "writable")

    url: ExactUrl | None = Field(
        None, title="Address", description="For a server on the web. Leave it empty for a program."
    )
    oauth: OAuthSettings = Field(
        OAuthSettings(),
        title="Signing in",
        description="This is needed only if the provider wants Freehold to be registered by hand.",
        json_schema_extra=_ADVANCED,
    )
    command: Annotated[list[str], Field(min_length=1)] | None = Field(
        None,
        title="Program",
        description="The program and then each of its arguments. It runs in the sandbox.",
    )
    env: Values = Field(
        {}, title="Environment", description="The variables that the program is given."
    )
    network: Literal["none", "public", "host"] = Field(
        "none",
        title="Network",
        description="Installing needs none. The internet does not include your home's network.",
        json_schema_extra={
            "enum": ["none", "public"],
            "labels": {"none": "None", "public": "The internet"},
        },
    )
    mounts: list[HostPath] = Field(
        [], title="Folders that it can read", description="These are on Freehold's machine."
    )
    writable: list[HostPath] = Field(
        [], title="Folders that it can change", description="These are on Freehold's machine."
    )

    @model_validator(mode="after")
    def _one_transport(self, info: ValidationInfo) -> Self:
        if (self.url is None) == (self.command is None):
            raise self._fault(
                "url",
                in_file="give either url or command",
                on_page="Give an address or a program, but not both",
            )
        of_url = {"token", "headers", "query", "oauth"}
        of_command = {"env", "network", "mounts", "writable"}
        if misplaced := self._given_keys & (of_command if self.url else of_url):
            key = min(misplaced)
            raise self._fault(
                key,
                in_file=f"{key} goes with {'command' if self.url else 'url'}",
                on_page=f"is only for {'a program' if self.url else 'a server with an address'}",
            )
        if info.context and self.network == "host":
            raise FieldError("network", 'can be "host" only in freehold.toml')
        if self.url:
            self.require_location(self.url)
        elif self.network != "none" and "location" not in self.model_fields_set:
            raise self._fault(
                "location",
                in_file='location is required, "local" or "cloud", as it has a network',
                on_page="must be chosen, since the program has a network",
            )
        return self

    @model_validator(mode="after")
    def _check_program_from_page(self, info: ValidationInfo) -> Self:
        """Check what can be known now. The paths are checked again each time that it starts."""
        if not (info.context and self.command):
            return self
        given = [*map(whole_path, self.mounts + self.writable)]
        for position, word in enumerate(self.command):
            if "\0" in word or not (position or word):
                raise FieldError(f"command.{position}", "must be plain text, and not empty")
            path = path_named_by(word) if position else None
            if path and not any(map(Path(path).is_relative_to, given)):
                try:
                    info.context.require_allowed(path)
                except ValueError as error:
                    raise FieldError(f"command.{position}", str(error)) from None
        for name, value in self.env.items():
            if not re.fullmatch(VARIABLE_NAME, name):
                raise FieldError(f"env.{name}", "can have only letters, digits and _ in its name")
            if "\0" in (value if isinstance(value, str) else value.prefix):
                raise FieldError(f"env.{name}", "must be plain text")
        return self


class RestSettings(WebSettings):
    address_keys: ClassVar[tuple[str, ...]] = ("url",)

    url: Url = Field(title="Address", description="Such as http://127.0.0.1:9925.")

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        self.require_location(self.url)
        return self


def _check_document(source: str, info: ValidationInfo) -> str:
    if info.context and not source.startswith(("http://", "https://")):
        info.context.require_allowed(source)
    return source


class OpenApiSettings(RestSettings):
    document: Annotated[str, AfterValidator(_check_document)] | None = Field(
        None,
        title="OpenAPI document",
        description="Its address or its path. By default it is /openapi.json under the address.",
    )


class HttpTool(Table):
    request: str = Field(
        title="Request", description="The method and the path, such as GET /messages/{id}."
    )
    description: str = Field(title="What it does", description="This is what the model is told.")
    parameters: dict[str, str | dict[str, Any]] = Field(
        {},
        title="Parameters",
        description="Each has a description of a text, or a JSON Schema.",
    )
    optional: list[str] = Field(
        [], title="Optional parameters", description="The model may leave these out."
    )
    body: Literal["json", "form"] = Field(
        "json",
        title="Body",
        description="How the parameters are sent.",
        json_schema_extra=_ADVANCED,
    )

    @model_validator(mode="after")
    def _check_request(self, info: ValidationInfo) -> Self:
        if not re.fullmatch(r"(GET|POST|PUT|PATCH|DELETE) /[^\s?#]*(\?[^\s{}#]+)?", self.request):
            advice = 'must be written like "GET /things/{id}", with {} only in the path'
            raise FieldError("request", advice if info.context else f"request {advice}")
        if unknown := {*self.optional} - self.parameters.keys():
            problem = f"{min(unknown)} is not among the parameters"
            raise FieldError("optional", problem if info.context else f"optional: {problem}")
        return self


class HttpSettings(RestSettings):
    tools: dict[str, HttpTool] = Field(title="Tools", description="Each tool is one request.")


class ServiceSettings(RestSettings):
    address_keys = ("kind", "url", "user", "path")

    kind: Literal["prometheus", "loki", "home-assistant", "frigate", "osv", "notes"] = Field(
        title="Kind",
        description="Which service it is.",
        json_schema_extra={"labels": _SERVICE_NAMES},
    )
    url: Url = Field(
        "",
        title="Address",
        description="The service's address, without /api. OSV needs none.",
        json_schema_extra=_for_kinds_with("url"),
    )
    path: HostPath = Field(
        "",
        title="Folder",
        description="The folder of the notes, on Freehold's machine.",
        json_schema_extra=_for_kinds_with("path", format="path"),
    )
    token: Credential | None = Field(
        None,
        title="Token",
        description="For Home Assistant, make a long-lived access token on your profile there.",
        json_schema_extra=_for_kinds_with("token"),
    )
    user: str = Field(
        "",
        title="User name",
        description="Give this and a password if the service takes no token.",
        json_schema_extra=_for_kinds_with("user"),
    )
    password: Credential | None = Field(
        None,
        title="Password",
        description="It goes with the user name.",
        json_schema_extra=_for_kinds_with("password"),
    )
    #: A service's tools say themselves whether they only read, so forms leave this out.
    read_only: SkipJsonSchema[list[str]] = []

    @model_validator(mode="before")
    @classmethod
    def _fill_in_osv_defaults(cls, given: Any) -> Any:
        return _OSV | given if isinstance(given, dict) and given.get("kind") == "osv" else given

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        (needed, optional), given = _SERVICE_KEYS[self.kind], self._given_keys
        if not getattr(self, needed):
            raise self._fault(needed, in_file=f"{self.kind} needs {needed}", on_page="is required")
        if "read_only" in given:
            raise ValueError("read_only does not go here, as a service's tools say that themselves")
        for key in sorted(given - {*ServerSettings.model_fields, "kind", needed}):
            if key not in optional:
                raise self._fault(
                    key,
                    in_file=f"{key} does not go with {self.kind}",
                    on_page="is not for this kind of service",
                )
        if bool(self.user) != bool(self.password) or (self.user and self.token):
            raise self._fault(
                "user",
                in_file="give user and password together, and then no token",
                on_page="Give a user name with its password, or else a token",
            )
        if self.url:
            self.require_location(self.url)
        return self


class PackageSettings(ServerSettings):
    address_keys = ("arguments",)

    location: Location = Field(
        "cloud",
        title="Where it runs",
        description="Choose your own machines only if you know that its code sends nothing out.",
        json_schema_extra=_LOCATIONS,
    )
    arguments: Values = Field(
        {},
        title="Fixed arguments",
        description="Freehold fills these in, and the model never sees them.",
    )
