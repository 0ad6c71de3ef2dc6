"""The tool that searches and rereads the saved chat, whatever has been summarised."""

import asyncio
import re
from collections.abc import Sequence

from pydantic import Field

from freehold.errors import FreeholdError
from freehold.models import tokens
from freehold.tools.tool import Result, Tool, ToolContext

_MATCHES = 8
_AROUND = 120


class History(Tool, frozen=True):
    """Search this chat's earlier messages for `query`, or reread one by its number."""

    name = "history"
    declared_effect = "read"
    grants = frozenset()

    query: str = Field("", max_length=500)
    message: int = Field(0, ge=0, lt=1 << 53)
    offset: int = Field(0, ge=0, lt=1 << 53)

    async def run(self, context: ToolContext) -> Result:
        messages = await context.saved_messages()
        if self.message:
            return Result(self._reread(messages, context.room))
        if not self.query.strip():
            raise FreeholdError(f"Give a query, or a message from 1 to {len(messages)}.")
        return Result(await asyncio.to_thread(self._search, messages, context.room))

    def _reread(self, messages: Sequence[str], room: int) -> str:
        if self.message > len(messages):
            raise FreeholdError(f"The messages go from 1 to {len(messages)}.")
        rest = messages[self.message - 1][self.offset :]
        part = tokens.head(rest, room)
        if len(part) == len(rest):
            return part
        return f"{part}\n[More: continue with offset={self.offset + len(part)}]"

    def _search(self, messages: Sequence[str], room: int) -> str:
        words = [re.compile(re.escape(word), re.IGNORECASE) for word in {*self.query.split()}]
        places = [
            [found.start() if (found := w.search(text)) else -1 for w in words] for text in messages
        ]
        # A word that few messages have says more than one that most have.
        weights = [1 / (1 + sum(row[n] >= 0 for row in places)) for n in range(len(words))]
        ranked = []
        for number, row in enumerate(places, 1):
            if hits := [(weight, at) for weight, at in zip(weights, row, strict=True) if at >= 0]:
                ranked.append((-sum(weight for weight, _ in hits), number, max(hits)[1]))
        lines = []
        for _, number, at in sorted(ranked)[:_MATCHES]:
            start = max(0, at - _AROUND)
            excerpt = " ".join(messages[number - 1][start : at + 2 * _AROUND].split())
            lines.append(f"message={number} offset={start}: {excerpt}")
        return tokens.head("\n".join(lines), room) or "No message has any of those words."
