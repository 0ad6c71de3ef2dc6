"""Stand-ins for Loki, Home Assistant, Frigate and OSV, with their limits and their errors."""

import base64
import re
import secrets
import time

from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tests.support.images import picture
from tests.support.serving import Serving

PASSWORD = "a-long-and-secret-password"
JPEG = picture(kind="jpeg")


class StandIn(Serving):
    """`routes` has the name of the method that answers each request."""

    routes: tuple[tuple[str, str], ...] = ()

    def __init__(self):
        self.requests = []
        #: Replies to give first, whatever is asked.
        self.faults = []
        routes = [
            Route(path, self._endpoint(name), methods=[method])
            for request, name in self.routes
            for method, path in [request.split()]
        ]
        super().__init__(lambda: Starlette(routes=routes))

    def refusal(self, request):
        return None

    def _endpoint(self, name):
        async def endpoint(request):
            is_json = "json" in request.headers.get("content-type", "")
            request.state.body = await request.json() if is_json else await request.body()
            self.requests.append(request)
            reply = self.faults.pop(0) if self.faults else self.refusal(request)
            reply = reply or getattr(self, name)(request, **request.path_params)
            return reply if isinstance(reply, Response) else JSONResponse(reply)

        return endpoint


class Loki(StandIn):
    routes = (
        ("GET /loki/api/v1/query_range", "search"),
        ("GET /loki/api/v1/labels", "labels"),
        ("GET /loki/api/v1/label/{name}/values", "labels"),
    )

    def __init__(self, lines, *, guarded=False):
        """Each line is its age in seconds, its labels and its text."""
        self._guarded = guarded
        self._lines = [(time.time_ns() - age * 10**9, *rest) for age, *rest in lines]
        super().__init__()

    def refusal(self, request):
        basic = "Basic " + base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
        if self._guarded and request.headers.get("authorization") != basic:
            return Response(status_code=401)
        if self._guarded and "x-scope-orgid" not in request.headers:
            return PlainTextResponse("no org id\n", 401)
        return None

    def search(self, request):
        given = request.query_params
        parsed = re.fullmatch(
            r'(rate\()?\{(\w+)="(.*?)"\}(?: \|= "(.*)")?(\[5m\]\))?', given["query"]
        )
        if not parsed:
            return PlainTextResponse("parse error at line 1, col 1: syntax error", 400)
        if (limit := int(given.get("limit", 100))) > 5000:
            return PlainTextResponse("max entries limit per query exceeded", 400)
        if parsed[1]:
            series = {"metric": {parsed[2]: parsed[3]}, "values": [[1, "1"], [2, "3"]]}
            return {"status": "success", "data": {"resultType": "matrix", "result": [series]}}
        found = [
            (at, labels, text)
            for at, labels, text in self._lines
            if labels.get(parsed[2]) == parsed[3] and (parsed[4] or "") in text
            if int(given["start"]) <= at < int(given["end"])
        ]
        found.sort(key=lambda line: line[0], reverse=given.get("direction") != "forward")
        streams = {}
        for at, labels, text in found[:limit]:
            stream = streams.setdefault(str(labels), {"stream": labels, "values": []})
            stream["values"].append([str(at), text])
        data = {"resultType": "streams", "result": [*streams.values()]}
        return {"status": "success", "data": data}

    def labels(self, request, name=None):
        pairs = [pair for _, labels, _ in self._lines for pair in labels.items()]
        found = {value if name else key for key, value in pairs if name in (None, key)}
        return {"status": "success"} | ({"data": [*found]} if found else {})


def entity(entity_id, state, **attributes):
    changed = "2026-01-02T03:04:05.678901+00:00"
    return {
        "entity_id": entity_id,
        "state": state,
        "attributes": attributes,
        "last_changed": changed,
    }


class HomeAssistant(StandIn):
    routes = (
        ("GET /api/states", "states"),
        ("GET /api/states/{entity_id}", "state"),
        ("POST /api/services/{domain}/{service}", "call"),
    )

    services = (
        *("light.turn_on", "weather.get_forecasts", "climate.set_temperature", "tts.speak"),
        *("media_player.join", "scene.apply", "notify.phone", "camera.play_stream"),
    )

    def __init__(self, entities):
        self.entities = {one["entity_id"]: one for one in entities}
        self.done = []
        super().__init__()

    def refusal(self, request):
        known = request.headers.get("authorization") == f"Bearer {PASSWORD}"
        return None if known else PlainTextResponse("401: Unauthorized", 401)

    def states(self, request):
        return [*self.entities.values()]

    def state(self, request, entity_id):
        return self.entities.get(entity_id) or JSONResponse({"message": "Entity not found."}, 404)

    def call(self, request, domain, service):
        name, body = f"{domain}.{service}", request.state.body
        if name not in self.services:
            return PlainTextResponse("400: Bad Request", 400)
        if (responds := "return_response" in request.query_params) != (domain == "weather"):
            advice = "Remove return_response" if responds else "Add ?return_response"
            return JSONResponse({"message": advice}, 400)
        self.done.append((name, body))
        if responds:
            return {"changed_states": [], "service_response": {body["entity_id"]: {"high": 21}}}
        changed = [one for one in [self.entities.get(body.get("entity_id"))] if one]
        for one in changed:
            one["state"] = "on"
        return changed


