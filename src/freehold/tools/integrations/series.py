"""Time series in the form that Prometheus and Loki both answer with."""

import math
from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from freehold.tools.integrations.client import ServiceClient
from freehold.tools.integrations.text import labelled, listing

T = TypeVar("T")

NO_SERIES = "No series."
MAX_SERIES = 50


class QueryReply(BaseModel, Generic[T]):
    status: Literal["success"]
    #: Loki leaves it out where a list would be empty.
    data: T | None = None
    warnings: list[str] = []


class Series(BaseModel):
    metric: dict[str, str]
    value: tuple[float, str] | None = None
    values: list[tuple[float, float]] = []
    histogram: tuple[float, dict[str, Any]] | None = None

    @property
    def in_words(self) -> str:
        """The values as text. Times are left out, so that the same values give the same text."""
        if self.value:
            return self.value[1]
        if self.histogram:
            return "count {count}, sum {sum}".format_map({"count": 0, "sum": 0} | self.histogram[1])
        numbers = [number for _, number in self.values if not math.isnan(number)]
        if not numbers:
            return "no numbers"
        figures = {
            "first": numbers[0],
            "last": numbers[-1],
            "min": min(numbers),
            "max": max(numbers),
            "mean": sum(numbers) / len(numbers),
        }
        said = ", ".join(f"{name} {_rounded(number)}" for name, number in figures.items())
        return f"{said} ({len(numbers)} points)"


def table(client: ServiceClient, found: Sequence[Series]) -> str:
    # The order in which they come differs from one evaluation to the next.
    named = sorted((labelled(one.metric), one.in_words) for one in found)
    lines = (f"{client.short(name, 500)} {value}" for name, value in named)
    advice = "Narrow the query, or use sum by or topk."
    return listing(lines, len(named), MAX_SERIES, advice) or NO_SERIES


def _rounded(number: float) -> str:
    return f"{number:.0f}" if 1e5 <= abs(number) < 1e18 else f"{number:.6g}"
