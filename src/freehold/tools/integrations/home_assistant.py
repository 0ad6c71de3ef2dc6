"""Home Assistant: the states of entities, and its services."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import httpx2
from pydantic import BaseModel, Field, field_validator

from freehold.ledger.events import Json
from freehold.store.text import fold
from freehold.tools.integrations.client import ServiceClient, WebAction, WebIntegration, WebQuery
from freehold.tools.integrations.text import listing, moment
from freehold.tools.servers.definitions import ToolDefinition
from freehold.tools.servers.rest import text_of
from freehold.tools.servers.server import ServerCall
from freehold.tools.tool import Spec, ToolCall

_DOTTED = r"[a-z0-9_]{1,100}\.[a-z0-9_]{1,255}"
#: The keys by which any service takes its targets. Only `entity` may name those.
_TARGET_KEYS = ("entity_id", "device_id", "area_id", "floor_id", "label_id")
#: The fields by which single services name more, such as `media_player_entity_id`.
_NAMES_TARGETS = re.compile(
    r"(?:^|_)(?:entity|entities|globs|members|targets?|(?:entity|device|area|floor|label)_ids?)$"
)
#: Other fields are known by their value, which is the id of an entity or of a device.
_ID = re.compile(r"[a-z][a-z0-9_]*\.[a-z0-9_]+|[0-9a-f]{32}")
#: The argument that Freehold adds to a call, so that an approval shows and pins those targets.
OTHER_TARGETS = "other_targets"
# A camera's picture is an address that holds its token, and opens without a sign-in.
_UNSHOWN = {"friendly_name", "unit_of_measurement", "icon", "access_token", "entity_picture"}


class _State(BaseModel):
    entity_id: str
    state: str
    attributes: dict[str, Any] = {}
    last_changed: datetime

    @property
    def in_words(self) -> str:
        name, unit = map(self.attributes.get, ("friendly_name", "unit_of_measurement"))
        named = f"{self.entity_id} ({name})" if name else self.entity_id
        return f"{named}: {self.state} {unit or ''}".rstrip()


class _Responded(BaseModel):
    changed_states: list[_State]
    service_response: Any


class States(WebQuery):
    """List entities with their states."""

    tool = "states"

    search: str = Field("", max_length=200, description="Words in the id, name or device class")
    state: str = Field("", max_length=255, description="Only those in it, such as: unavailable")

    async def run(self, client: ServiceClient) -> str:
        found = [one for one in await client.get(list[_State], "/api/states") if self._fits(one)]
        return _listed(client, found) or "No entity matches."

    def _fits(self, one: _State) -> bool:
        about = (one.attributes.get(key) or "" for key in ("friendly_name", "device_class"))
        text = fold(" ".join([one.entity_id, *map(str, about)]))
        named = all(word in text for word in fold(self.search).split())
        return named and fold(self.state) in ("", fold(one.state))


class State(WebQuery):
    """Give one entity's state and attributes."""

    tool = "state"

    entity: str = Field(pattern=f"^{_DOTTED}$", description="Such as: light.kitchen")

    async def run(self, client: ServiceClient) -> str:
        found = await client.get(_State, f"/api/states/{self.entity}")
        shown = sorted(n for n in found.attributes if n.removesuffix("_local") not in _UNSHOWN)
        lines = (client.short(f"{name}: {_plain(found.attributes[name])}", 300) for name in shown)
        heading = f"{client.short(found.in_words, 500)}, since {moment(found.last_changed)}"
        return f"{heading}\n{listing(lines, len(shown), 60, 'It has more attributes.')}".rstrip()


