"""Frigate: what its cameras saw."""

import time
from typing import Any

import httpx2
from pydantic import BaseModel, Field

from freehold.accounts.people import Account
from freehold.ledger.events import Json
from freehold.tools.integrations.client import ServiceClient, WebIntegration, WebQuery
from freehold.tools.integrations.text import moment
from freehold.tools.servers.definitions import result_of
from freehold.tools.servers.rest import segment
from freehold.tools.tool import Result

_PAGE = 30
#: The session token is kept among a person's revealed secrets, so that it is masked too.
_SESSION = "session"


class _Data(BaseModel):
    score: float | None = None


class _Event(BaseModel):
    id: str
    camera: str
    label: str
    sub_label: str | None = None
    zones: list[str] = []
    start_time: float
    end_time: float | None = None
    data: _Data | None = None

    @property
    def in_words(self) -> str:
        what = f"{self.label} ({self.sub_label})" if self.sub_label else self.label
        parts = [f"{moment(self.start_time)} {self.camera}: {what}"]
        if self.zones:
            parts.append(f"in {' and '.join(self.zones)}")
        parts.append(f"{self.end_time - self.start_time:.0f} s" if self.end_time else "still there")
        if self.data and self.data.score:
            parts.append(f"score {self.data.score:.0%}")
        return ", ".join([*parts, f"id {self.id}"])


class Events(WebQuery):
    """List what the cameras detected, newest first, 30 at a time."""

    tool = "events"

    camera: str = Field("", max_length=200)
    label: str = Field("", max_length=200, description="Such as: person")
    zone: str = Field("", max_length=200)
    hours: float = Field(24, gt=0, le=24 * 366, description="How far back")
    before: float = Field(0, ge=0, description="For the next page, as the last one says")

    async def run(self, client: ServiceClient) -> str:
        given = {"cameras": self.camera, "labels": self.label, "zones": self.zone}
        query: Json = {n: value for n, value in (given | {"before": self.before}).items() if value}
        query |= {"after": time.time() - self.hours * 3600, "limit": _PAGE + 1}
        found = await client.get(list[_Event], "/api/events", **query)
        page, more = found[:_PAGE], []
        if len(found) > _PAGE:
            # `before` is exclusive, so events that began in one frame must stay on one page.
            page = [one for one in page if one.start_time > found[_PAGE].start_time] or page
            more = [f"[There are more. Call again with before = {page[-1].start_time!r}]"]
        return "\n".join([client.short(one.in_words, 350) for one in page] + more) or "No events."


class Snapshot(WebQuery):
    """Look at the picture of an event."""

    tool = "snapshot"

    id: str = Field(min_length=1, max_length=100)

    async def run(self, client: ServiceClient) -> Result:
        path = f"/api/events/{segment('id', self.id)}"
        about = client.short((await client.get(_Event, path)).in_words, 350)
        reply = await client.send("GET", f"{path}/snapshot.jpg", {})
        if reply.status_code == 404:
            about += "\nIt has no snapshot, so this is its thumbnail."
            reply = await client.send("GET", f"{path}/thumbnail.jpg", {})
        client.require_success(reply)
        # Frigate has called this image/jpg too, which no model server takes.
        if not reply.content.startswith(b"\xff\xd8"):
            raise client.unrecognised()
        return result_of([about, ("image/jpeg", reply.content)])


class Frigate(WebIntegration):
    actions = (Events, Snapshot)

    async def request(
        self, owner: Account, method: str, path: str, query: Json, **content: Any
    ) -> httpx2.Response:
        if not self.settings.user:
            return await super().request(owner, method, path, query, **content)

        async def send(token: str) -> httpx2.Response:
            url, headers = self.settings.url + path, {"Authorization": f"Bearer {token}"}
            return await self.send(owner, method, url, query, headers, **content)

        token = self._revealed[owner.id].get(_SESSION)
        if token and (reply := await send(token)).status_code != 401:
            return reply
        return await send(await self._sign_in(owner))

    async def _sign_in(self, owner: Account) -> str:
        body = {"user": self.settings.user, "password": await self.password(owner)}
        reply = await self.send(owner, "POST", f"{self.settings.url}/api/login", {}, {}, json=body)
        client = ServiceClient(self, owner)
        client.require_success(reply)
        cookies = dict(
            line.partition(";")[0].partition("=")[::2]
            for line in reply.headers.get_list("set-cookie")
        )
        # The cookie's name is a setting, and a proxy may add others. A JWT has three parts.
        tokens = (value for value in cookies.values() if value.count(".") == 2)
        if (token := cookies.get("frigate_token") or next(tokens, None)) is None:
            raise client.unrecognised()
        self._revealed[owner.id][_SESSION] = token
        return token
