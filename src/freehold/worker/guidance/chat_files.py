"""The files of a chat, and how much of each the model has been shown.

Nothing from a file is passed on from here unless a call has already brought it into the prompt. So
a read that policy refused or redacted stays that way.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import orjson

from freehold.context.prompt import Prompt
from freehold.errors import FreeholdError
from freehold.models.apis.prompted import plain_text
from freehold.reader.reader import decode
from freehold.reader.table_columns import Column
from freehold.reader.table_layout import Table
from freehold.tools.content.tables import FEW_VALUES, TableLoader, described, table_loaders_of
from freehold.tools.results import REDACTED
from freehold.tools.tool import ToolContext

#: A file up to this size is edited by writing it out again.
_REWRITTEN_BYTES, _MAX_REWRITTEN = 1000, 3
_FILE_NAME = re.compile(r"\w\.(?:txt|md|csv|json|ini|toml|ya?ml|py|js|sh|html|xlsx|docx)\b")
_READ_BYTES, _MAX_LINES = 1 << 20, 200
#: A longer text of a column is not shown to a model that calculates.
_TEXT_CHARACTERS = 100
_PLAIN_TEXT = re.compile(r"[^,;\n]+")


@dataclass(frozen=True)
class ChatFiles:
    context: ToolContext
    prompt: Prompt
    message: str

    @property
    def attached(self) -> list[str]:
        return [file.path for file in self.context.started.files]

    @cached_property
    def meant(self) -> list[str]:
        """The files that the message names or came with, or else the latest. The last is newest."""
        message, files = self.message[:20_000].lower(), self.prompt.files
        named = [
            path
            for path in files
            if path in self.attached
            or re.search(rf"(?<!\w){re.escape(PurePosixPath(path).stem.lower())}(?!\w)", message)
        ]
        return named or ([] if _FILE_NAME.search(message) else files[-_MAX_REWRITTEN:])

    def to_rewrite(self) -> dict[str, str]:
        """Return the text of each file that may be meant, if all are short and were seen whole."""
        texts = {path: self._text(path) or "" for path in self.meant}
        for text in texts.values():
            has_fence = re.search(r"^(?:``|</co)", text, re.MULTILINE)
            is_seen = all(line in self._shown for line in text.split("\n"))
            if not text or len(text.encode()) > _REWRITTEN_BYTES or has_fence or not is_seen:
                return {}
        return texts if len(texts) <= _MAX_REWRITTEN else {}

    def unique_lines(self) -> list[str]:
        """Return the lines that the model has seen, and that could each be replaced."""
        lines = []
        for text in filter(None, map(self._text, self.meant)):
            counts = Counter(text.split("\n"))
            seen = [line for line in counts if line.strip() and line in self._shown]
            lines += [line for line in seen[: _MAX_LINES + 1] if text.count(line) == 1]
        return lines if len(lines) <= _MAX_LINES else []

    def is_untouched(self, path: str) -> bool:
        """Return whether no call in the prompt has read or written the file."""
        return all(given.get("path") != path for given in self._arguments)

    async def loaders(self) -> list[TableLoader]:
        """Return how to load each table of the file that is meant, if its outline was shown."""
        for path in reversed(self.meant or self.prompt.files):
            loaders = await table_loaders_of(self.context, path)
            if loaders and f"In python: {loaders[0].line}" in self._shown:
                return [one for one in loaders if not _is_a_cover(one.table)] or loaders
        return []

    async def loader(self) -> TableLoader | None:
        """Return how to load the table that the chat's code used last, or else the longest."""
        loaders = await self.loaders()
        for given in reversed(self._arguments):
            for loader in loaders:
                if loader.line in given.get("code", ""):
                    return loader
        return max(loaders, key=lambda loader: loader.table.row_count, default=None)

    def columns_of(self, table: Table) -> str:
        """Describe the columns, with some texts of each. Return "" if any of it was withheld."""
        shown, parts = "\n".join(self._shown), []
        if REDACTED in shown:
            return ""
        for column in table.columns:
            part = described(column, table, values=False)
            if part not in shown:
                return ""
            texts = self._texts_of(column, shown) if column.kind == "text" else []
            parts.append(f"{part}: {', '.join(texts)}" if texts else part)
        return "; ".join(parts)

    def _texts_of(self, column: Column, shown: str) -> list[str]:
        """Return all its texts if they are few, or else two and those that the message names."""
        texts = column.values
        if len(texts) > FEW_VALUES:
            said = self.message[:2000].casefold()
            named = [text for text in texts if text.casefold() in said]
            texts = [*dict.fromkeys([*named[:FEW_VALUES], *texts[:2]])]
        seen = [text for text in texts if text in shown and len(text) <= _TEXT_CHARACTERS]
        # A text with a comma in it would read as two.
        listed = [text if _PLAIN_TEXT.fullmatch(text) else repr(text) for text in seen]
        return [*listed, "..."] if 0 < len(seen) < len(column.values) else listed

    @cached_property
    def _arguments(self) -> list[dict[str, str]]:
        calls = [
            call for message in self.prompt.history for call in message.get("tool_calls") or []
        ]
        texts = []
        for call in calls:
            with suppress(orjson.JSONDecodeError, AttributeError):  # A client wrote that history.
                given = orjson.loads(call["function"]["arguments"]).items()
                texts.append({name: text for name, text in given if isinstance(text, str)})
        return texts

    @cached_property
    def _shown(self) -> set[str]:
        """Every line that a call has returned or written."""
        texts = [plain_text(m.get("content")) for m in self.prompt.history if m["role"] == "tool"]
        texts += [given.get(key, "") for given in self._arguments for key in ("content", "new")]
        lines = (line.lstrip("\ufeff") for text in texts for line in re.split(r"\r?\n", text))
        return {"", *lines}

    def _text(self, path: str) -> str | None:
        with suppress(FreeholdError), self.context.workspace.reading(path) as file:
            if len(content := file.read(_READ_BYTES + 1)) <= _READ_BYTES:
                return decode(content)[0].replace("\r\n", "\n")
        return None


def _is_a_cover(table: Table) -> bool:
    """Return whether a sheet looks like a cover or a list of notes, and holds no records."""
    has_records = table.has_header or any(column.kind == "number" for column in table.columns)
    return len(table.columns) < 2 or not has_records
