"""A folder of Markdown notes, which the settings call a vault."""

import asyncio
import os
import re
from pathlib import Path

import yaml

from freehold.errors import Unavailable
from freehold.home import write_atomically
from freehold.notifications.channels import text
from freehold.notifications.channels.base import Channel, OutgoingMessage, Output, Unreachable
from freehold.settings.page import path_for_use
from freehold.store.schema import time_of

_NAMED_FENCE = re.compile(r"^([ >*+\d.)-]*+(?:`{3,}+(?!.*`)|~{3,}+)) *+(?=\S)", re.MULTILINE)


class NotesChannel(Channel):
    repeatable = True

    async def send(self, output: Output, message: OutgoingMessage) -> str:
        folder = await asyncio.to_thread(self._folder, output)
        try:
            await asyncio.to_thread(_write, folder, message)
        except OSError as error:
            raise Unreachable(f"Cannot write to {folder}: {error.strerror}.") from error
        return ""

    async def check(self, output: Output) -> str:
        folder = await asyncio.to_thread(self._folder, output)
        if not os.access(folder if folder.exists() else folder.parent, os.W_OK):
            raise Unreachable(f"Cannot write to {folder}.")
        return f"notes go to {folder}"

    def _folder(self, output: Output) -> Path:
        try:
            return path_for_use(self.home, output.settings.path or "")
        except Unavailable as error:  # The outbox would take this for an outage of the database.
            raise Unreachable(str(error)) from error


def _write(folder: Path, message: OutgoingMessage) -> None:
    title, at = text.one_line(message.title), time_of(message.id).astimezone()
    words = " ".join(re.sub(r"[^\w -]", " ", title).split())[:50]
    path = folder / f"{at:%Y-%m-%d} {words} {message.id[-6:]}.md"
    fields = {"created": at.replace(microsecond=0), "source": message.link or "Freehold"}
    body = _escape(
        "\n\n".join(filter(None, [title and f"# {title}", message.text, message.footer]))
    )
    # Only the last folder is made, since a missing vault may be a disk that is not mounted.
    folder.mkdir(exist_ok=True)
    note = f"---\n{yaml.safe_dump(fields)}---\n{body}\n"
    if not path.exists():  # Its owner may have edited it since the first attempt.
        write_atomically(path, note.encode(), mode=folder.stat().st_mode & 0o666)


def _escape(words: str) -> str:
    """Disarm images, which editors load, and the tags and code that their plug-ins run."""
    words = _NAMED_FENCE.sub(r"\1text ", text.visible(words))
    words = re.sub(r"`\s*(\$?=)", r"`'\1", words)
    return re.sub(r"<(?=[^\s\d=])", "&lt;", words).replace("![", "! [")
