"""The table of a server whose models are all offered, and the hosted providers that are known."""

import ipaddress
import re
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from freehold.settings.forms import about, advanced
from freehold.settings.models import ApiName
from freehold.settings.values import MEMBERS, Location, Secret, Table, Url, is_loopback

ServerKind = Literal["ollama", "lm-studio", "llama-server", "other"]

_PRIVATE_DOMAINS = (
    *(".localhost", ".local", ".localdomain", ".lan", ".home", ".home.arpa", ".internal"),
    *(".fritz.box", ".svc", ".ts.net"),
)
#: People paste the address of one of these routes in place of the server's.
_ROUTES = re.compile(r"/(chat/completions|responses|messages|models|api/(chat|tags|generate))/?$")


class Provider(NamedTuple):
    name: str
    url: str
    #: The page on which a customer makes a key.
    keys_at: str
    api: ApiName = "openai"
    #: A route that is free and needs the key, for a provider whose list of models is public.
    key_check: str | None = None


PROVIDERS = (
    Provider(
        "OpenAI", "https://api.openai.com/v1", "https://platform.openai.com/api-keys", "responses"
    ),
    Provider(
        "Anthropic",
        "https://api.anthropic.com/v1",
        "https://platform.claude.com/settings/keys",
        "anthropic",
    ),
    Provider(
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "https://aistudio.google.com/apikey",
    ),
    Provider(
        "OpenRouter", "https://openrouter.ai/api/v1", "https://openrouter.ai/keys", key_check="key"
    ),
    Provider("Mistral", "https://api.mistral.ai/v1", "https://console.mistral.ai/api-keys"),
    Provider("DeepSeek", "https://api.deepseek.com/v1", "https://platform.deepseek.com/api_keys"),
    Provider("Groq", "https://api.groq.com/openai/v1", "https://console.groq.com/keys"),
    Provider("xAI", "https://api.x.ai/v1", "https://console.x.ai"),
    Provider(
        "Together", "https://api.together.xyz/v1", "https://api.together.ai/settings/api-keys"
    ),
    Provider("Cerebras", "https://api.cerebras.ai/v1", "https://cloud.cerebras.ai"),
)


def provider_at(url: str) -> Provider | None:
    host = urlsplit(url).hostname
    return next((one for one in PROVIDERS if urlsplit(one.url).hostname == host), None)


def is_private_host(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_DOMAINS)


def prefix_of(server: str) -> str:
    """Return what comes before a model's id where its name must say which server it is on."""
    return "-".join(re.findall(r"[\w.]+", server.lower()))[-59:] + "/"


def whole_address(typed: Any) -> Any:
    """Complete an address as people type it. A key goes to a public host only by HTTPS."""
    if not isinstance(typed, str):
        return typed
    address = typed.strip()
    if any(character.isspace() or not character.isprintable() for character in address):
        raise ValueError("must be an address such as gpu-box.lan:11434, with no spaces")
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        is_plain = parts.port != 443 and is_private_host(parts.hostname or "")
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise ValueError("must be an address such as gpu-box.lan:11434") from None
    path = _ROUTES.sub("", parts.path)
    return parts._replace(
        scheme=parts.scheme or ("http" if is_plain else "https"), path=path
    ).geturl()


class ModelServerSettings(Table):
    url: Annotated[
        Url, BeforeValidator(whole_address), about("Address", "Such as gpu-box.lan:11434.")
    ]
    api_key: Annotated[Secret | None, about("API key", "If the server needs one.")] = None
    location: Annotated[
        Location,
        about(
            "Where it runs",
            "Local means on your own machines. Local-only data never goes to the cloud.",
        ),
    ] = Field(default=None, validate_default=True)
    groups: Annotated[list[str], about("Groups", "Who may use its models.", choices="groups")] = (
        Field(default_factory=lambda given: [MEMBERS] if given.get("location") == "local" else [])
    )
    offer_all: Annotated[
        bool,
        about("Offer all its models", "Otherwise only those are offered that you show one by one."),
    ] = True
    api: Annotated[ApiName | None, advanced("Protocol", "By default Freehold finds it out.")] = None

    @property
    def presumed_api(self) -> ApiName:
        """The API that it speaks, unless it turns out to be an Ollama."""
        provider = provider_at(self.url)
        return self.api or (provider.api if provider else "openai")

    @field_validator("location", mode="before")
    @classmethod
    def _settle_location(cls, location: Any, info: ValidationInfo) -> Any:
        if "url" not in info.data:
            return location or "local"
        if provider := provider_at(info.data["url"]):
            if location == "local":
                raise ValueError(f"{provider.name} runs in the cloud")
            return location or "cloud"
        if location is None and not is_loopback(info.data["url"]):
            raise ValueError('is required, "local" or "cloud", as the host is not loopback')
        return location or "local"
