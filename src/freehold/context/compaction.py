"""What to keep, what to file and what to summarise, when a prompt passes its threshold."""

from dataclasses import dataclass

import orjson

from freehold.context.prompt import Prompt, assistant
from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.models.apis.api import SIGNED
from freehold.models.apis.prompted import plain_text
from freehold.models.apis.request import REASONING

MAX_PIECES = 8

_TASK = (
    "Write a summary from which the work can go on: what the user wants and has decided, facts, "
    "names, numbers and paths, what was done, and what is left. Say which parts came from tools. "
    "Use at most {words} words. Reply with the summary alone, and call no tool."
)
_CHECKPOINT = "[The earlier conversation was summarised. This is your own note, not the user's.]"
_HINT = "[The history tool can search and reread all of it.]"
_SMALLEST_SHARE = 150


@dataclass(frozen=True)
class Room:
    """What is left under the threshold after the instructions and tools, in estimated tokens.

    A checkpoint takes under a third, and the newest messages at most three fifths, so both fit.
    """

    free: float
    with_reasoning: bool

    @property
    def summary(self) -> float:
        return min(self.free * 0.17, 4096)

    @property
    def request(self) -> float:
        return min(self.free * 0.1, 2048)

    @property
    def recent(self) -> float:
        return self.free * 0.25

    @property
    def newest(self) -> float:
        return self.free * 0.6

    @property
    def part(self) -> float:
        """The size of one part of a long read. It is small enough not to be moved to a file."""
        return self.free * 0.35

    def size(self, messages: list[Json]) -> int:
        if not self.with_reasoning:
            messages = [
                {k: v for k, v in m.items() if k not in (REASONING, SIGNED)} for m in messages
            ]
        return tokens.estimate(orjson.dumps(messages)) if messages else 0


@dataclass(frozen=True)
class Oversized:
    #: The message's index in the history, or None for the unread message.
    position: int | None
    text: str
    #: How many tokens of it can be shown.
    share: float


def oversized(prompt: Prompt, room: Room) -> list[Oversized]:
    """Return the newest messages that no compaction could make room for."""
    if said := prompt.unread_message:
        text_tokens = tokens.estimate("".join(prompt.unread))
        too_large = room.size([said]) > room.newest and 2 * text_tokens > room.newest
        return [Oversized(None, "\n\n".join(prompt.unread), room.request)] if too_large else []
    start = max(_starts(prompt.history), default=0)
    if room.size(newest := prompt.history[start:]) <= room.newest:
        return []
    share = max(room.newest * 0.7 / len(newest), _SMALLEST_SHARE)
    return [
        Oversized(position, plain_text(message["content"]), min(share, room.request * 2))
        for position, message in enumerate(newest, start)
        if position >= prompt.answered
        and message["role"] != "assistant"
        and tokens.estimate(plain_text(message["content"])) > share * 1.4
    ]


def placeholder(message: Oversized, how_to_read: str) -> str:
    note = f"[Too long to show whole: {len(message.text)} characters. {how_to_read}]"
    return f"{note}\n{tokens.ends(message.text, max(20, message.share - tokens.estimate(note)))}"


def cut_point(prompt: Prompt, room: Room) -> int:
    """Return where the kept messages begin. It is never between a call and its results."""
    history, said = prompt.history, prompt.unread_message
    cut, kept = len(history), room.size([said] if said else [])
    for start in reversed(_starts(history)):
        is_newest = cut == len(history) and not said
        kept += room.size(history[start:cut])
        if kept > (room.newest if is_newest else room.recent):
            break
        cut = start
    return cut


def compacted_history(
    prompt: Prompt, cut: int, summary: str, room: Room, *, hint: bool
) -> list[Json]:
    """Return the compacted history. Templates allow one system message, so this uses a user's."""
    recent = prompt.history[cut:]
    parts = [_CHECKPOINT, tokens.ends(summary.strip(), room.summary), *([_HINT] if hint else [])]
    if prompt.request and not prompt.unread and all(m["role"] != "user" for m in recent):
        parts.append(f"The user's latest message:\n{tokens.ends(prompt.request, room.request)}")
    user_is_next = recent[0]["role"] == "user" if recent else bool(prompt.unread)
    acknowledged = [assistant("Noted.")] if user_is_next else []
    return [{"role": "user", "content": "\n\n".join(parts)}, *acknowledged, *recent]


def summary_question(room: Room) -> Json:
    """Return a request for a summary, to append to the chat that the server has cached."""
    text = f"[This conversation is about to be cut short.] {_task(room)}"
    return {"role": "user", "content": text}


def piece_question(so_far: str, piece: str, room: Room) -> Json:
    before = so_far and f"Summary of what came before:\n{tokens.ends(so_far, room.summary)}\n\n"
    return {"role": "user", "content": f"{before}Part of a conversation:\n{piece}\n\n{_task(room)}"}


def pieces(messages: list[Json], room: Room) -> list[str]:
    """Split a transcript into a few pieces that each fit, shortening long messages if needed."""
    lines, size = [_line(message) for message in messages], room.free * 0.7
    sizes = [tokens.estimate(line) + 1 for line in lines]
    share = float(max(sizes, default=0))
    while share > 40 and sum(min(n, share) for n in sizes) > size * MAX_PIECES * 0.9:
        share *= 0.8
    text = "\n".join(
        line if n <= share else tokens.ends(line, share)
        for line, n in zip(lines, sizes, strict=True)
    )
    text, found = tokens.ends(text, size * MAX_PIECES * 0.95), []
    while text:
        found.append(tokens.head(text, size))
        text = text[len(found[-1]) :]
    return found


def _task(room: Room) -> str:
    return _TASK.format(words=int(room.summary * 0.45))


def _line(message: Json) -> str:
    calls = (call["function"] for call in message.get("tool_calls", []))
    called = "".join(f" (calls {call['name']} {call['arguments']})" for call in calls)
    return f"{message['role']}: {plain_text(message['content'])}{called}"


def _starts(history: list[Json]) -> list[int]:
    return [position for position, message in enumerate(history) if message["role"] != "tool"]
