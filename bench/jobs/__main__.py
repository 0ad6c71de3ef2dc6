"""Run the household jobs on one GGUF. docs/qualification.md explains the method."""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from bench.jobs import bare, in_forge, in_freehold, report
from bench.jobs.without.sitecustomize import IDEAS
from freehold.cli.qualify.checks import judge
from freehold.cli.qualify.jobs import Job, chosen, load_jobs
from freehold.errors import FreeholdError
from freehold.models.local.artifacts import BUILT_IN

HARNESSES = {"freehold": in_freehold.harness, "bare": bare.harness, "forge": in_forge.harness}


def names(text: str) -> list[str]:
    return text.split(",")


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.jobs", description=__doc__)
    add = parser.add_argument
    add("--weights", type=lambda text: Path(text).absolute(), help="a GGUF file")
    add("--artifact", choices=[*BUILT_IN], help="the built-in artifact that the weights stand for")
    add("--set", choices=["tuning", "set-aside"], default="tuning")
    add("--harness", type=names, default=["freehold"], help=f"any of {','.join(HARNESSES)}")
    add("--kind", type=names, default=[], help="only the jobs of these kinds")
    add("--only", type=names, default=[], help="only the jobs with these ids")
    add("--out", type=Path, help="append each result to this file, as a line of JSON")
    add("--show", action="store_true", help="print the transcript of each failed job")
    add("--cache", type=Path, help="keep the home's cache and search models here between runs")
    add("--ollama", nargs="?", const="start", metavar="URL", help="run Freehold on an Ollama")
    add("--settings", default="", help="further settings for Freehold, as TOML text")
    add("--without", choices=[*IDEAS], help="take this idea out of Freehold's guidance")
    add("--sampling", type=json.loads, help="for bare and forge, as JSON. Default: the card's")
    add("--forge-python", type=Path, help="a Python that has forge-guardrails")
    add("--report", type=Path, nargs="+", help="only make the table, from saved results")
    return parser


async def run(options: argparse.Namespace, jobs: list[Job]) -> list[report.Row]:
    rows = []
    for name in options.harness:
        label = f"{name} without {options.without}" if options.without else name
        label += " on Ollama" if options.ollama else ""
        async with HARNESSES[name](options) as attempt:
            for job in jobs:
                result = await judge(job, await attempt(job))
                rows.append(report.Row(**dict(result), harness=label, weights=options.weights.stem))
                report.show(rows[-1], with_transcript=options.show)
                if options.out:
                    with options.out.open("a") as out:
                        print(rows[-1].model_dump_json(), file=out)
    return rows


def main() -> None:
    options = (parser := arguments()).parse_args()
    if options.report:
        rows = report.read(options.report)
        for row in rows if options.show else []:
            report.show(row, with_transcript=True)
        print(report.table(rows))
        return
    if not (options.weights and options.weights.is_file()):
        parser.error("--weights must name a GGUF file")
    if unknown := {*options.harness} - HARNESSES.keys():
        parser.error(f"--harness: there is no {min(unknown)}")
    if options.ollama and options.harness != ["freehold"]:
        parser.error("--ollama goes only with the harness freehold")
    if "forge" in options.harness and not options.forge_python:
        parser.error("the harness forge needs --forge-python")
    try:
        jobs = chosen(load_jobs(options.set), options.kind + options.only)
        print(f"\n{report.table(asyncio.run(run(options, jobs)))}")
    except FreeholdError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
