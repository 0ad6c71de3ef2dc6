"""Turn another client's entry for an MCP server into Freehold's, and find what it must be told."""

import ipaddress
import os
import re
import shlex
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel

from freehold.configuration.secrets import NEW
from freehold.errors import Invalid
from freehold.settings.values import Location, is_loopback
from freehold.tools.servers.paste.text import ADDRESS_KEYS
from freehold.tools.servers.programs import launchers

_UNDERSTOOD = {
    *ADDRESS_KEYS,
    *("command", "args", "env", "environment", "headers", "type", "transport", "transportType"),
    *("name", "description"),
}
_CONTAINER = (
    "This starts a container with {}, which Freehold does not do for the page. Most READMEs also "
    "give JSON for npx or uvx, so paste that. Or start the container yourself, and paste its url."
)
_PLACEHOLDER = re.compile(
    r"<[^<>]{1,80}>|\$\{[^{}]{1,80}\}|\{\{[^{}]{1,80}\}\}"
    r"|(?i:\b(?:[a-z]{2,5}[-_])?(?:your|insert|replace)[-_ ][a-z_ -]{1,80}(?![\w/.]))"
    r"|(?i:\b[\w-]{1,80}[-_]here\b|^[a-z_-]{0,12}(?:x{4,}|\.\.\.|\*{3,})$)"
)
_EXAMPLE_PATH = re.compile(
    r"(?i)(?:^|(?<==))(?:(?:/?(?:absolute/|full/)?path/to/|/Users/|/home/username/|[a-z]:\\).*"
    r"|\$\{workspaceFolder\}.*)"
)
_SECRET_NAME = re.compile(
    r"(?i)token|secret|passw|credential|cookie|authoriz|apikey"
    r"|(?:^|[-_])(?:key|pass|pwd|pat|auth|dsn)(?:$|[-_])"
)
_SECRET_VALUE = re.compile(
    r"://[^\s/]*:[^\s/]+@|Bearer \S|^(?=.*\d)(?=.*[A-Za-z])[\w+=-][\w+=.-]{23,}$"
)
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_HOME_NETWORK = (".local", ".lan", ".home", ".internal", ".home.arpa")


class Question(BaseModel):
    """A value that the paste only has a placeholder for."""

    #: The key of its answer, such as `env.API_KEY` or `args.2`.
    id: str
    label: str
    placeholder: str
    secret: bool
    answered: bool


@dataclass
class PastedServer:
    #: The entry as the settings take it, without its folders and its people.
    value: dict[str, Any] = field(default_factory=dict)
    questions: list[Question] = field(default_factory=list)
    #: The names of the values that go to the vault.
    secrets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def name_for(given: str, entry: Any) -> str:
    """Return a name that tools can be called by, which is as near to the given one as can be."""
    if not given and isinstance(entry, dict):
        with suppress(Invalid, ValueError):
            words = _words_of(entry) if "command" in entry else []
            package = launchers.parse(words) if words else None
            given = package.short_name if package else "".join(words[:1]).rpartition("/")[2]
            given = given or urlsplit(_address_of(entry)).hostname or ""
    plain = unicodedata.normalize("NFKD", given).encode("ascii", "ignore").decode()
    name = re.sub("[^A-Za-z0-9]+", lambda gap: "_" if gap[0] == "_" else "-", plain)
    return name.strip("_-")[:46].strip("_-") or "tools"


def convert(entry: Any, answers: Mapping[str, str]) -> PastedServer:
    """Raise `Invalid` if the entry cannot be used at all."""
    if not isinstance(entry, dict) or not ("command" in entry or _address_of(entry)):
        raise Invalid("This server has neither a command nor a url.")
    converter = _Converter(answers)
    server = converter.server
    if url := _address_of(entry):
        converter.add_address(url, _texts(entry.get("headers"), "headers"))
    else:
        inner = entry["command"] if isinstance(entry["command"], dict) else entry
        environment = _texts(inner.get("env") or inner.get("environment"), "env")
        converter.add_program(_words_of(entry), environment)
    if isinstance(entry.get("description"), str):
        server.value["description"] = entry["description"][:200]
    if ignored := sorted(entry.keys() - _UNDERSTOOD):
        server.notes.append(f"Freehold does not use these keys: {', '.join(ignored)}.")
    return server


def location_of(url: str) -> Location:
    """Guess whether an address is on the home's own network."""
    host = urlsplit(url).hostname or ""
    try:
        is_near = ipaddress.ip_address(host).is_private
    except ValueError:
        is_near = "." not in host or host.endswith(_HOME_NETWORK)
    return "local" if is_near or is_loopback(url) else "cloud"


