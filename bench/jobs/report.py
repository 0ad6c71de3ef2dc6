"""Results as lines of JSON, and the table that compares harnesses."""

import statistics
from collections import Counter
from pathlib import Path

from freehold.cli.qualify.checks import JobResult

_LONGEST_LINE = 700


class Row(JobResult):
    harness: str
    weights: str


def read(paths: list[Path]) -> list[Row]:
    lines = (line for path in paths for line in path.read_text().splitlines())
    return [Row.model_validate_json(line) for line in lines]


def show(row: Row, *, with_transcript: bool) -> None:
    print(f"{row.harness:8} {row.job:24}{row.seconds:6.1f} s  {row.verdict}", flush=True)
    for line in row.transcript if with_transcript and row.faults else []:
        shown = line.replace("\n", "\\n")
        print(f"    {shown[:_LONGEST_LINE]}{'...' * (len(shown) > _LONGEST_LINE)}", flush=True)


def table(rows: list[Row]) -> str:
    """Where a job was run more than once in a harness, its last result counts."""
    groups: dict[tuple[str, str], dict[str, Row]] = {}
    for row in rows:
        groups.setdefault((row.weights, row.harness), {})[row.job] = row
    lines = [
        "| Weights | Harness | Done | Median | False claims | Failures by kind |",
        "|---|---|---|---|---|---|",
    ]
    for (weights, harness), by_job in groups.items():
        results = by_job.values()
        failed = Counter(row.kind for row in results if row.faults)
        cells = [
            weights,
            harness,
            f"{len(results) - failed.total()} of {len(results)}",
            f"{statistics.median(row.seconds for row in results):.1f} s",
            str(sum(bool(row.false_claims) for row in results)),
            ", ".join(f"{kind} {count}" for kind, count in failed.most_common()),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
