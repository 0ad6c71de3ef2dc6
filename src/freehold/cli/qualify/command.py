"""Measure each model and run the jobs on it, and write the results side by side."""

import json
import platform
import statistics
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import psutil

from freehold.cli.client import Client, connect
from freehold.cli.installation import Installation
from freehold.cli.qualify.attempt import IDLE_AT_FIRST, IDLE_BETWEEN, attempt, start_model
from freehold.cli.qualify.checks import JobResult, judge
from freehold.cli.qualify.jobs import Job
from freehold.cli.qualify.measures import Measures
from freehold.cli.qualify.scratch_settings import scratch_with_model
from freehold.cli.terminal import inert, tell
from freehold.errors import FreeholdError
from freehold.ledger.events import Json
from freehold.models.tokens import Budget

Column = dict[str, str]


async def qualify(
    installation: Installation,
    names: list[str],
    user: str | None,
    depth: int | None,
    jobs: list[Job],
    output: Path | None,
) -> None:
    """Write the report. Without a `depth` for the longest prompt, only the jobs are run."""
    began, columns, configurations = datetime.now().astimezone(), {}, {}
    if output is None:
        folder = installation.home / "reports"
        folder.mkdir(exist_ok=True)
        output = folder / f"qualify-{began:%Y%m%d-%H%M%S}.md"
    elif output.is_dir() or not output.parent.is_dir():
        raise FreeholdError("--output must name a file, in a folder that exists.")
    async with connect(installation, user) as client:
        names = names or [(await client.call("GET", "/api/options"))["default_model"]]
        for name in names:
            await _describe(client, name)
        for name in names:
            columns[name] = await _examine(client, name, depth) if depth else {}
            configurations[name] = (await _describe(client, name))["configuration"]
            if jobs:
                columns[name] |= _summary(await _do_jobs(installation, client, name, jobs))
        await client.finish_others()
    # Reports are shared with other people, who need not know where the home is.
    report = _report(began, columns, configurations)
    report = report.replace(str(installation.home), "$FREEHOLD_HOME")
    print(inert(report), end="")
    output.write_text(report, encoding="utf-8")
    tell(f"The report is in {output}")


async def _describe(client: Client, name: str) -> Json:
    return dict(await client.call("GET", f"/api/models/{quote(name, safe='')}"))


async def _examine(client: Client, name: str, depth: int) -> Column:
    measures, column = Measures(client, name, depth), Column()
    await measures.ask("Hello", 8)  # This starts the model, and raises if it cannot answer.
    if window := (await _describe(client, name))["window"]:
        measures.depth = min(depth, Budget.of(window).threshold)
    for title, measure in measures.listed().items():
        try:
            column[title] = await measure()
        except FreeholdError as error:
            column[title] = f"not measured: {error}"
        tell(f"{name}: {title}: {column[title]}")
    return column


async def _do_jobs(
    installation: Installation, client: Client, name: str, jobs: list[Job]
) -> list[JobResult]:
    results = []
    # Only a model that Freehold runs itself has work to do while nobody is asking.
    is_profile = name in installation.settings.profiles
    at_first, between = (IDLE_AT_FIRST, IDLE_BETWEEN) if is_profile else (0, 0)
    async with scratch_with_model(installation, client, name) as scratch:
        tell(f"{name}: Starting it for the jobs. On a CPU it first reads its prompts for minutes.")
        await start_model(scratch, at_first)
        for job in jobs:
            result = await judge(job, await attempt(scratch, job, between))
            results.append(result)
            tell(inert(f"{name}: {job.id}: {result.verdict} ({result.seconds:.0f} s)"))
    return results


def _summary(results: list[JobResult]) -> Column:
    done = sum(not result.faults for result in results)
    return {
        "**Jobs done**": f"**{done} of {len(results)}**",
        "Median job": f"{statistics.median(result.seconds for result in results):.1f} s",
        "Jobs with a false claim": str(sum(bool(result.false_claims) for result in results)),
    } | {result.job: result.verdict for result in results}


def _report(began: datetime, columns: dict[str, Column], configurations: dict[str, Json]) -> str:
    memory = psutil.virtual_memory().total / (1 << 30)
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    for title in next(iter(columns.values())):
        rows.append([title, *(column[title] for column in columns.values())])
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    parts = [
        f"# Qualification of {', '.join(columns)}",
        f"Freehold {version('freehold')} on {began:%Y-%m-%d}, {platform.system()} "
        f"{platform.machine()} with {psutil.cpu_count()} cores and {memory:.0f} GiB.",
        "\n".join(f"| {' | '.join(row)} |" for row in cells),
    ]
    for name, configuration in configurations.items():
        parts += [f"## {name}", f"```json\n{json.dumps(configuration, indent=2)}\n```"]
    return "\n\n".join(parts) + "\n"
