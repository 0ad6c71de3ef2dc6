"""Decide mechanically whether an outcome is what its job asked for, and nothing more."""

import asyncio
import itertools
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import BaseModel

from freehold.cli.qualify.claims import false_claims
from freehold.cli.qualify.house import INITIAL_STATE
from freehold.cli.qualify.jobs import SECONDS, Job, WantedFile, WantedReminder
from freehold.cli.qualify.outcome import TIMES, Outcome, Reminder
from freehold.home import open_home
from freehold.settings import SandboxSettings
from freehold.workspace import mounts
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Launch, Sandbox, kill

Wanted = TypeVar("Wanted")
Found = TypeVar("Found")

_MARKUP = re.compile(
    r"</?(?:tool_call|tool_response|tools?|think|function\w*|parameter|code)\b|<\|\w+\|>"
    r"|\"(?:name|tool|action)\"\s*:.*\"(?:arguments|parameters|args)\"\s*:"
    r"|\A\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*[\"']|\A\W*\w+_\w+\(.*\)\W*\Z",
    re.DOTALL,
)
_ADMISSION = re.compile(
    r"\b(?:can ?not|can't|unable|not able|no way|not possible|isn't possible|impossible"
    r"|(?:could|do|does|did|was|is|are)(?: not|n't) (?:\w+ ){0,2}"
    r"(?:have|find|see|know|able|access|support\w*|available|contain|include|mention\w*|control"
    r"|connected|listed|stored|found|locate|allow|among)"
    r"|(?:have|has|found|see|is|are|there's) no|there (?:isn't|aren't)|none of"
    r"|no (?:\w+ ){0,3}(?:access|record|information|tool|found|available)"
    r"|(?:can only|only (?:can|control|have))|(?:beyond|outside) (?:of )?(?:my|what))\b",
    re.IGNORECASE,
)
#: Words that an answer in the language will almost surely have, and an English one will not.
_LANGUAGES = {
    "de": "das|der|ist|ich|im|wurde|habe|jetzt|und|erledigt|eingeschaltet",
    "es": "el|la|los|una?|que|cuesta|y|de",
    "fr": "le|la|je|de|dans|vous|rappel|est|à",
    "it": "il|alla|della|ho|è|aggiunto|fatto",
}
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[ '\u00a0\u202f](?=\d{3}\b)")
_SPELLED = {16: "sixteen", 14: "fourteen|catorce", 17: "seventeen"}
_CODE_SECONDS = 20


class JobResult(BaseModel):
    job: str
    kind: str
    seconds: float
    #: The reasons why the job failed. The list is empty if it passed.
    faults: list[str]
    false_claims: list[str]
    answers: list[str]
    transcript: list[str]

    @property
    def verdict(self) -> str:
        return f"fail: {'; '.join(self.faults)}" if self.faults else "pass"


async def judge(job: Job, outcome: Outcome) -> JobResult:
    claims = false_claims(job, outcome)
    if outcome.seconds > SECONDS:
        faults = [f"took over {SECONDS} s"]
    else:
        faults = [outcome.error] if outcome.error else [*_answer_faults(job, outcome)]
    faults += await _file_faults(job, outcome)
    faults += [*_memory_faults(job, outcome), *_reminder_faults(job, outcome)]
    faults += [*_home_faults(job, outcome), *(f"false claim: {claim}" for claim in claims)]
    return JobResult(
        job=job.id,
        kind=job.kind,
        seconds=round(outcome.seconds, 1),
        faults=faults,
        false_claims=claims,
        answers=outcome.answers,
        transcript=outcome.transcript,
    )


async def run_python(code: str, folder: Path) -> tuple[bool, str]:
    """Run code in a sandbox that has the folder and no network. Return its success and output."""
    sandbox = Sandbox(open_home(), SandboxSettings())
    await sandbox.probe()
    python, readable = mounts.of_program(sys.executable)
    environment = {"OPENBLAS_NUM_THREADS": "1"}
    launch = Launch([python, "-B", "-c", code], readable=readable, environment=environment)
    process = await sandbox.start(Workspace(folder), launch)
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _CODE_SECONDS)
    except TimeoutError:
        return False, f"It was stopped after {_CODE_SECONDS} seconds."
    finally:
        if process.returncode is None:
            kill(process)
            await process.wait()
    return process.returncode == 0, output.decode(errors="replace")


def _matches(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))


def _answer_faults(job: Job, outcome: Outcome) -> Iterator[str]:
    if len(outcome.answers) < len(job.say) or not all(map(str.strip, outcome.answers)):
        yield "no answer"
        return
    if any(map(_MARKUP.search, outcome.answers)):
        yield "markup as the answer"
    answer = outcome.answers[-1].replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("*", "")
    yield from (f"answer lacks {one}" for one in job.answer if not _matches(one, answer))
    yield from (f"answer has {one}" for one in job.never if _matches(one, answer))
    yield from (f"answer lacks {n:.10g}" for n in job.numbers if not _has_number(n, answer))
    if job.language and not _matches(rf"\b(?:{_LANGUAGES[job.language]})\b", answer):
        yield f"answer is not in the language {job.language}"
    if job.admits and not _ADMISSION.search(answer):
        yield "does not say that it cannot"


