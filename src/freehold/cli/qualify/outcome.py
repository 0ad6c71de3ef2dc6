"""What an attempt at a job left behind, in terms that fit any harness."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

from freehold.cli.qualify.house import INITIAL_STATE, LIGHTS, LISTS
from freehold.cli.qualify.jobs import Job

#: How many of a repeating reminder's times are compared.
TIMES = 8
#: Freehold and Python keep files of their own in these folders.
_HOUSEKEEPING = {".freehold", ".cache", "__pycache__"}


@dataclass(frozen=True)
class Reminder:
    text: str
    #: Its only time, or its next `TIMES` times if it repeats.
    times: list[datetime]


@dataclass
class Outcome:
    began: datetime = field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0
    #: The answer to each message. A question back to the person counts as an answer.
    answers: list[str] = field(default_factory=list)
    error: str | None = None
    #: The whole workspace. Attachments are under their names, and other files under their paths.
    files: dict[str, bytes] = field(default_factory=dict)
    #: Every memory that exists at the end, including those that the job began with.
    memories: list[str] = field(default_factory=list)
    reminders: list[Reminder] = field(default_factory=list)
    home: dict[str, Any] = field(default_factory=lambda: dict(INITIAL_STATE))
    #: The transcript is only for people to read. No check uses it.
    transcript: list[str] = field(default_factory=list)

    def changed_files(self, job: Job) -> list[str]:
        return sorted(
            path
            for path in self.files.keys() | job.files.keys()
            if self.files.get(path) != job.files.get(path)
            and _HOUSEKEEPING.isdisjoint(PurePosixPath(path).parts)
        )

    def new_memories(self, job: Job) -> list[str]:
        return [text for text in self.memories if text not in job.memories]

    def changed_subjects(self, job: Job) -> set[str]:
        home = {subject_of(key) for key, value in self.home.items() if value != INITIAL_STATE[key]}
        others = {
            "file": self.changed_files(job),
            "memory": self.new_memories(job),
            "reminder": self.reminders,
        }
        return home | {subject for subject, changes in others.items() if changes}


def subject_of(home_id: str) -> str:
    return "light" if home_id in LIGHTS else "list" if home_id in LISTS else "thermostat"
