"""Memories in a prompt. The ledger holds only a mark for each, which is filled in for each request,
so that forgetting one leaves no copy behind."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from freehold.memory.tables import forgotten
from freehold.store.statement import Statement, given

FORGOTTEN = "[forgotten]"

_MARK = re.compile("⟦([0-9a-f]{25})⟧")
_WORD_START = re.compile(r"(?<![A-Za-z0-9])\S")
_MID_WORD = re.compile(r"(?<=[A-Za-z0-9])[A-Za-z0-9]")
_TRACES = Statement(
    sa.select(forgotten.c.id, forgotten.c.length, forgotten.c.digest).where(
        forgotten.c.id.in_(given("ids")) | (forgotten.c.chat_id == given("chat"))
    )
)


def mark(memory_id: str) -> str:
    return f"⟦{memory_id}⟧"


def marked_in(value: Any) -> set[str]:
    return set(_MARK.findall(json.dumps(value, ensure_ascii=False)))


def fill(value: Any, texts: Mapping[str, str]) -> Any:
    """Only the marks that `texts` names. Anyone can type one, and it must fetch nothing."""
    if not texts:
        return value
    return _each_text(
        value, lambda text: _MARK.sub(lambda found: texts.get(found[1], found[0]), text)
    )


@dataclass(frozen=True)
class Trace:
    """By this, a forgotten memory's text is known where a model or a person repeated it."""

    id: str
    length: int
    digest: str

    @classmethod
    def of(cls, memory_id: str, text: str) -> "Trace":
        core = text.strip().rstrip(".!。") or text
        return cls(memory_id, len(core), _hint(core) + _digest(memory_id, core))

    def scrub(self, text: str) -> str:
        kept, at = list[str](), 0
        for start in (found.start() for found in _WORD_START.finditer(text)):
            end = start + self.length
            likely = start >= at and self.digest.startswith(
                _hint(text[start : min(end, start + 16)])
            )
            same = likely and self.digest.endswith(_digest(self.id, text[start:end]))
            if same and not _MID_WORD.match(text, end):
                kept, at = [*kept, text[at:start], FORGOTTEN], end
        return "".join([*kept, text[at:]])


def traces_of(tx: sa.Connection, ids: Collection[str], chat_id: str | None) -> list[Trace]:
    """Of these, and of any that the chat has had, on any branch or in a subagent."""
    return [*{Trace(**row) for row in _TRACES.run(tx, ids=[*ids], chat=chat_id)}]


def scrub(value: Any, traces: Sequence[Trace]) -> Any:
    def scrubbed(text: str) -> str:
        for trace in traces:
            text = trace.scrub(text)
        return text

    return _each_text(value, scrubbed) if traces else value


def _hint(text: str) -> str:
    """Eight bits, which rule out most places cheaply and tell next to nothing."""
    return f"{zlib.crc32(text[:16].lower().encode()) & 255:02x}"


def _digest(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}{text.lower()}".encode()).hexdigest()


def _each_text(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    """The texts of messages, but not their roles, ids or images."""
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
