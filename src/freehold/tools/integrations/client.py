"""Services that are reached over HTTP: their requests, and their refusals in words."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError

from freehold.accounts.people import Account
from freehold.errors import FreeholdError, Outage, Unanswered
from freehold.ledger.events import Json
from freehold.models.apis.decoding import json_or_none
from freehold.network.retry import retry_after
from freehold.settings.servers import ServiceSettings
from freehold.tools.integrations.service import Action, Integration
from freehold.tools.integrations.text import cut
from freehold.tools.servers import web
from freehold.tools.servers.rest import RestServer, text_of
from freehold.tools.tool import Result

T = TypeVar("T")

_STATUSES = {
    400: "refused the request",
    401: "wants valid credentials",
    403: "does not allow that",
    404: "has no such thing",
    422: "could not carry that out",
    429: "is getting too many requests",
    503: "is busy or starting",
}


class WebAction(Action):
    @abstractmethod
    async def run(self, client: "ServiceClient") -> str | Result: ...


class WebQuery(WebAction):
    effect = "read"


class WebIntegration(Integration[WebAction], RestServer):
    settings: ServiceSettings
    #: A route that answers 503 while the service starts, which can take many minutes.
    readiness: ClassVar[str | None] = None

    async def ping(self, owner: Account) -> None:
        await super().ping(owner)
        if self.readiness:
            await self.require_answer(self.request(owner, "GET", self.readiness, {}))

    async def perform(self, action: WebAction, owner: Account) -> str | Result:
        return await action.run(ServiceClient(self, owner))

    async def request(
        self, owner: Account, method: str, path: str, query: Json, **content: Any
    ) -> httpx2.Response:
        if self.settings.user:
            content["auth"] = self.settings.user, await self.password(owner)
        return await self.send(owner, method, self.settings.url + path, query, {}, **content)

    async def password(self, owner: Account) -> str:
        return (await self.reveal(owner, {"password": self.settings.password or ""}))["password"]


@dataclass
class ServiceClient:
    """Sends one action's requests to a service, with one person's credentials."""

    service: WebIntegration
    owner: Account
    _has_sent: bool = False

    async def get(self, shape: type[T], path: str, /, **query: Any) -> T:
        return self.read(shape, await self.send("GET", path, query))

    async def post(self, shape: type[T], path: str, body: Json) -> T:
        return self.read(shape, await self.send("POST", path, {}, json=body))

    async def send(self, method: str, path: str, query: Json, **content: Any) -> httpx2.Response:
        given = {name: value for name, value in query.items() if value is not None}
        try:
            reply = await self.service.request(self.owner, method, path, given, **content)
        except Outage as outage:
            outage.was_sent |= self._has_sent  # An action may take several requests.
            raise
        self._has_sent |= method != "GET"
        return reply

    def read(self, shape: type[T], reply: httpx2.Response) -> T:
        self.require_success(reply)
        try:
            return TypeAdapter(shape).validate_json(text_of(reply))
        except ValidationError:
            raise self.unrecognised() from None

    def require_success(self, reply: httpx2.Response) -> None:
        name, status = self.service.name, reply.status_code
        if status in web.LOST_BY_A_PROXY:
            raise Unanswered(f"A proxy for {name} answered HTTP {status}.")
        if reply.is_redirect:
            raise FreeholdError(f"The service {name} redirects elsewhere. Check its url.")
        if not reply.is_success:
            said = self.short(_error_message(reply), 500).removesuffix(".")
            what = f"The service {name} {_STATUSES.get(status, 'failed')} (HTTP {status})"
            message = f"{what}: {said}." if said else f"{what}."
            if status in web.BUSY:
                wait = retry_after(reply.headers)
                raise self.service.outage(message, was_sent=True, retry_after=wait)
            raise FreeholdError(message)

    def unrecognised(self) -> Unanswered:
        name, kind = self.service.name, self.service.settings.kind
        return Unanswered(f"The service {name} did not answer as {kind} does. Check its url.")

    def short(self, text: str, most: int) -> str:
        return cut(self.service.mask(self.owner, text), most)


def _error_message(reply: httpx2.Response) -> str:
    if "html" in reply.headers.get("content-type", ""):
        return ""
    text = text_of(reply)
    body = json_or_none(text)
    found = [body.get("message"), body.get("error")] if isinstance(body, dict) else [body]
    return next((one for one in found if isinstance(one, str)), text)