def event(event_id, start, camera="door", label="person", **more):
    fields = {"id": event_id, "camera": camera, "label": label, "sub_label": None, "zones": []}
    fields |= {"start_time": start, "end_time": start + 12, "data": {"score": 0.87}}
    return fields | {"has_clip": True, "has_snapshot": True} | more


class Frigate(StandIn):
    routes = (
        ("POST /api/login", "login"),
        ("GET /api/events", "events"),
        ("GET /api/events/{event_id}", "event"),
        ("GET /api/events/{event_id}/{kind}.jpg", "picture"),
    )

    def __init__(self, events, *, guarded):
        """Guarded, it is port 8971, and otherwise port 5000."""
        self._events, self._guarded = {one["id"]: one for one in events}, guarded
        self.sessions = []
        super().__init__()

    def refusal(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        is_open = not self._guarded or request.url.path == "/api/login" or token in self.sessions
        return None if is_open else Response("<html>401</html>", 401, media_type="text/html")

    def login(self, request):
        if request.state.body != {"user": "freehold", "password": PASSWORD}:
            return JSONResponse({"message": "Login failed"}, 401)
        self.sessions.append(f"head.{secrets.token_hex(8)}.signature")
        (reply := Response()).set_cookie("frigate_token", self.sessions[-1], httponly=True)
        return reply

    def events(self, request):
        given = request.query_params
        found = [
            one
            for one in self._events.values()
            if float(given.get("after", 0)) < one["start_time"] < float(given.get("before", "inf"))
            if all(one[n] in given.get(f"{n}s", one[n]).split(",") for n in ("camera", "label"))
            if "zones" not in given or {*given["zones"].split(",")} & {*one["zones"]}
        ]
        return sorted(found, key=lambda one: -one["start_time"])[: int(given.get("limit", 100))]

    def event(self, request, event_id):
        return self._events.get(event_id) or JSONResponse("Event not found", 404)

    def picture(self, request, event_id, kind):
        if kind == "snapshot" and not self._events[event_id]["has_snapshot"]:
            return JSONResponse({"success": False, "message": "Snapshot not available"}, 404)
        return Response(JPEG + kind.encode(), media_type="image/jpeg")


def advisory(advisory_id, name, fixed, ecosystem="PyPI", **more):
    versions = {"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": fixed}]}
    commits = {"type": "GIT", "events": [{"introduced": "0"}, {"fixed": "c0ffee"}]}
    affected = {"package": {"name": name, "ecosystem": ecosystem}, "ranges": [commits, versions]}
    return {"id": advisory_id, "modified": "2026-01-01T00:00:00Z", "affected": [affected]} | more


class Osv(StandIn):
    """A page has two findings, and the first holds only its token, as after a slow search."""

    routes = (
        ("POST /v1/query", "query"),
        ("POST /v1/querybatch", "batch"),
        ("GET /v1/vulns/{advisory_id}", "details"),
    )

    def __init__(self, advisories):
        self._advisories = {one["id"]: one for one in advisories}
        super().__init__()

    def query(self, request):
        return self._invalid([request.state.body]) or self._page(request.state.body)

    def batch(self, request):
        if len(queries := request.state.body["queries"]) > 1000:
            return JSONResponse({"code": 3, "message": "Too many queries."}, 400)
        pages = [*map(self._page, queries)]
        for page in (page for page in pages if "vulns" in page):
            page["vulns"] = [{n: one[n] for n in ("id", "modified")} for one in page["vulns"]]
        return self._invalid(queries) or {"results": pages}

    def details(self, request, advisory_id):
        missing = JSONResponse({"code": 5, "message": "Bug not found."}, 404)
        return self._advisories.get(advisory_id, missing)

    def _invalid(self, queries):
        known = all(one["package"]["ecosystem"] in ("PyPI", "npm", "Go") for one in queries)
        return None if known else JSONResponse({"code": 3, "message": "Invalid ecosystem."}, 400)

    def _page(self, query):
        found = [
            one
            for one in self._advisories.values()
            for affected in one["affected"]
            if affected["package"] == query["package"]
            if query.get("version", "") < affected["ranges"][1]["events"][1]["fixed"]
        ]
        if "page_token" not in query:
            return {"next_page_token": "0"} if found else {}
        end = int(query["page_token"]) + 2
        more = {"next_page_token": str(end)} if end < len(found) else {}
        return {"vulns": found[end - 2 : end]} | more
