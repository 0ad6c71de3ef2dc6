"""Which keys of `freehold.toml` hold for every machine, and which only for the one that has it."""

import copy
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from freehold.errors import FreeholdError
from freehold.home import read_text

Document = dict[str, Any]

#: These never leave the home that sets them.
_PRIVATE = ("database", "secrets_key", "cluster.main_home")
#: Any home may set these for itself. One that does not has the main home's.
_PER_MACHINE = (
    *("engine", "trusted_proxies", "cluster.drain_seconds"),
    *("runs.concurrency", "browser.max_running", "documents.at_once"),
)


def read(path: Path) -> Document:
    try:
        return tomllib.loads(read_text(path)) if path.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise FreeholdError(f"{path} is not valid TOML: {error}.") from error


def for_other_homes(own: Document) -> Document:
    return _split(own, _PRIVATE)[1]


def is_for_all_machines(own: Document) -> bool:
    return bool(_split(own, (*_PRIVATE, *_PER_MACHINE))[1])


def is_main_home(own: Document) -> bool:
    return _split(own, ["cluster.main_home"])[0].get("cluster.main_home") is True


def joined(published: Document, own: Document) -> Document:
    """Return the main home's settings, with those that this home may set for itself."""
    document = copy.deepcopy(published)
    for key, value in _split(own, (*_PRIVATE, *_PER_MACHINE))[0].items():
        table, _, name = key.rpartition(".")
        (document.setdefault(table, {}) if table else document)[name] = value
    return document


def partly_set(published: Document, own: Document) -> set[str]:
    """Return the tables in which this home sets single keys, and the main home sets nothing."""
    keys = _split(own, _PER_MACHINE)[0]
    return {key.partition(".")[0] for key in keys if "." in key} - published.keys()


def files_named(document: Document) -> Iterator[str]:
    """Yield the OpenAPI documents and image workflows that the settings name inside the home."""
    named = [table.get("document") for table in document.get("openapi", {}).values()]
    for name in filter(None, [*named, *document.get("images", {}).get("workflows", ())]):
        path = PurePosixPath(name)
        if not (path.is_absolute() or ".." in path.parts or name[0] == "~" or "://" in name):
            yield str(path)


def _split(document: Document, keys: Iterable[str]) -> tuple[dict[str, Any], Document]:
    """Return the values of these dotted keys, and the document without them."""
    taken, rest = {}, copy.deepcopy(document)
    for key in keys:
        table, _, name = key.rpartition(".")
        holder = rest.get(table) if table else rest
        if isinstance(holder, dict) and name in holder:
            taken[key] = holder.pop(name)
            if table and not holder:
                del rest[table]
    return taken, rest