class CallService(WebAction):
    """Operate a device, by calling a service."""

    tool = "call_service"
    # A script or a notifier is named by its service alone, whatever entity comes with it.
    destinations = ("entity", "service")

    service: str = Field(pattern=f"^{_DOTTED}$", description="Such as: light.turn_on")
    entity: str = Field("", pattern=f"^({_DOTTED})?$", description="Such as: light.kitchen")
    data: dict[str, Any] = Field({}, description='Such as: {"brightness_pct": 40}')
    response: bool = Field(False, description="Ask for the data that the service returns")

    @field_validator("data")
    @classmethod
    def _names_each_target(cls, data: dict[str, Any]) -> dict[str, Any]:
        for key in data:
            if key in _TARGET_KEYS:
                raise ValueError(f"{key} cannot be here. Name one entity in entity")
        for key, targets in _targets_of(data).items():
            # A notifier's `target` is a recipient, who may have any name.
            if "all" in targets and key != "target":
                raise ValueError(f"{key} cannot be all. Name each entity")
        return data

    async def run(self, client: ServiceClient) -> str:
        responds = self.response
        reply = await self._send(client, responds)
        # Some services must be asked for a response and others must not. Either is refused
        # before the service runs, so asking the other way repeats nothing.
        if reply.status_code == 400 and "return_response" in text_of(reply):
            responds = not responds
            reply = await self._send(client, responds)
        lines = [f"Called {self.service}."]
        if responds:
            answer = client.read(_Responded, reply)
            changed = answer.changed_states
            lines.append(f"Response: {client.short(_plain(answer.service_response), 6000)}")
        else:
            changed = client.read(list[_State], reply)
        if changed:
            lines.append(f"Changed:\n{_listed(client, changed, 20)}")
        elif self.entity and not responds:
            # An entity that does not exist gets the same reply as one that is slow to report.
            lines.append("No state has changed yet. Check the entity's state.")
        return "\n".join(lines)

    async def _send(self, client: ServiceClient, responds: bool) -> httpx2.Response:
        body = self.data | ({"entity_id": self.entity} if self.entity else {})
        path = f"/api/services/{self.service.replace('.', '/')}"
        return await client.send("POST", path, {"return_response": responds or None}, json=body)


@dataclass(frozen=True)
class _TargetedCall(ServerCall):
    """A service call whose data names targets besides its entity."""

    targets: dict[str, list[str]]

    @property
    def arguments(self) -> Json:
        return self.given | {OTHER_TARGETS: self.targets}

    @property
    def destinations(self) -> list[str]:
        return [*super().destinations, OTHER_TARGETS]


class HomeAssistant(WebIntegration):
    actions = (States, State, CallService)

    def spec_of(self, tool: ToolDefinition) -> Spec:
        spec = super().spec_of(tool)

        def parse(arguments: Json) -> ToolCall:
            # A call that policy has narrowed is parsed again, with the argument that was added.
            given = {name: value for name, value in arguments.items() if name != OTHER_TARGETS}
            call = spec.parse(given)
            targets = _targets_of(given.get("data", {}))
            return _TargetedCall(self, tool, given, targets) if targets else call

        return replace(spec, parse=parse)


def _targets_of(data: Json) -> dict[str, list[str]]:
    """Return the entities, devices and recipients that each field of a call's data names."""
    found = {key: [*dict.fromkeys(_targets_in(key, value))] for key, value in data.items()}
    return {key: targets for key, targets in found.items() if targets}


def _targets_in(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _targets_in("", inner_key)  # A scene's states are keyed by entity.
            yield from _targets_in(inner_key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _targets_in(key, inner)
    elif value is not None and not isinstance(value, bool):
        # Home Assistant ignores the case of an id, and takes several with commas between them.
        parts = [part.strip().lower() for part in str(value).split(",")]
        if _NAMES_TARGETS.search(key) or all(map(_ID.fullmatch, parts)):
            yield from filter(None, parts)


def _listed(client: ServiceClient, states: Sequence[_State], most: int = 100) -> str:
    lines = (client.short(line, 300) for line in sorted(one.in_words for one in states))
    return listing(lines, len(states), most, "Use states with a narrower search.")


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