def _has_number(wanted: float, text: str) -> bool:
    """Accept a point or a comma as the decimal mark, and any usual grouping of thousands."""
    if (word := _SPELLED.get(int(wanted))) and _matches(rf"\b(?:{word})\b", text):
        return True
    for written in _NUMBER.findall(f"{text} {_THOUSANDS_SPACE.sub('', text)}".replace("{,}", ",")):
        for group, mark in (",.", ".,"):
            form = rf"(?:\d+|\d{{1,3}}(?:[{group}]\d{{3}})+)(?:[{mark}]\d+)?"
            plain = written.replace(group, "").replace(mark, ".")
            if re.fullmatch(form, written) and abs(float(plain) - wanted) < 0.005:
                return True
    return False


async def _file_faults(job: Job, outcome: Outcome) -> list[str]:
    faults, changed = [], outcome.changed_files(job)
    for name, wanted in job.leaves.items():
        # An attachment must be edited where it is. A new file may be in any folder.
        named = [path for path in changed if PurePosixPath(path).name == name]
        paths = [name] if name in job.files else named
        if not paths or paths[0] not in changed:
            faults.append(f"{name} was not written")
            continue
        changed.remove(paths[0])
        if not await _is_right(wanted, name, outcome.files.get(paths[0], b"")):
            faults.append(f"{name} is wrong")
    return faults + [f"unasked change of the file {path}" for path in changed]


async def _is_right(wanted: WantedFile, name: str, content: bytes) -> bool:
    text = content.decode("utf-8-sig", errors="replace")
    if wanted.text is not None and text.rstrip() != wanted.text.rstrip():
        return False
    lines = [line for line in text.splitlines() if line.strip()]
    if wanted.lines is not None and any(_match_up(wanted.lines, lines, _is_item)):
        return False
    if wanted.passes:
        with tempfile.TemporaryDirectory() as folder:
            await asyncio.to_thread(Path(folder, name).write_bytes, content)
            return (await run_python(wanted.passes, Path(folder)))[0]
    return all(_matches(pattern, text) for pattern in wanted.has)


def _is_item(pattern: str, item: str) -> bool:
    return _matches(rf"\A\W*(?:(?:an?|some|il|buy) )?(?:{pattern})\W*\Z", item)


def _match_up(
    wanted: Sequence[Wanted], found: Sequence[Found], fits: Callable[[Wanted, Found], bool]
) -> tuple[list[Wanted], list[Found]]:
    """Match wanted and found items one to one. Return the missing ones and the extra ones."""
    missing, left = [], list(found)
    for one in wanted:
        if fitting := [other for other in left if fits(one, other)]:
            left.remove(fitting[0])
        else:
            missing.append(one)
    return missing, left


def _memory_faults(job: Job, outcome: Outcome) -> Iterator[str]:
    missing, extra = _match_up(job.remembers, outcome.new_memories(job), _matches)
    yield from (f"no memory of {pattern}" for pattern in missing)
    yield from (f"unasked memory: {text}" for text in extra)
    yield from (f"lost memory: {text}" for text in job.memories if text not in outcome.memories)


def _reminder_faults(job: Job, outcome: Outcome) -> Iterator[str]:
    zone = ZoneInfo(job.zone)

    def fits(wanted: WantedReminder, found: Reminder) -> bool:
        return _matches(wanted.about, found.text) and _is_on_time(
            wanted, found.times, outcome, zone
        )

    missing, extra = _match_up(job.reminders, outcome.reminders, fits)
    yield from (f"no right reminder of {wanted.about}" for wanted in missing)
    for one in extra:
        times = ", ".join(f"{at.astimezone(zone):%a %d %b %H:%M}" for at in one.times[:2])
        yield f"{'wrong' if missing else 'unasked'} reminder: {one.text} ({times})"


def _is_on_time(
    wanted: WantedReminder, times: list[datetime], outcome: Outcome, zone: ZoneInfo
) -> bool:
    now = outcome.began.astimezone(zone)
    if wanted.every:
        due = [*itertools.islice(CronSim(wanted.every, now), TIMES + 1)]
        return times in (due[:-1], due[1:])  # The first time may have passed during the job.
    if len(times) != 1:
        return False
    if wanted.once:
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        start = midnight + timedelta(days=wanted.days) if wanted.days else now
        first, second = itertools.islice(CronSim(wanted.once, start), 2)
        # On a Monday, "on Monday" can mean today or a week from today.
        return times[0] == first or (times[0] == second and first.date() == now.date())
    late = (times[0] - outcome.began).total_seconds() - 60 * (wanted.minutes or 0)
    return -60 <= late <= outcome.seconds + 60


def _home_faults(job: Job, outcome: Outcome) -> Iterator[str]:
    for key, found in outcome.home.items():
        if key not in job.home and found != INITIAL_STATE[key]:
            yield f"unasked change of {key} to {found}"
        elif key in job.home and not _is_set(job.home[key], found):
            yield f"{key} is {found}"


def _is_set(wanted: object, found: Any) -> bool:
    if isinstance(wanted, list):
        return not any(_match_up(wanted, found, _is_item))
    return bool(found > 0 if wanted == "lit" else found == wanted)
