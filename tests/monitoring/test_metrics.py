import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.collector import trace_of
from tests.support.installation import error_of, eventually, free_port, table
from tests.support.model import Reply, call, calls, use
from tests.support.monitoring import _Program
from tests.support.unattended import ended, send

EXAMPLE = Path(__file__).parents[2] / "deploy/prometheus"
PAID = 'location = "cloud"\nprice = { input = 0.0, output = 1000.0 }\nmax_output = 100\n'
PAID += 'groups = ["members"]\n'


def figures(admin):
    """A function that sums the samples of a name that have these labels."""
    families = text_string_to_metric_families(admin.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: sum(
        s.value
        for s in samples
        if s.name == f"freehold_{name}" and labels.items() <= s.labels.items()
    )


def prometheus_for(folder, freehold, key):
    """The example as it is, but for the target and the pace."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    config = (folder / "prometheus.yml").read_text().replace("30s", "1s")
    (folder / "prometheus.yml").write_text(config.replace(":8420", f":{freehold.port}"))
    (folder / "freehold.key").write_text(key)
    listen = f"--web.listen-address=127.0.0.1:{(port := free_port())}"
    return closing(_Program(folder, port, "prometheus", "--config.file=prometheus.yml", listen))


def test_work_is_counted_and_a_real_prometheus_scrapes_it_and_alerts(install, model, tmp_path):
    settings = f"{table(model)}{table(model, 'paid', PAID)}[cloud]\nday_dollars = 1\n"
    freehold = install(settings).start()
    user, admin = freehold.user(), freehold.user(admin=True)
    key = admin.act("/api/keys", name="Prometheus", scopes=["metrics"])["key"]
    scraper = freehold.client(key)
    assert httpx.get(f"{freehold.url}/metrics").status_code == 401
    assert "admin" in error_of(user.get("/metrics"), 403)
    assert scraper.get("/api/admin/accounts").status_code == 403

    wanted = calls(call("write_file", path="a", content="a"), call("made_up_by_the_model"))
    asking = model.script(wanted, use("ask_user", question="Which?"), "Done.")
    assert user.ask(asking)["state"] == "waiting"
    answered = user.ask(model.script(use("ask_user", question="An unknown_outcome?"), "Done."))
    assert figures(scraper)("installation_unknown_outcomes") == 0
    user.decide(answered, answer="No.")
    refused = model.script(Reply(refusal=(400, {"error": {"message": "No."}})))
    assert ended(user, send(user, refused, agent="supervisor"))["state"] == "failed"
    usage = {"prompt_tokens": 7, "completion_tokens": 850}
    hello = [{"role": "user", "content": model.script(Reply("Hi.", usage=usage)).text}]
    user.act("/v1/chat/completions", model="paid", messages=hello)
    user.request("PROPFIND", f"/{user.name}")
    user.get("/api/runs/none")

    # A run can be seen to have ended an instant before it is counted.
    eventually(lambda: figures(scraper)("runs_ended_total", state="done") >= 2)
    count = figures(scraper)
    assert [count("runs_started_total", origin=o) for o in ("inbox", "openai")] == [1, 1]
    assert count("runs_ended_total", state="failed") == 1
    assert count("model_calls_total", model="main", outcome="error") == 1
    assert count("first_token_seconds_count", model="paid") == 1
    assert [count("tokens_total", model="paid", kind=k) for k in ("input", "output")] == [7, 850]
    assert count("spent_dollars_total") == count("installation_spent_today_dollars") == 0.85
    assert count("tool_calls_total", tool="write_file", status="ok") == 1
    assert count("tool_calls_total", tool="other") == count("tool_call_seconds_count") == 1
    assert count("tool_calls_total", tool="ask_user", status="ok") == 1
    assert count("policy_rulings_total", effect="workspace", outcome="allow") == 1
    assert count("installation_runs", state="waiting") == count("installation_decisions") == 1
    assert count("installation_decision_wait_seconds") > 0
    assert count("installation_dead_letters") == 1
    assert count("http_requests_total", route="/api/runs/{id}", status="404") == 1
    assert count("http_requests_total", method="other", route="other") == 1
    assert count("installation_nodes") == count("installation_nodes", role="serve") == 1
    text = scraper.get("/metrics").text
    assert not [word for word in (user.name, "made_up", "script-", "PROPFIND") if word in text]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)

    with prometheus_for(tmp_path, freehold, key) as prometheus:
        prometheus.wait_for("/-/ready")

        def ask(route, **query):
            return prometheus.http.get(f"/api/v1/{route}", params=query).json()["data"]

        def alerts():
            return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]}

        eventually(lambda: {"FreeholdDeadLetters", "FreeholdSpendingNearCap"} <= alerts())
        rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert not [rule for rule in rules if rule["health"] == "err"]
        named = {name for rule in rules for name in re.findall(r"freehold_\w+", rule["query"])}
        assert len(named) > 10
        assert named - {*ask("label/__name__/values")} == set()

    documented = (EXAMPLE.parents[1] / "docs/monitoring.md").read_text()
    names = re.findall(r"^# TYPE freehold_(?:installation_)?(\w+)", text, re.MULTILINE)
    assert [name for name in names if f"`{name}`" not in documented] == []


def test_processes_count_and_trace_their_own_work_and_agree_on_the_rest(
    install, model, postgres, outside
):
    traces = f'[monitoring.traces]\nurl = "{outside.url}"\n'
    freehold = install(extra=traces, database=postgres.new_database()).start()
    worker, admin = freehold.another("worker", same_home=True).start(), freehold.user(admin=True)
    script = model.script(use("ask_user", question="Which?"), "Done.")
    run_ids = [admin.say(script) for _ in range(4)]
    waiting = [*map(admin.rest, run_ids)]
    for run in waiting[1:]:
        assert admin.decide(run, answer="That.")["state"] == "done"

    scrapers = admin, worker.client(admin.key)
    eventually(lambda: sum(figures(one)("policy_rulings_total") for one in scrapers) == 4)
    for count in map(figures, scrapers):
        assert count("installation_decisions") == count("installation_nodes", role="worker") == 1
    assert [len(trace_of(outside, run)) for run in waiting[1:]] == [5, 5, 5]
    assert re.search("ok    processes: serve .*, worker ", freehold.run("doctor").stdout)


def test_the_rules_count_once_what_every_process_reports(tmp_path):
    def series(name, values):
        return [{"series": f'freehold_{name}{{instance="{n}"}}', "values": values} for n in "abc"]

    def alert(name, *summaries):
        rules = yaml.safe_load((EXAMPLE / "freehold.rules.yml").read_text())
        [rule] = (r for group in rules["groups"] for r in group["rules"] if r["alert"] == name)
        expected = [
            {"exp_labels": rule["labels"], "exp_annotations": rule["annotations"] | {"summary": s}}
            for s in summaries
        ]
        return {"eval_time": "90m", "alertname": name, "exp_alerts": expected}

    given = series("installation_dead_letters", "2x90")
    given += series("installation_spent_today_dollars", "20x90")
    given += series("installation_daily_cap_dollars", "30x90")
    for route, status in ("/metrics", 503), ("/api/chats", 200):
        name = f'freehold_http_requests_total{{route="{route}", status="{status}"}}'
        given.append({"series": name, "values": "0+2x90"})
    expected = [
        alert("FreeholdRequestsFail"),
        alert("FreeholdDeadLetters", "Failed items in the inbox: 2"),
        alert("FreeholdSpendingNearCap"),
    ]
    case = {"interval": "1m", "input_series": given, "alert_rule_test": expected}
    whole = {"rule_files": [str(EXAMPLE / "freehold.rules.yml")], "tests": [case]}
    (tmp_path / "case.yml").write_text(yaml.safe_dump(whole))
    subprocess.run(["promtool", "test", "rules", tmp_path / "case.yml"], check=True)
