"""The package registries and the certificates that this machine is set up to use.

An install runs a stranger's code, so it is given only these, and never the files that name them:
those may hold the operator's passwords.
"""

import configparser
import os
import re
import ssl
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from freehold.settings.hosts import HostPattern

_NPM = "https://registry.npmjs.org/"
_PYPI = "https://pypi.org/simple"
_PYPI_FILES = "https://files.pythonhosted.org"
#: The port must be a number, or a password that has a slash would pass for a host and a path.
_ADDRESS = re.compile(r"(https?://)(?:[^/]*@)?((?:[\w.-]+|\[[\w:.]+\])(?::\d+)?(?:/[^\s?]*)?)")
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
)
_BUNDLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT")
_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def of_npm() -> dict[str, str]:
    """Return npm's registries, by their keys: `registry`, and `@scope:registry` for a scope."""
    named = {
        key: url
        for key, value in _npm_settings().items()
        if re.fullmatch(r"(@[\w.-]+:)?registry", key)
        for url in _without_logins([value])
    }
    return {"registry": _NPM} | named


def of_python() -> list[str]:
    """Return the indexes of Python packages. The last is the default one."""
    given = os.environ
    extra = f"{given.get('UV_INDEX', '')} {given.get('UV_EXTRA_INDEX_URL', '')}".split()
    defaults = [given.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")]
    for path in (_config_folder() / "uv/uv.toml", Path("/etc/uv/uv.toml")):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            table = tomllib.loads(_text_of(path))
            for index in table.get("index", []):
                (defaults if index.get("default") else extra).append(index["url"])
            defaults.append(table.get("index-url", ""))
            extra += table.get("extra-index-url", [])
    defaults += [given.get("PIP_INDEX_URL", ""), _pip_settings().get("index-url", ""), _PYPI]
    # In the environment, an index may be written as NAME=URL.
    extra = [re.sub(r"^[\w-]+=", "", url) for url in extra]
    return [*_without_logins(extra), next(_without_logins(defaults))]


def hosts_of(urls: Iterable[str]) -> Iterator[str]:
    """Yield the registries' hosts. A mirror on the home's own network is allowed by its name."""
    for url in map(urlsplit, (*urls, _PYPI_FILES)):
        with suppress(ValueError):
            host = f"[{url.hostname}]" if ":" in (url.hostname or "") else url.hostname
            pattern = f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}"
            HostPattern.parse(pattern)
            yield pattern


def certificates() -> str:
    """Return every authority that the machine, npm or pip trusts, as one PEM text."""
    paths = [
        *(*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().cafile),
        *(_npm_settings().get("cafile"), _pip_settings().get("cert")),
        *map(os.environ.get, _BUNDLES),
    ]
    texts = (_text_of(Path(path)) for path in dict.fromkeys(paths) if path)
    return "\n".join(dict.fromkeys(_CERTIFICATE.findall("".join(texts)))) + "\n"


def _npm_settings() -> dict[str, str]:
    prefix = "npm_config_"
    given = {
        name.lower().removeprefix(prefix): value
        for name, value in os.environ.items()
        if name.lower().startswith(prefix)
    }
    shared = ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", given.get("globalconfig")]
    settings = {}
    for path in filter(None, [*shared, given.get("userconfig") or Path.home() / ".npmrc"]):
        for key, value in re.findall(r"(?m)^\s*([@\w][^=\s]*)\s*=(.*)", _text_of(Path(path))):
            settings[key] = value.strip().strip("\"'")
    return settings | given


def _pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser()
    own = [Path.home() / ".pip/pip.conf", _config_folder() / "pip/pip.conf"]
    for path in (Path("/etc/pip.conf"), *own, Path(os.environ.get("PIP_CONFIG_FILE", os.devnull))):
        with suppress(configparser.Error):
            parser.read_string(_text_of(path))
    sections = [parser[name] for name in ("global", "install") if name in parser]
    return {key.replace("_", "-"): value for one in sections for key, value in one.items()}


def _without_logins(urls: Iterable[str]) -> Iterator[str]:
    for url in urls:
        if found := _ADDRESS.fullmatch(url):
            yield found[1] + found[2]


def _config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _text_of(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
