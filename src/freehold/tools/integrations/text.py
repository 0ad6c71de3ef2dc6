"""Format an integration's results as short text, with a note on what is left out."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

#: Under the gateway's limit, which would cut the middle out of a list.
MAX_CHARACTERS = 12_000


def fitting(lines: Iterable[str], most: int) -> list[str]:
    kept, room = list[str](), MAX_CHARACTERS
    for line in lines:
        room -= len(line) + 1
        if len(kept) == most or (room < 0 and kept):
            break
        kept.append(line)
    return kept


def listing(lines: Iterable[str], total: int, most: int, advice: str) -> str:
    kept = fitting(lines, most)
    note = f"[{len(kept)} of {total} are shown. {advice}]"
    return "\n".join([*kept, note] if len(kept) < total else kept)


def cut(text: str, most: int) -> str:
    """Shorten a text to one line. Mask it first, since a cut could leave half of a secret."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}…"


def labelled(labels: Mapping[str, str]) -> str:
    """Write labels as a selector, which can be pasted into the next query."""
    name, rest = labels.get("__name__", ""), sorted(labels.keys() - {"__name__"})
    pairs = ", ".join(f"{key}={json.dumps(labels[key], ensure_ascii=False)}" for key in rest)
    return f"{name}{{{pairs}}}" if pairs or not name else name


def moment(at: float | datetime) -> str:
    when = at if isinstance(at, datetime) else datetime.fromtimestamp(at, UTC)
    return when.astimezone().isoformat(" ", "seconds")