class _Converter:
    def __init__(self, answers: Mapping[str, str]) -> None:
        self.server, self._answers = PastedServer(), answers

    def add_address(self, url: str, headers: dict[str, str]) -> None:
        address, _, query = url.strip().partition("?")
        value = self.server.value
        value["url"] = self._filled("url", "The address", address, is_secret=False)
        try:
            parts = urlsplit(value["url"])
            is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_web = False
        if "@" in "".join(value["url"].split("/")[:3]):
            raise Invalid("Take the password out of the url, and give it in a header.")
        if not (is_web or self.server.questions):
            raise Invalid("The url must be an address that starts with http:// or https://.")
        for name, text in parse_qsl(query, keep_blank_values=True):
            self._add("query", name, text)
        for name, text in headers.items():
            self._add("headers", name, text, is_secret=name.lower() not in _PLAIN_HEADERS)

    def add_program(self, words: list[str], environment: dict[str, str]) -> None:
        package = launchers.parse(words)
        if package and package.short_name == "mcp-remote" and package.arguments:
            self._add_bridged(package.arguments, environment)
            return
        if environment.pop("PATH", None) is not None:
            self.server.notes.append("PATH is left out, since the sandbox has its own.")
        for name, text in environment.items():
            self._add("env", name, text)
        command = self.server.value["command"] = [*words]
        for at in range(len(words) - len(package.arguments) if package else 1, len(words)):
            command[at] = self._argument(at, words[at - 1], words[at], environment)
        command[0] = self._filled("command", "The program", words[0], is_secret=False)

    def _add_bridged(self, arguments: Sequence[str], environment: dict[str, str]) -> None:
        """`mcp-remote` only passes messages on to an address, which Freehold can call itself."""
        headers = {}
        for option, text in pairwise(arguments):
            if option == "--header":
                text = re.sub(r"\$\{(\w+)\}", lambda it: environment.get(it[1], it[0]), text)
                headers[text.partition(":")[0].strip()] = text.partition(":")[2].strip()
        self.add_address(arguments[0], headers)
        self.server.notes.append("Freehold connects to the address itself, without mcp-remote.")

    def _argument(self, at: int, before: str, word: str, environment: Collection[str]) -> str:
        """Return an argument with its answer filled in. A secret moves to the environment."""
        if any(f"${{{name}}}" in word for name in environment):
            return word
        found = re.fullmatch(r"(?s)(--?[\w-]+=)?(.*)", word)
        assert found
        start, text = found[1] or "", found[2]
        option = start.rstrip("=") or (before if re.fullmatch(r"--?[\w-]+", before) else "")
        if not start and text.startswith("-"):
            return word
        label = f"The value of {option}" if option else f"Argument {at}"
        is_secret = _is_secret(option, text)
        text = self._filled(f"args.{at - 1}", label, text, is_secret=is_secret)
        if not (is_secret or _is_secret(option, text)):
            return start + text
        self.server.value.setdefault("env", {})[f"ARGUMENT_{at}"] = {NEW: text}
        self.server.secrets.append(option or label)
        return f"{start}${{ARGUMENT_{at}}}"

    def _add(self, table: str, name: str, text: str, *, is_secret: bool = False) -> None:
        is_secret = is_secret or _is_secret(name, text)
        text = self._filled(f"{table}.{name}", name, text, is_secret=is_secret)
        value: Any = text
        if is_secret or _is_secret(name, text):
            # Without its scheme, the secret is masked wherever a server repeats it.
            scheme = re.match(r"(?i)(Bearer|Basic|Token) (?=\S)", text)
            value = {NEW: text[scheme.end() :], "prefix": scheme[0]} if scheme else {NEW: text}
            self.server.secrets.append(name)
        self.server.value.setdefault(table, {})[name] = value

    def _filled(self, key: str, label: str, text: str, *, is_secret: bool) -> str:
        """Return the text with the answers in place of its placeholders, and note the questions."""
        holes = [*_EXAMPLE_PATH.finditer(text)] or [*_PLACEHOLDER.finditer(text)]
        spans = [hole.span() for hole in holes if not os.path.lexists(text.replace("\0", ""))]
        if is_secret and not text:
            spans = [(0, 0)]
        filled, end = "", 0
        for number, (start, stop) in enumerate(spans):
            answer_key = f"{key}.{number + 1}" if number else key
            answer = self._answers.get(answer_key, "").strip()
            question = Question(
                id=answer_key,
                label=label,
                placeholder=text[start:stop],
                secret=is_secret,
                answered=bool(answer),
            )
            self.server.questions.append(question)
            filled, end = filled + text[end:start] + (answer or text[start:stop]), stop
        return filled + text[end:]


def _is_secret(name: str, text: str) -> bool:
    is_setting = text.startswith(("/", "~")) or text.lower() in ("true", "false", "0", "1")
    return not is_setting and bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(text[:2000]))


def _address_of(entry: dict[str, Any]) -> str:
    return next((entry[key] for key in ADDRESS_KEYS if isinstance(entry.get(key), str)), "")


def _words_of(entry: dict[str, Any]) -> list[str]:
    inner = entry["command"] if isinstance(entry["command"], dict) else entry
    command, arguments = inner.get("command") or inner.get("path"), inner.get("args") or []
    if isinstance(command, str):
        is_line = " " in command and not command.startswith("/") and "\\" not in command
        try:
            command = shlex.split(command) if is_line else [command]
        except ValueError:
            raise Invalid("The command has a quote that is not closed.") from None
    if not isinstance(arguments, list):
        raise Invalid('args must be a list, such as ["-y", "PACKAGE"].')
    if not (isinstance(command, list) and command and command[0]):
        raise Invalid('The command must name a program, such as "npx".')
    words = [_text(word, "args") for word in (*command, *arguments)]
    if words[0].lower() in ("cmd", "cmd.exe") and len(words) > 2 and words[1].lower() == "/c":
        words = words[2:]
    name = re.sub(r"\.(exe|cmd)$", "", re.split(r"[/\\]", words[0])[-1])
    if name in ("docker", "podman"):
        raise Invalid(_CONTAINER.format(name))
    if [name, *words[1:3]] == ["uv", "tool", "run"]:
        return ["uvx", *words[3:]]
    return [name, *words[1:]] if name in ("npx", "uvx") else words


def _texts(table: Any, key: str) -> dict[str, str]:
    if not isinstance(table, dict | None):
        raise Invalid(f'{key} must hold names with their values, such as {{"NAME": "value"}}.')
    given = (table or {}).items()
    return {name: _text(value, key) for name, value in given if value is not None}


def _text(value: Any, key: str) -> str:
    if isinstance(value, dict | list | None) or "\0" in (text := _as_text(value)):
        raise Invalid(f"Each value in {key} must be plain text.")
    return text


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
