"""Prometheus: metrics, and the alerts that fire."""

import math
import time
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from freehold.tools.integrations import series
from freehold.tools.integrations.client import ServiceClient, WebIntegration, WebQuery
from freehold.tools.integrations.series import NO_SERIES, QueryReply, Series
from freehold.tools.integrations.text import labelled, listing, moment

_POINTS = 240


class _Evaluated(BaseModel):
    #: A scalar or a string is one time and its value.
    result: list[Series] | tuple[float, str]


class _Alert(BaseModel):
    labels: dict[str, str]
    annotations: dict[str, str] = {}
    state: str
    since: datetime = Field(alias="activeAt")


class _Alerts(BaseModel):
    alerts: list[_Alert]


class Query(WebQuery):
    """Evaluate PromQL now. Gives up to 50 series."""

    tool = "query"

    query: str = Field(min_length=1, max_length=4000, description="Such as: up == 0")

    async def run(self, client: ServiceClient) -> str:
        return await _evaluate(client, "query", query=self.query)


class QueryRange(WebQuery):
    """How PromQL's values moved lately: the first, last, least, most and mean of each series."""

    tool = "query_range"

    query: str = Field(min_length=1, max_length=4000)
    hours: float = Field(1, gt=0, le=24 * 366, description="How far back")

    async def run(self, client: ServiceClient) -> str:
        step = math.ceil(self.hours * 3600 / _POINTS)
        # Counted back from the end, so that the last point is the present.
        steps, end = int(self.hours * 3600 // step), round(time.time(), 3)
        window = {"start": end - steps * step, "end": end, "step": step}
        found = await _evaluate(client, "query_range", query=self.query, **window)
        return found if found == NO_SERIES else f"{found}\n[One point every {step} s.]"


class Alerts(WebQuery):
    """List the alerts that are firing."""

    tool = "alerts"

    async def run(self, client: ServiceClient) -> str:
        data = (await client.get(QueryReply[_Alerts], "/api/v1/alerts")).data
        firing = [alert for alert in (data.alerts if data else ()) if alert.state == "firing"]
        lines = (client.short(line, 600) for line in sorted(map(_in_words, firing)))
        return listing(lines, len(firing), 50, "Query ALERTS for more.") or "No alert is firing."


class FindMetrics(WebQuery):
    """Find the names of metrics."""

    tool = "find_metrics"

    search: str = Field("", max_length=200, description="Words in the name, such as: disk bytes")

    async def run(self, client: ServiceClient) -> str:
        path = "/api/v1/label/__name__/values"
        names = (await client.get(QueryReply[list[str]], path)).data or []
        words = self.search.lower().split()
        found = sorted(name for name in names if all(word in name.lower() for word in words))
        return listing(found, len(found), 100, "Add a word.") or "No metric has such a name."


class Prometheus(WebIntegration):
    actions = (Query, QueryRange, Alerts, FindMetrics)
    readiness = "/-/ready"


async def _evaluate(client: ServiceClient, route: str, **query: Any) -> str:
    answer = await client.get(QueryReply[_Evaluated], f"/api/v1/{route}", **query)
    if not (answer.data and (result := answer.data.result)):
        return NO_SERIES
    text = series.table(client, result) if isinstance(result, list) else result[1]
    warnings = (f"[Warning: {client.short(one, 300)}]" for one in sorted(answer.warnings)[:3])
    return "\n".join([text, *warnings])


def _in_words(alert: _Alert) -> str:
    labels = dict(alert.labels)
    name = labels.pop("alertname", "")
    said = alert.annotations.get("summary") or alert.annotations.get("description")
    return f"{name}{labelled(labels)} since {moment(alert.since)}" + (f": {said}" if said else "")
