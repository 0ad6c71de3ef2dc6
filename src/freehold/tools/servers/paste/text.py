"""Read JSON as people paste it, and find the servers in it."""

import json
import re
from typing import Any

from freehold.errors import Invalid

MAX_CHARACTERS = 100_000
MAX_SERVERS = 20

#: The keys under which one client or another keeps its servers.
_CONTAINERS = ("mcpServers", "servers", "mcp", "mcp.servers", "context_servers", "mcp_servers")
ADDRESS_KEYS = ("url", "serverUrl", "httpUrl", "uri")

_FENCED = re.compile(r"^[ \t]*```.*\n((?s:.*?))(?:^[ \t]*```|\Z)", re.MULTILINE)
_OPENING, _CLOSING = "\u201c\u201d\u201e", '"\u201c\u201d'
_SINGLE = "'\u2018\u2019"
_PIECE = re.compile(
    r'(?P<text>"(?:\\.|[^"\\\n\u201d]|\u201d(?!\s*[,:\]}]))*"|"(?:\\.|[^"\\\n])*"(?=\s*[,:\]}]))'
    rf'|["{_OPENING}](?P<curly>(?:\\.|[^{_CLOSING}\\\n])*)[{_CLOSING}]'
    rf"|[{_SINGLE}](?P<single>[^{_SINGLE}\n]*)[{_SINGLE}]"
    r"|(?P<ignored>//.*|#.*|/\*(?s:.*?)(?:\*/|\Z)|(?:\.\.\.|\u2026)[ \t]*,?|[\xa0\u200b\ufeff])"
)
_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\\n])*")|,(?=\s*(?:[\]}]|\Z))')
_EXAMPLE = 'It should look like {"mcpServers": {"NAME": {"command": "npx", "args": [...]}}}.'
_PLAINLY = {
    "Expecting ','": "a comma or a closing bracket is missing",
    "Expecting ':'": "a colon is missing",
    "Expecting property": "a name in double quotes is missing",
    "Expecting value": "a value is missing, or lacks its double quotes",
    "Extra data": "something follows the last bracket",
    "Invalid \\": "a backslash must be written twice",
}


def parse(text: str) -> Any:
    """Return the value of pasted text. Raise `Invalid`, with a line but none of its contents."""
    if len(text) > MAX_CHARACTERS:
        raise _invalid(f"That is over the limit of {MAX_CHARACTERS} characters.")
    text = text.replace("\r\n", "\n")
    if fenced := next((found for found in _FENCED.finditer(text) if "{" in found[1]), None):
        text = "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1]
    if "{" not in text:
        raise _invalid(f"Paste the JSON from the server's README. {_EXAMPLE}")
    text = _LAST_COMMA.sub(lambda found: found[1] or "", _PIECE.sub(_mended, text))
    try:
        return json.loads(f"{{{text}}}" if text.lstrip().startswith('"') else text)
    except json.JSONDecodeError as error:
        faults = (words for start, words in _PLAINLY.items() if error.msg.startswith(start))
        fault = next(faults, "a closing quote is missing")
        raise _invalid(f"This cannot be read as JSON: near line {error.lineno}, {fault}.") from None
    except (RecursionError, ValueError):
        raise _invalid(f"This cannot be read as JSON. {_EXAMPLE}") from None


def servers_in(value: Any) -> dict[str, Any]:
    """Return each server's entry by its name. An entry that stands alone has an empty name."""
    while isinstance(value, dict) and not _is_entry(value):
        key = next((key for key in _CONTAINERS if isinstance(value.get(key), dict)), None)
        # A server may itself be called "mcp".
        if key is None or _is_entry(value[key]):
            break
        value = value[key]
    if _is_entry(value):
        return {value["name"] if isinstance(value.get("name"), str) else "": value}
    if not isinstance(value, dict) or not any(map(_is_entry, value.values())):
        raise _invalid(f"There is no server in this with a command or a url. {_EXAMPLE}")
    found = {name: entry for name, entry in value.items() if name not in ("inputs", "$schema")}
    if len(found) > MAX_SERVERS:
        raise _invalid(f"That is over the limit of {MAX_SERVERS} servers in one paste.")
    try:
        json.dumps(found, ensure_ascii=False).encode()
    except (UnicodeError, RecursionError):
        raise _invalid("This holds characters that are not valid text.") from None
    return found


def _is_entry(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    command = value.get("command")
    has_command = "path" in command if isinstance(command, dict) else command is not None
    return has_command or any(isinstance(value.get(key), str) for key in ADDRESS_KEYS)


def _mended(piece: re.Match[str]) -> str:
    match piece.lastgroup:
        case "curly":
            return f'"{piece["curly"]}"'
        case "single":
            return json.dumps(piece["single"])
        case "ignored":
            return " " + "\n" * piece[0].count("\n")  # Errors then name the right line.
    return piece[0]


def _invalid(problem: str) -> Invalid:
    return Invalid(problem, fields={"text": problem})
