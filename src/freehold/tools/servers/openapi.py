"""A REST service's operations as tools, from its OpenAPI 3 document."""

import asyncio
import json
import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import yaml

from freehold.accounts.people import Account
from freehold.errors import Invalid, Unavailable
from freehold.home import operator_path, read_text
from freehold.ledger.events import Json
from freehold.settings.servers import OpenApiSettings
from freehold.tools.servers import host_paths
from freehold.tools.servers.definitions import ToolDefinition
from freehold.tools.servers.rest import FORM, JSON, RestServer, text_of
from freehold.tools.servers.schemas import follow
from freehold.tools.servers.web import replace_lone_surrogates

_METHODS = ("get", "post", "put", "patch", "delete")
_RESERVED = {
    *("authorization", "cookie", "host", "accept", "content-type", "content-length"),
    *("transfer-encoding", "x-http-method-override"),
}
_MAX_PIECES = 5_000_000
_MAX_HOPS = 10
_MALFORMED = (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError)
_BOOLEAN = "tag:yaml.org,2002:bool"

log = logging.getLogger(__name__)


class _Yaml(yaml.CSafeLoader):
    """OpenAPI is YAML 1.2, in which `on` and `no` are text."""


_Yaml.add_constructor(
    _BOOLEAN, lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)


class _Dangling(ValueError):
    pass


class OpenApiServer(RestServer):
    kind = "openapi"
    list_seconds = 60
    settings: OpenApiSettings

    async def list_tools(self, owner: Account) -> list[ToolDefinition]:
        source = self.settings.document or f"{self.settings.url}/openapi.json"
        if source.startswith(("http://", "https://")):
            reply = await self.send(owner, "GET", source, {}, {})
            self.require_up(reply)
            if not reply.is_success:
                status = reply.status_code
                raise Unavailable(f"{source} answered HTTP {status}. Check the key document.")
            text = text_of(reply)
        else:
            text = await asyncio.to_thread(self._read, source)
        try:
            return await asyncio.to_thread(lambda: [*_Document(text, self.settings).tools()])
        except _MALFORMED as error:
            reason = " ".join(str(error).split())[:300]
            raise Invalid(f"{source} is not a usable OpenAPI 3 document: {reason}.") from error

    def _read(self, source: str) -> str:
        if not self.settings.is_stored:
            return read_text(operator_path(self.services.home, source))
        with host_paths.pinned(self.services, source) as path:
            return read_text(path)


