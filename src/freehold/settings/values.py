"""The kinds of value that several tables of the settings share."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, ValidationInfo, model_validator

from freehold.errors import FieldError, FreeholdError
from freehold.home import read_text, resolve_path
from freehold.settings.page import Destination, FileOnly

MEMBERS = "members"
SECRET_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    if parts.username or parts.query:
        raise ValueError("must hold no credentials or query; a secret has a key of its own")
    return url


def _as_origin(given: str) -> str:
    """Return a site's address as a browser writes it in the header Origin."""
    origin = given.strip().lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?", origin):
        raise ValueError("must be a site's address with no path, such as https://chat.example.com")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.split(":")[0], ""))


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


ExactUrl = Destination[Annotated[str, AfterValidator(_check_url)]]
Url = Annotated[ExactUrl, AfterValidator(lambda url: url.rstrip("/"))]
WebOrigin = Annotated[str, AfterValidator(_as_origin)]
Location = Literal["local", "cloud"]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
SecretName = Annotated[str, Field(pattern=SECRET_NAME)]


class Table(BaseModel, extra="forbid", strict=True):
    def require_location(self, url: str) -> None:
        if not is_loopback(url) and "location" not in self.model_fields_set:
            problem = 'location is required, "local" or "cloud", as the host is not loopback'
            raise FieldError(
                "location",
                problem,
                on_page="must be chosen, since the address is not on Freehold's own machine",
            )


class OutsideSecret(Table):
    """Where a secret is kept. The settings file itself can then be shared."""

    sources: ClassVar[tuple[str, ...]] = ("env", "file")

    env: FileOnly[str | None] = None
    file: FileOnly[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _one_source(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, dict) or len(value.keys() & cls.sources) != 1:
            if info.context:
                raise ValueError('write it as {"new_secret": "TEXT"}')
            forms = (f'{{ {s} = "{"PATH" if s == "file" else "NAME"}" }}' for s in cls.sources)
            raise ValueError(f"write it as {' or '.join(forms)}")
        return value

    def read(self, home: Path, key: str) -> str:
        if self.file is not None:
            value, source = read_text(resolve_path(home, self.file)), f"the file {self.file}"
        else:
            value, source = os.environ.get(self.env or "", ""), f"the variable {self.env}"
        value = value.strip()
        if not value or not value.isprintable():
            raise FreeholdError(f"{key}: {source} must hold the secret, on one line.")
        return value


class Secret(OutsideSecret):
    """A secret that is not needed to open the vault, and so can be kept in it."""

    sources = (*OutsideSecret.sources, "stored")

    #: The secrets that were typed into a form have names that begin with `setting:`.
    stored: Annotated[str, Field(pattern=f"{SECRET_NAME}|^setting:[0-9a-f]+$")] | None = None


class Credential(Secret):
    """A secret that a tool server is given, which can differ from person to person."""

    sources = (*Secret.sources, "personal")

    personal: SecretName | None = None
    prefix: str = ""
