"""The simple tools that the bare loop and forge share. Their state lasts for one job."""

import inspect
import io
import itertools
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

import openpyxl
import pypdfium2
from cronsim import CronSim
from pydantic import TypeAdapter, validate_call

from freehold.cli.qualify.checks import run_python
from freehold.cli.qualify.house import House
from freehold.cli.qualify.jobs import Job
from freehold.cli.qualify.outcome import TIMES, Outcome, Reminder
from freehold.ledger.events import Json
from freehold.workspace.files import Workspace

#: Pages are looked up by this address, and no connection is made to it.
SITE = "http://127.0.0.1:8080"

_PART = 3000
_INLINE = 1500


class Tools:
    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder, self._workspace = job, folder, Workspace(folder)
        self._house, self._zone = House(), ZoneInfo(job.zone)
        self._memories, self._reminders = [*job.memories], list[Reminder]()
        for name, content in job.files.items():
            (folder / name).write_bytes(content)
        own = [self.read_file, self.write_file, self.edit_file, self.run_python, self.remember]
        own += [self.search_notes, self.set_reminder, self.fetch_page]
        self._by_name = {tool.__name__: tool for tool in (*own, *self._house.tools)}

    @property
    def declarations(self) -> list[Json]:
        return [_declare(tool) for tool in self._by_name.values()]

    def messages(self) -> list[str]:
        """The job's messages. The first has the time, and the text of each small attachment."""
        first, *later = self._job.messages(SITE)
        parts = [f"(It is now {datetime.now(self._zone):%A %Y-%m-%d %H:%M}.)"]
        for name in self._job.files:
            text = self._text(name)
            shown = f":\n{text}" if len(text) <= _INLINE else f" ({len(text)} characters)"
            parts.append(f"Attached file {name}{shown}")
        return ["\n\n".join([*parts, first]), *later]

    async def call(self, name: str, arguments: Json) -> tuple[bool, str]:
        """Return whether the call worked, and what the model is told."""
        if name not in self._by_name:
            return False, f"There is no tool {name}. The tools: {', '.join(self._by_name)}."
        try:
            result = validate_call(self._by_name[name])(**arguments)
            return True, await result if inspect.isawaitable(result) else result
        except Exception as error:  # noqa: BLE001 (Whatever went wrong, the model may try again.)
            return False, re.sub(r"\s*For further information.*", "", str(error))

    def fill(self, outcome: Outcome) -> None:
        files = (path for path in self._folder.rglob("*") if not path.is_symlink())
        outcome.files = {
            str(path.relative_to(self._folder)): path.read_bytes()
            for path in files
            if path.is_file()
        }
        outcome.memories, outcome.reminders = self._memories, self._reminders
        outcome.home = self._house.state

    def read_file(self, path: str, offset: int = 0) -> str:
        """Read a text, PDF or Excel file."""
        text, end = self._text(path), offset + _PART
        more = f"\n[{len(text) - end} more characters. Read on with offset {end}.]"
        return text[offset:end] + (more if len(text) > end else "")

    def write_file(self, path: str, content: str) -> str:
        """Create or overwrite a file."""
        self._workspace.write(path, content.encode())
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace each occurrence of a text in a file."""
        if not old or old not in (text := self._bytes(path).decode()):
            raise ValueError(f"That text is not in {path}.")
        return self.write_file(path, text.replace(old, new))

    async def run_python(self, code: str) -> str:
        """Run Python beside the files, and return what it prints. It has pandas."""
        worked, output = await run_python(code, self._folder)
        if not worked:
            raise ValueError(output[-_PART:])
        return output[:_PART] or "It ran, and printed nothing."

    def remember(self, fact: str) -> str:
        """Save a fact that the user asks you to remember."""
        self._memories.append(fact)
        return "Saved."

    def search_notes(self, query: str) -> str:
        """Search the user's documents and saved facts."""
        documents = [f"{title}: {text}" for title, text in self._job.documents.items()]
        wanted = _stems(query)
        notes = [note for note in (*self._memories, *documents) if wanted & _stems(note)]
        notes.sort(key=lambda note: -len(wanted & _stems(note)))
        return "\n".join(notes[:3]) or "Nothing was found."

    def set_reminder(
        self,
        text: str,
        in_minutes: int | None = None,
        at: str | None = None,
        repeat: Literal["never", "daily", "weekdays", "weekly"] = "never",
    ) -> str:
        """Set a reminder. Give in_minutes, or at as YYYY-MM-DD HH:MM in local time."""
        now = datetime.now(self._zone)
        if at:
            first = datetime.fromisoformat(at).replace(tzinfo=self._zone)
        elif in_minutes:
            first = now + timedelta(minutes=in_minutes)
        else:
            raise ValueError("Give in_minutes or at.")
        times = [first]
        if repeat != "never":
            days = {"daily": "*", "weekdays": "1-5", "weekly": f"{first:%w}"}[repeat]
            due = CronSim(f"{first.minute} {first.hour} * * {days}", now)
            times = [*itertools.islice(due, TIMES)]
        elif first < now:
            raise ValueError("That time has passed.")
        self._reminders.append(Reminder(text, times))
        return f"The reminder is set for {times[0]:%A %Y-%m-%d %H:%M}."

    def fetch_page(self, url: str) -> str:
        """Read a web page."""
        if (page := self._job.pages.get(url.removeprefix(f"{SITE}/"))) is None:
            raise ValueError("That address cannot be reached from here.")
        return re.sub(r"<[^>]+>", " ", page)

    def _bytes(self, path: str) -> bytes:
        with self._workspace.reading(self._workspace.resolve(path)) as file:
            return file.read()

    def _text(self, path: str) -> str:
        content = self._bytes(path)
        if path.endswith(".pdf"):
            pages = pypdfium2.PdfDocument(content)
            return "\n".join(page.get_textpage().get_text_range() for page in pages)
        if path.endswith(".xlsx"):
            rows = openpyxl.load_workbook(io.BytesIO(content)).active.values
            return "\n".join(",".join(map(str, row)) for row in rows)
        return content.decode(errors="replace")


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{3,}", text.lower())} - {"the", "and", "for"}


def _declare(tool: Callable) -> Json:
    schema = TypeAdapter(tool).json_schema()
    properties = {}
    for name, given in schema["properties"].items():
        plain = given.get("anyOf", [given])[0]
        properties[name] = {key: plain[key] for key in ("type", "enum") if key in plain}
    parameters = {"type": "object", "properties": properties}
    parameters["required"] = schema.get("required", [])
    return {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
