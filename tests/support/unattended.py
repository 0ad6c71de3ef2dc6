"""An installation that can be notified, and the inbox as its owner reads it."""

import json
import secrets
from datetime import UTC, datetime

from aiohttp import web

from freehold.accounts import people, tokens
from tests.support.installation import eventually, free_port


def reachable(freehold, settings):
    """Give it a port now, since its links need to know it."""
    freehold.port = free_port()
    freehold.configure(f'public_url = "http://127.0.0.1:{freehold.port}"\n{settings}')
    return freehold


def account(freehold, name, kind="terminal", **more):
    with freehold.transaction() as tx:
        key = tokens.issue(tx, kind, people.add(tx, name, **more).id)
    return freehold.client(key, name)


def ended(user, item_id):
    def over():
        item = user.read(f"/api/inbox/{item_id}")
        return item if item["state"] not in ("working", "waiting") else None

    return eventually(over)


def delivered(user, item_id):
    """Its deliveries, oldest first, once none is on its way."""

    def settled():
        sent = user.read(f"/api/inbox/{item_id}")["deliveries"]
        return not {"pending", "sending"} & {one["status"] for one in sent} and [sent[::-1]]

    return eventually(settled)[0]


def send(user, script, **more):
    return user.act("/api/inbox", text=getattr(script, "text", script), **more)["run_id"]


def schedule(user, script, **more):
    given = {"title": f"Job {secrets.token_hex(3)}", "text": script.text, "cron": "0 0 29 2 *"}
    return user.act("/api/schedules", **given | more)


def run_once(user, job):
    return ended(user, user.act(f"/api/schedules/{job['id']}/run")["run_id"])


def alert(name, instance="a", status="firing", started="2030-01-01T00:00:00Z", note="", **labels):
    return {
        "status": status,
        "labels": {"alertname": name, "instance": instance} | labels,
        "annotations": {"summary": note},
        "startsAt": started,
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "",
        "fingerprint": f"{name}-{instance}",
    }


def fire(user, *alerts, **more):
    return user.act("/hooks/alertmanager", version="4", status="firing", alerts=alerts, **more)


def now_of(user, job):
    return user.read(f"/api/schedules/{job['id']}")


def items_of(user, job):
    return user.read("/api/inbox", source=job["id"], limit=100)["items"]


def make_due(freehold, user, job, ago=1000):
    """As if that long had passed since it was due. Return once the time has been dealt with."""
    due = int(datetime.now(UTC).timestamp() * 1000) - ago
    freehold.sql("UPDATE schedules SET next_at = :due WHERE id = :id", due=due, id=job["id"])
    assert user.put(f"/api/schedules/{job['id']}", json=job["definition"]).is_success
    eventually(
        lambda: (
            freehold.sql("SELECT next_at FROM schedules WHERE id = :id", id=job["id"]) != [(due,)]
        )
    )


def begun(user, receipt, state="open"):
    def found():
        one = user.read(f"/api/investigations/{receipt['investigations'][0]}")
        return one if one["state"] == state else None

    return eventually(found)


class Phone:
    """A stand-in for an ntfy topic that is closed to strangers, and can be down."""

    def __init__(self, server):
        self.sent, self.is_down = [], False
        server.pages["/ntfy/"] = self._take
        server.pages["/ntfy/home/auth"] = lambda _: web.Response(status=403)
        self.table = f"""[outputs.phone]\nservice = "ntfy"\nowner = "owner"\nburst = 1000
        url = "{server.address}/ntfy"\ntopic = "home"\n"""

    def _take(self, body):
        if self.is_down:
            return web.Response(status=503)
        self.sent.append(body)
        return {}

    def about(self, text):
        return [message for message in self.sent if text in json.dumps(message)]

    def awaited(self, text):
        return eventually(lambda: self.about(text))[0]