class _Document:
    def __init__(self, text: str, settings: OpenApiSettings) -> None:
        if text.lstrip().startswith("{"):
            self._root = json.loads(replace_lone_surrogates(text.encode()))
        else:
            self._root = _from_yaml(text)
        if not isinstance(self._root, dict) or not str(self._root.get("openapi")).startswith("3"):
            raise ValueError("it has no `openapi: 3` field. Swagger 2 must be converted first")
        self._reserved = _RESERVED | {n.lower() for n in (*settings.headers, *settings.query)}
        # The document never chooses the host. It gives the path, where the settings have none.
        declared = urlsplit((self._root.get("servers") or [{}])[0].get("url", "")).path.strip("/")
        usable = declared and "{" not in declared and not urlsplit(settings.url).path
        self._base = f"/{declared}" if usable else ""

    def tools(self) -> Iterator[ToolDefinition]:
        seen = set()
        for path, item in self._root.get("paths", {}).items():
            item = self._resolved(item) if path.startswith("/") else {}
            for method in (method for method in _METHODS if method in item):
                name = str(item[method].get("operationId", ""))
                if not name or name in seen:
                    name = "_".join([method, *re.findall(r"\w+", path)])
                seen.add(name)
                try:
                    if tool := self._tool(name, method, path, item):
                        yield tool
                except _Dangling as error:
                    log.warning("The operation %s is left out: %s.", name, error)

    def _tool(self, name: str, method: str, path: str, item: Json) -> ToolDefinition | None:
        operation, properties, places, required = item[method], {}, {}, set()
        listed = [*item.get("parameters", []), *operation.get("parameters", [])]
        # Where two share a name, the path's is the one that the call cannot do without.
        for parameter in sorted(map(self._resolved, listed), key=lambda p: p["in"] == "path"):
            key, place = parameter["name"], parameter["in"]
            if place == "path" or (place != "cookie" and key.lower() not in self._reserved):
                described = {k: parameter[k] for k in ("description",) if k in parameter}
                properties[key] = parameter.get("schema", {}) | described
                places[key] = _place_of(parameter)
                if place == "path" or parameter.get("required"):
                    required.add(key)
        body, encoding = self._resolved(operation.get("requestBody", {})), None
        if content := body.get("content"):
            media = next((m for m in content if re.search(r"json|form-urlencoded|\*/\*", m)), None)
            if media is None and body.get("required"):
                return None  # An upload, which a model cannot write.
            if media:
                encoding = FORM if FORM in media else JSON if "*" in media else media
                whole = self._writable(self._resolved(content[media].get("schema", {})))
                fields = whole.get("properties", {})
                is_combined = whole.keys() & {"allOf", "anyOf", "oneOf"}
                if not fields or fields.keys() & properties or is_combined:
                    fields, whole = {"body": whole}, {"required": ["body"]}
                    places["body"] = "body"
                properties |= fields
                places = dict.fromkeys(fields, "field") | places
                if body.get("required"):
                    required.update(whole.get("required", []))
        schema = {
            "properties": properties,
            "required": sorted(required),
            "additionalProperties": False,
        }
        about = (operation.get(key) for key in ("summary", "description"))
        description = "\n".join(map(str, filter(None, about))) or f"{method.upper()} {path}"
        details: Json = {"method": method.upper(), "path": self._base + path, "places": places}
        details["body"] = encoding
        return ToolDefinition(name, description, self._self_contained(schema), details)

    def _writable(self, schema: Json) -> Json:
        """Return the schema without its read-only properties, which only the server sets."""
        if not isinstance(properties := schema.get("properties"), dict):
            return schema
        kept = {
            n: p for n, p in properties.items() if not (isinstance(p, dict) and p.get("readOnly"))
        }
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        return schema | {"properties": kept, "required": [n for n in required if n in kept]}

    def _resolved(self, node: Json) -> Json:
        for _ in range(_MAX_HOPS):
            if "$ref" not in node:
                return node
            node = self._target(node["$ref"])
        raise ValueError("its references go round in a circle")

    def _target(self, reference: str) -> Any:
        if (target := follow(self._root, reference)) is None:
            raise _Dangling(f"{reference} is not in it, and other files are not read")
        return target

    def _self_contained(self, schema: Json) -> Json:
        """Return the schema with a copy of each one that it refers to, so that it stands alone."""
        references: dict[str, int] = {}

        def copy(node: Any) -> Any:
            if isinstance(node, list):
                return [copy(inner) for inner in node]
            if not isinstance(node, dict):
                return node
            if isinstance(reference := node.get("$ref"), str):
                number = references.setdefault(reference, len(references))
                return {"$ref": f"#/definitions/{number}"}
            return _from_3_0({key: copy(value) for key, value in self._writable(node).items()})

        whole, definitions = copy(schema), list[Any]()
        while len(definitions) < len(references):
            definitions += [copy(self._target(r)) for r in list(references)[len(definitions) :]]
        whole["definitions"] = {str(number): inner for number, inner in enumerate(definitions)}
        return dict(whole)


def _place_of(parameter: Json) -> str:
    """Return where a parameter goes in a request, in the terms of `RestServer`."""
    if parameter["in"] != "query":
        return str(parameter["in"])
    if parameter.get("style") == "deepObject":
        return "deep"
    return "joined" if parameter.get("explode") is False else "query"


def _from_3_0(schema: Json) -> Json:
    """Convert OpenAPI 3.0's `nullable` and exclusive bounds to current JSON Schema."""
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    for bound in ("minimum", "maximum"):
        if isinstance(schema.get(exclusive := f"exclusive{bound.title()}"), bool):
            is_exclusive = schema.pop(exclusive)
            if is_exclusive and bound in schema:
                schema[exclusive] = schema[bound]
    return schema


def _from_yaml(text: str) -> Any:
    """Load YAML through JSON, which turns dates into text and limits how far aliases expand."""
    pieces = json.JSONEncoder(default=str).iterencode(yaml.load(text, _Yaml))
    written = "".join(islice(pieces, _MAX_PIECES))
    if next(pieces, None):
        raise ValueError("it is too large")
    return json.loads(written)
