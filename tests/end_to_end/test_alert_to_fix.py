"""From a real alert to a fix that a real notification's button approves."""

import threading
from contextlib import ExitStack, closing

import pytest
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

from tests.support.installation import eventually, free_port, table
from tests.support.model import Reply, use
from tests.support.monitoring import Alertmanager, Ntfy, Prometheus, press
from tests.support.serving import Serving
from tests.support.unattended import account, delivered, reachable

SETTINGS = """
[alerts]
gather_seconds = {gather}
[services.metrics]
kind = "prometheus"
url = "http://127.0.0.1:{port}"
groups = ["members"]
[http.nas]
url = "{nas}"
groups = ["members"]
tools.prune = {{ request = "POST /prune", description = "Prune.", parameters = {{ pool = "A" }} }}
"""


class Nas(Serving):
    """A disk that is full until it is pruned."""

    def __init__(self):
        self.prunes, self.used, self.may_answer = 0, 0.97, threading.Event()
        app = FastAPI()
        app.get("/metrics")(lambda: PlainTextResponse(f"disk_used_ratio {self.used}\n"))
        app.post("/prune")(self._prune)
        super().__init__(lambda: app)

    def _prune(self):
        self.prunes, self.used = self.prunes + 1, 0.41
        self.may_answer.wait(100)
        return "Pruned 12 snapshots."


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed at each stage"])
def test_an_alert_is_investigated_and_fixed_once_from_the_phone(install, model, tmp_path, killed):
    thinking, writing = threading.Event(), threading.Event()
    script = model.script(
        Reply(calls=use("metrics__query", query="disk_used_ratio").calls, hold=thinking),
        use("nas__prune", pool="tank"),
        Reply("Probable cause: old snapshots filled the disk. I pruned them.", hold=writing),
    )
    with ExitStack() as stack:
        nas, ntfy = (stack.enter_context(closing(one)) for one in (Nas(), Ntfy(tmp_path)))
        stack.callback(nas.may_answer.set)
        port = free_port()
        freehold = reachable(
            install(),
            table(model)
            + SETTINGS.format(gather=int(killed), port=port, nas=nas.url)
            + ntfy.output("phone", 'owner = "keeper"'),
        )
        freehold.environment["NTFY_TOKEN"] = ntfy.token
        user = account(freehold.start(), "keeper")
        key = user.act("/api/keys", name="Alertmanager", scopes=["alerts"])["key"]
        manager = stack.enter_context(
            closing(Alertmanager(tmp_path, f"{freehold.url}/hooks/alertmanager", key))
        )
        rule = {
            "alert": "DiskFull",
            "expr": "disk_used_ratio > 0.9",
            "annotations": {"a": script.text},
        }
        prometheus = stack.enter_context(
            closing(Prometheus(tmp_path, port, nas.url, manager.url, [rule]))
        )

        def stage(reached):
            found = eventually(reached)
            if killed:
                freehold.crash()
            return found

        def sending():
            return [
                d for d in user.read("/api/outputs/deliveries")["items"] if d["status"] == "sending"
            ]

        def call_is(status):
            return [
                c
                for m in user.run(item_id)["messages"]
                for c in m["calls"]
                if c["status"] == status
            ]

        stage(lambda: user.read("/api/alerts")["items"])
        stage(lambda: script.requests)
        item_id = user.read("/api/inbox")["items"][0]["id"]
        with ntfy.frozen():
            with prometheus.frozen():
                thinking.set()
                stage(lambda: call_is("running"))
            stage(sending)
        asked = stage(lambda: ntfy.awaited("phone", "Approval needed"))
        assert 'nas__prune\n"pool": "tank"' in asked["message"]
        assert nas.prunes == 0
        assert press(asked, "Approve").status_code == 200
        stage(lambda: nas.prunes)
        nas.may_answer.set()
        if killed:
            assert (
                press(ntfy.awaited("phone", "Did this happen?"), "It happened").status_code == 200
            )
        assert press(asked, "Approve").status_code == 409
        stage(lambda: len(script.results) == 2)
        with ntfy.frozen():
            writing.set()
            stage(sending)

        report = ntfy.awaited("phone", "Probable cause")
        assert "Evidence fetched: metrics__query (1)" in report["message"]
        assert "0.97" in script.results[0]
        ntfy.awaited("phone", "Resolved")
        assert {delivery["status"] for delivery in delivered(user, item_id)} == {"sent"}
        assert len(ntfy.messages("phone")) == 3 + killed
        (investigation,) = user.read("/api/investigations")["items"]
        assert (investigation["state"], investigation["alerts"], nas.prunes) == ("closed", 1, 1)
        assert len(user.read("/api/runs")["items"]) == 1
        freehold.run("ledger", "verify")
