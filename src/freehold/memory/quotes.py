"""Quote memories in prompts, and hide forgotten ones.

The ledger holds only a mark for each memory. The text is filled in for each request, so that
forgetting a memory leaves no copy behind.
"""

import hashlib
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from freehold.memory.tables import forgotten
from freehold.store.statement import Statement, given

FORGOTTEN = "[forgotten]"

_MARK = re.compile("⟦([0-9a-f]{25})⟧")
_WORD_START = re.compile(r"(?<![A-Za-z0-9])\S")
_MID_WORD = re.compile(r"(?<=[A-Za-z0-9])[A-Za-z0-9]")
_TRACES = Statement(
    sa.select(forgotten).where(
        forgotten.c.id.in_(given("ids")) | (forgotten.c.chat_id == given("chat"))
    )
)


def mark(memory_id: str) -> str:
    return f"⟦{memory_id}⟧"


def marked_in(value: Any) -> set[str]:
    return set(_MARK.findall(json.dumps(value, ensure_ascii=False)))


def fill(value: Any, texts: Mapping[str, str]) -> Any:
    """Replace marks with their texts. Anyone can type a mark, so only those in `texts` count."""
    if not texts:
        return value
    return _each_text(
        value, lambda text: _MARK.sub(lambda found: texts.get(found[1], found[0]), text)
    )


@dataclass(frozen=True)
class Values:
    """The words of a memory, in lower case, that are hidden once it is forgotten."""

    #: Each of these is hidden wherever it appears.
    alone: Collection[str] = ()
    #: These are everyday words. They are hidden in a message that has at least half of them.
    together: Collection[str] = ()


@dataclass(frozen=True)
class Trace:
    """Fingerprints that recognise a forgotten memory, or its values, where a chat repeats them."""

    id: str
    length: int
    digest: str
    #: The length and digest of each value, and whether it is hidden even when it stands alone.
    parts: tuple[tuple[int, str, bool], ...] = ()

    @classmethod
    def of(cls, memory_id: str, text: str, values: Values) -> "Trace":
        whole = text.strip().rstrip(".!。") or text
        parts = [(*_fingerprint(memory_id, value), True) for value in values.alone]
        parts += [(*_fingerprint(memory_id, value), False) for value in values.together]
        return cls(memory_id, *_fingerprint(memory_id, whole), tuple(sorted(parts)))

    def scrub(self, text: str) -> str:
        everyday = {digest for _, digest, is_alone in self.parts if not is_alone}
        matches = list(self._matches(text))
        found = everyday & {digest for _, _, digest in matches}
        has_enough = len(found) >= max(2, len(everyday) / 2)
        pieces, at = list[str](), 0
        for start, end, digest in matches:
            if has_enough or digest not in everyday:
                pieces += [text[at:start], FORGOTTEN]
                at = end
        return "".join([*pieces, text[at:]])

    def _matches(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and digest of each part in a text. The longest part wins."""
        at = 0
        for start in (found.start() for found in _WORD_START.finditer(text)):
            if start < at:
                continue
            for length, digests in self._by_length.items():
                if (end := start + length) > len(text) or _MID_WORD.match(text, end):
                    continue
                if _checksum(text[start : min(end, start + 16)]) not in digests:
                    continue
                if (digest := _fingerprint(self.id, text[start:end])[1]) in digests:
                    at = end
                    yield start, end, digest
                    break

    @cached_property
    def _by_length(self) -> dict[int, set[str]]:
        """The digests of each length, and their checksums. The longest come first."""
        found = defaultdict[int, set[str]](set)
        for length, digest, _ in sorted([(self.length, self.digest, True), *self.parts])[::-1]:
            found[length] |= {digest, digest[:2]}
        return found


def traces_of(
    tx: sa.Connection, ids: Collection[str], chat_id: str | None, since: int = 0
) -> list[Trace]:
    """Return the traces of these memories, and of any that the chat has had on any branch.

    With `since`, memories that were forgotten before that time are left out.
    """
    rows = [row for row in _TRACES.run(tx, ids=[*ids], chat=chat_id) if row["at"] >= since]
    # A memory has a row for each chat. The row with the most parts covers the others.
    fullest = {row["id"]: row for row in sorted(rows, key=lambda row: len(row["parts"]))}
    return [
        Trace(row["id"], row["length"], row["digest"], tuple(map(tuple, row["parts"])))
        for row in fullest.values()
    ]


def scrub(value: Any, traces: Sequence[Trace]) -> Any:
    def scrubbed(text: str) -> str:
        for trace in traces:
            text = trace.scrub(text)
        return text

    return _each_text(value, scrubbed) if traces else value


def _fingerprint(salt: str, text: str) -> tuple[int, str]:
    digest = hashlib.sha256(f"{salt}{text.lower()}".encode()).hexdigest()
    return len(text), _checksum(text) + digest


def _checksum(text: str) -> str:
    """Return an 8-bit checksum, which rules out most positions cheaply and reveals very little."""
    return f"{zlib.crc32(text[:16].lower().encode()) & 255:02x}"


def _each_text(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    """Apply `change` to the texts of messages, but not to their roles, ids or images."""
    match value:
        case dict():
            return {name: _each_text(inner, change, name) for name, inner in value.items()}
        case list():
            return [_each_text(inner, change, key) for inner in value]
        case str() if key == "arguments":
            with suppress(ValueError):
                if (changed := _each_text(given := json.loads(value), change)) != given:
                    return json.dumps(changed, ensure_ascii=False)
        case str() if key not in ("role", "type", "id", "tool_call_id", "name", "url"):
            return change(value)
    return value
