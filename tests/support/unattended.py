"""An installation that can be notified, and the inbox as its owner reads it."""

import secrets

from freehold.accounts import people, tokens
from tests.support.installation import eventually, free_port


def reachable(freehold, settings):
    """Give it a port now, since its links need to know it."""
    freehold.port = free_port()
    freehold.configure(f'public_url = "http://127.0.0.1:{freehold.port}"\n{settings}')
    return freehold


def account(freehold, name, **more):
    with freehold.transaction() as tx:
        key = tokens.issue(tx, "terminal", people.add(tx, name, **more).id)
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
