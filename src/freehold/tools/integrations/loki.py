"""Loki: logs."""

import time

from pydantic import BaseModel, Field

from freehold.tools.integrations import series
from freehold.tools.integrations.client import ServiceClient, WebIntegration, WebQuery
from freehold.tools.integrations.series import QueryReply, Series
from freehold.tools.integrations.text import fitting, labelled, listing, moment

_NANOSECONDS = 10**9


class _Stream(BaseModel):
    stream: dict[str, str]
    values: list[tuple[int, str]]


class _Found(BaseModel):
    result: list[_Stream] | list[Series]


class Search(WebQuery):
    """Search the logs with LogQL. Gives the newest lines first."""

    tool = "search"

    query: str = Field(min_length=1, max_length=4000, description='Such as: {job="x"} |= "error"')
    hours: float = Field(1, gt=0, le=24 * 30, description="How far back")
    limit: int = Field(30, ge=1, le=200)

    async def run(self, client: ServiceClient) -> str:
        # One more than is shown tells whether there are more.
        asked = {"query": self.query, "limit": self.limit + 1, "direction": "backward"}
        path = "/loki/api/v1/query_range"
        data = (await client.get(QueryReply[_Found], path, **asked, **_window(self.hours))).data
        found = data.result if data else []
        if counted := [one for one in found if isinstance(one, Series)]:
            return series.table(client, counted)
        streams = [one for one in found if isinstance(one, _Stream) and one.values]
        return self._lines(client, streams) if streams else "No lines."

    def _lines(self, client: ServiceClient, streams: list[_Stream]) -> str:
        shared = dict(set.intersection(*({*one.stream.items()} for one in streams)))
        entries = [(at, line, one.stream) for one in streams for at, line in one.values]
        entries.sort(key=lambda entry: entry[0], reverse=True)

        def in_words(at: int, line: str, labels: dict[str, str]) -> str:
            own = {name: value for name, value in labels.items() if name not in shared}
            source = f" {client.short(labelled(own), 200)}" if own else ""
            return f"{moment(at / _NANOSECONDS)}{source} {client.short(line, 400)}"

        lines = fitting((in_words(*entry) for entry in entries), self.limit)
        more = f"[The newest {len(lines)} are shown. Narrow the query for older ones.]"
        heading = [f"From {client.short(labelled(shared), 500)}"] if shared else []
        return "\n".join(heading + lines + ([more] if len(lines) < len(entries) else []))


class ListLabels(WebQuery):
    """List the labels that the last day's logs have, or the values of one."""

    tool = "labels"

    name: str = Field("", max_length=200, pattern=r"^\w*$")

    async def run(self, client: ServiceClient) -> str:
        path = f"/loki/api/v1/label/{self.name}/values" if self.name else "/loki/api/v1/labels"
        found = sorted((await client.get(QueryReply[list[str]], path, **_window(24))).data or [])
        lines = (client.short(one, 200) for one in found)
        return listing(lines, len(found), 200, "Match others with =~.") or "There are none."


class Loki(WebIntegration):
    actions = (Search, ListLabels)
    readiness = "/ready"


def _window(hours: float) -> dict[str, int]:
    end = time.time_ns()
    return {"start": end - int(hours * 3600 * _NANOSECONDS), "end": end}
