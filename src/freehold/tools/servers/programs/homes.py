"""Name the folder that is a stored program's `HOME`, and find those that nothing can reach.

It holds a person's data, so it must not pass to other code that the page puts under the same name.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from freehold.configuration import history, secrets
from freehold.errors import Invalid
from freehold.tools.servers.programs import launchers
from freehold.tools.tool import digest_of

#: This has no colon and no slash, with which a "version" could name another package.
_VERSION = re.compile(r"(?<=[\w\]])[@<>=!~][\w.^~*+,<>=!-]+$")
#: This goes by the word alone, so that every machine comes to the same name.
_PATH = re.compile(r"(--?[\w-]+=)?~?/")
_FOLDER = re.compile(r"[^.]+\.(.+-[0-9a-f]{20})")


def name_of(server: str, entry: Mapping[str, Any]) -> str:
    """Return a name that stays when only the entry's secrets, folders or version change."""
    environment = {
        name: value if isinstance(value, str) and not _PATH.match(value) else None
        for name, value in sorted(entry.get("env", {}).items())
    }
    same = [server, _code_of(entry["command"]), environment, entry.get("network", "none")]
    return f"{server}-{digest_of(same)[:20]}"


def unreachable(
    tx: sa.Connection, workspaces: Iterable[str], in_file: Collection[str]
) -> list[str]:
    """Return the workspaces of programs that no entry has, and that no rollback can bring back."""
    kept, live = {*in_file}, secrets.in_vault(tx)
    newest = {
        key.name: one.value for key, one in history.entries(tx).items() if key.section == "mcp"
    }
    for server, value in history.values_of(tx, "mcp"):
        is_whole = all(secret in live for _, secret in secrets.named_in(value))
        if (
            isinstance(value, dict)
            and value.get("command")
            and (is_whole or value == newest.get(server))
        ):
            kept.add(name_of(server, value))
    return [name for name in workspaces if (it := _FOLDER.fullmatch(name)) and it[1] not in kept]


def _code_of(command: list[str]) -> list[object]:
    with suppress(Invalid):  # Starting the server reports this.
        if package := launchers.parse(command):
            names = [_VERSION.sub("", name) for name in package.packages]
            arguments = [word for word in package.arguments if not _PATH.match(word)]
            return [package.launcher, names, package.options, package.program, arguments]
    # The first path may be the script that an interpreter runs.
    program, *arguments = command
    script = next(filter(_PATH.match, arguments), None)
    return [program, script, [word for word in arguments if not _PATH.match(word)]]
