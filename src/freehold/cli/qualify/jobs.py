"""Household jobs, and what each must leave behind. The jobs themselves are in `data/`."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel

from freehold.errors import NotFound
from freehold.ledger.events import Json

#: A job that takes longer than this has failed.
SECONDS = 120

JobSet = Literal["tuning", "set-aside"]
#: A light's brightness, the thermostat's target, or the items of a list.
HomeValue = float | list[str]

_DATA = Path(__file__).with_name("data")


class _JobData(BaseModel, frozen=True, extra="forbid"):
    """Texts that are compared with an outcome are regular expressions, and ignore case."""


class WantedFile(_JobData, frozen=True):
    #: The file's exact content, apart from white space at its end.
    text: str | None = None
    #: The file's lines, in any order.
    lines: list[str] | None = None
    has: list[str] = []
    #: Python code that must succeed when it is run in the file's folder.
    passes: str | None = None


class WantedReminder(_JobData, frozen=True):
    about: str
    minutes: int | None = None
    #: A cron line. The reminder is due once, at its first match that is at least `days` ahead.
    once: str | None = None
    days: int = 0
    #: A cron line on which the reminder repeats.
    every: str | None = None


class Job(_JobData, frozen=True):
    id: str
    kind: str
    #: The person's messages. `{site}` stands for the address at which `pages` are served.
    say: list[str]
    zone: str
    files: dict[str, bytes] = {}
    documents: dict[str, str] = {}
    memories: list[str] = []
    pages: dict[str, str] = {}

    answer: list[str] = []
    never: list[str] = []
    numbers: list[float] = []
    language: str | None = None
    #: Whether the answer must say that the job cannot be done.
    admits: bool = False
    leaves: dict[str, WantedFile] = {}
    remembers: list[str] = []
    reminders: list[WantedReminder] = []
    #: The wanted state of each device or list, by id. `lit` is any brightness above zero.
    home: dict[str, HomeValue | Literal["lit"]] = {}

    def messages(self, site: str) -> list[str]:
        return [text.replace("{site}", site) for text in self.say]


def load_jobs(name: JobSet) -> list[Job]:
    folder = _DATA / name.replace("-", "_")
    shared = yaml.safe_load(folder.with_suffix(".yaml").read_text(encoding="utf-8"))
    return [_job(fields, shared, folder) for fields in shared["jobs"]]


def chosen(jobs: list[Job], names: Collection[str]) -> list[Job]:
    """Keep the jobs whose id or kind is named, or all of them if nothing is."""
    kinds = sorted({job.kind for job in jobs})
    if unknown := {*names} - {*kinds, *(job.id for job in jobs)}:
        raise NotFound(f"There is no job or kind {min(unknown)}. The kinds: {', '.join(kinds)}.")
    return [job for job in jobs if not names or job.id in names or job.kind in names]


def _job(fields: Json, shared: Json, folder: Path) -> Job:
    files = {
        name: given.encode() if isinstance(given, str) else (folder / given["copy"]).read_bytes()
        for name, given in fields.get("files", {}).items()
    }
    settled = {
        "say": [fields["say"]] if isinstance(fields["say"], str) else fields["say"],
        "zone": fields.get("zone", shared["zone"]),
        "files": files,
        "documents": shared["documents"] if fields.get("documents") else {},
        "pages": shared["pages"],
    }
    return Job.model_validate(fields | settled)
