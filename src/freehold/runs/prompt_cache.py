"""The prompts of chats in use, so that a turn need not fold its branch from the ledger again."""

import asyncio
from dataclasses import dataclass

from freehold.context.prompt import Prompt
from freehold.runs.state import RunState

_MOST_CHATS, _MOST_BYTES = 128, 32 << 20
_KEPT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class _Kept:
    run_id: str
    prompt: Prompt
    bytes: int
    expiry: asyncio.TimerHandle


class PromptCache:
    """Holds each chat's prompt as its last run left it. An ended run's prompt never changes."""

    def __init__(self) -> None:
        #: The entries by chat id, oldest first.
        self._kept: dict[str, _Kept] = {}
        self._bytes = 0

    def keep(self, run: RunState, prompt: Prompt) -> None:
        chat_id = run.started.chat
        if run.ended and run.asked and chat_id and not run.started.purpose:
            self.forget(chat_id)
            expiry = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self.forget, chat_id)
            self._kept[chat_id] = _Kept(run.id, prompt, run.asked.bytes, expiry)
            self._bytes += run.asked.bytes
            while len(self._kept) > _MOST_CHATS or self._bytes > _MOST_BYTES:
                self.forget(next(iter(self._kept)))

    def take(self, run: RunState) -> Prompt | None:
        """Remove and return the prompt that this run starts from. The run may then change it."""
        chat_id = run.started.chat or ""
        kept = self._kept.get(chat_id)
        if kept is None or kept.run_id != run.started.parent or run.started.purpose:
            return None
        self.forget(chat_id)
        return kept.prompt

    def forget(self, chat_id: str) -> None:
        if kept := self._kept.pop(chat_id, None):
            kept.expiry.cancel()
            self._bytes -= kept.bytes
