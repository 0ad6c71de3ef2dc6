"""A folder of Markdown notes."""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from freehold.home import write_atomically
from freehold.notifications.channels import text
from freehold.notifications.channels.output import Message, Output, Unreachable
from freehold.store.schema import time_of


@dataclass(frozen=True)
class Notes(Output):
    repeatable = True

    folder: Path

    async def send(self, message: Message) -> str:
        try:
            return await asyncio.to_thread(self._write, message)
        except OSError as error:
            raise Unreachable(f"Cannot write to {self.folder}: {error.strerror}.") from error

    async def check(self) -> str:
        if not os.access(self.folder if self.folder.exists() else self.folder.parent, os.W_OK):
            raise Unreachable(f"Cannot write to {self.folder}.")
        return f"notes go to {self.folder}"

    def _write(self, message: Message) -> str:
        title, at = text.one_line(message.title), time_of(message.id).astimezone()
        words = " ".join(re.sub(r"[^\w -]", " ", title).split())[:50]
        path = self.folder / f"{at:%Y-%m-%d} {words} {message.id[-6:]}.md"
        fields = {"created": at.replace(microsecond=0), "source": message.link or "Freehold"}
        parts = (f"# {title}" * bool(title), message.text, message.footer)
        body = text.for_notes("\n\n".join(filter(None, parts)))
        # Only the last folder is made, since a missing vault may be a disk that is not mounted.
        self.folder.mkdir(exist_ok=True)
        note = f"---\n{yaml.safe_dump(fields)}---\n{body}\n"
        if not path.exists():  # Its owner may have edited it since the first try.
            write_atomically(path, note.encode(), mode=self.folder.stat().st_mode & 0o666)
        return ""
